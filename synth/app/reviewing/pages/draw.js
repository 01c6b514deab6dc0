// Turns cards into elements. A card's `html` comes escaped from the server, and all else is text.

export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const count = (number) => number.toLocaleString("en-US");

// Marks the search terms in an element, also where one spans several of its parts.
function marked(node, terms) {
  if (!terms.length) return node;
  const pattern = terms.map((term) => term.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")).join("|");
  const matches = [...node.textContent.matchAll(new RegExp(pattern, "gi"))];
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  let end = node.textContent.length;
  for (const text of texts.reverse()) {
    const start = end - text.length;
    while (matches.length) {
      const { index, 0: found } = matches.at(-1);
      if (index + found.length <= start) break;
      const piece = text.splitText(Math.max(index - start, 0));
      piece.splitText(Math.min(index + found.length - Math.max(index, start), piece.length));
      const mark = el("mark", {}, piece.data);
      piece.replaceWith(mark);
      if (index < start) break; // the rest of it is in an earlier part
      matches.pop();
    }
    end = start;
  }
  return node;
}

// One line of a text, starting near the first match.
function snippet(text, terms) {
  const at = Math.max(0, text.toLowerCase().indexOf(terms[0] ?? ""));
  const start = at > 20 ? at - 12 : 0;
  return (start ? "…" : "") + text.slice(start, start + 160);
}

export function badge(card) {
  if (card.status) return el("span", { className: `badge ${card.status.replace("ruled out", "rejected")}` }, card.status);
  return card.reason && el("span", { className: "badge dropped" }, card.reason);
}

export function listItem(card, terms) {
  const said = (...roles) => card.turns.find((turn) => roles.includes(turn.role))?.text;
  const first = said("user", "text") || card.context["Source passage"] || card.detail;
  const second = said("assistant", "call") || card.detail || card.facts.source || "";
  return el(
    "div",
    { className: `item ${card.status}`, role: "option" },
    marked(el("p", {}, snippet(first, terms)), terms),
    marked(el("p", { className: "soft" }, snippet(second, terms)), terms),
    badge(card),
  );
}

const box = (label, ...content) => el("section", { className: "card" }, el("p", { className: "label" }, label), content);

export const prose = (html, terms = []) => marked(el("div", { className: "text prose", dir: "auto", innerHTML: html }), terms);

// A turn's frame. `aside` stands across from its label.
export function turnBox(turn, aside, content, terms = []) {
  const label = marked(el("p", { className: `label ${turn.role}` }, turn.title ?? turn.role), terms);
  const head = el("div", { className: "head" }, label, aside);
  return el("section", { className: `card ${turn.role}${turn.weight === 0 ? " untrained" : ""}` }, head, content);
}

function weightBadge({ weight, is_label }) {
  const text = is_label ? (weight ? "good answer" : "bad answer") : weight === 0 && "not trained";
  return text && el("span", { className: `badge ${weight ? "accepted" : "rejected"}` }, text);
}

// A pair's two endings stand side by side.
export function laidOut(turns, draw) {
  const of = (side) => turns.filter((turn) => turn.side === side).map(draw);
  const column = (side) => el("div", { className: `side ${side}` }, el("h2", {}, side), of(side));
  const isPair = turns.some((turn) => turn.side);
  return [...of(undefined), isPair && el("div", { className: "sides" }, column("chosen"), column("rejected"))].filter(Boolean);
}

export function record(card, terms) {
  const rule = card.sentence && el("p", { className: "sentence soft text" }, `${card.reason}: ${card.sentence}`);
  const why = card.detail && el("p", { className: "warning text" }, card.detail);
  const isReference = (turn) => card.answers.length && turn === card.turns.at(-1) && turn.role === "assistant";
  const titled = (turn) => (isReference(turn) ? { ...turn, title: "reference" } : turn);
  const turns = laidOut(card.turns, (turn) => turnBox(titled(turn), weightBadge(turn), prose(turn.html, terms), terms));
  return [rule, why, ...turns, ...card.answers.map((one) => answer(one, terms))].filter(Boolean);
}

// A model's answer in an evaluation, with the buttons that overrule its verdict.
function answer({ model, html, mark, score, remarks, choices }, terms) {
  const buttons = choices.map((name, i) => {
    const button = el("button", { ariaLabel: `${name}: ${model}`, ariaPressed: score === 1 - i }, name);
    Object.assign(button.dataset, { model, isRight: !i });
    return button;
  });
  const verdict = el("span", { className: `badge ${{ 0: "rejected", 1: "accepted" }[score] ?? ""}` }, mark);
  const head = el("div", { className: "marking" }, el("b", {}, model), verdict, buttons);
  return el("section", { className: "card answer" }, head, prose(html, terms), marked(el("p", { className: "soft text" }, remarks), terms));
}

function medium(card, [tag, path], number) {
  const caption = el("p", { className: "soft text" }, path);
  const src = `media?${new URLSearchParams({ ...card.place, number })}`;
  const node = el(tag, { src, alt: path, controls: true });
  const why = "Not shown: this is no file on this disk that a browser can play. See --media-root.";
  node.onerror = () => node.replaceWith(el("p", { className: "warning" }, why));
  return box(tag === "img" ? "image" : tag, node, caption);
}

export const otherVersion = (card) =>
  box("Saved in another tab", ...card.turns.flatMap((turn) => [weightBadge(turn), prose(turn.html)]));

export function beside(card, terms) {
  const facts = Object.entries(card.facts).flatMap(([name, value]) => [
    el("dt", {}, name.replaceAll("_", " ")),
    marked(el("dd", {}, value), terms),
  ]);
  return [
    ...card.media.map((entry, number) => medium(card, entry, number)),
    ...Object.entries(card.context_html).map(([title, html]) => box(title, prose(html, terms))),
    box("About", el("dl", { className: "facts" }, facts)),
  ];
}
