// Finds the code and the tables in a text. It only cuts: every part is still drawn as text.

const FENCE = /^\s*(```|~~~)/;
const RULE = /^\s*\|?\s*:?-+:?\s*(\|\s*:?-+:?\s*)*\|?\s*$/;
const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim());

// Gives { kind: "prose" | "code", text } and { kind: "table", rows }, in order.
export function blocks(text) {
  const lines = text.split("\n");
  const found = [];
  for (let at = 0, start = 0; at <= lines.length; ) {
    const fence = lines[at]?.match(FENCE)?.[1];
    const isTable = lines[at]?.includes("|") && lines[at + 1]?.includes("|") && RULE.test(lines[at + 1]);
    if (!fence && !isTable && at < lines.length) {
      at++;
      continue;
    }
    if (at > start) found.push({ kind: "prose", text: lines.slice(start, at).join("\n") });
    let end = at + 1;
    while (end < lines.length && (fence ? !lines[end].trim().startsWith(fence) : lines[end].includes("|"))) end++;
    if (fence) found.push({ kind: "code", text: lines.slice(at, ++end).join("\n") });
    else if (isTable) found.push({ kind: "table", rows: [lines[at], ...lines.slice(at + 2, end)].map(cells) });
    start = at = end;
  }
  return found;
}
