// The form in which a record's texts and marks are changed.

import { el, laidOut, prose, turnBox } from "./draw.js";

// Gives the form's `nodes`, whether it `isChanged`, and its `result` for the server.
export function editor(card) {
  const turns = card.is_unanswered ? [...card.turns, { role: "assistant", text: "", html: "" }] : card.turns;
  const fields = new Map(); // by turn
  const boxes = new Map(); // by message, which may have several turns

  function checkbox({ message, weight, is_label }) {
    if (message === undefined || boxes.has(message) || card.answers.length) return null;
    boxes.set(message, el("input", { type: "checkbox", defaultChecked: !!weight }));
    return el("label", {}, boxes.get(message), is_label ? "This is a good answer" : "Train on this turn");
  }

  function field(turn) {
    if (turn.role === "call") return prose(turn.html);
    const className = /<pre>|<table>/.test(turn.html) ? "code" : "";
    const node = el("textarea", { value: turn.text, ariaLabel: turn.role, className });
    // A text area turns \r\n into \n, which must not count as an edit.
    fields.set(turn, { node, shown: node.value });
    return node;
  }

  function textOf(turn) {
    const { node, shown } = fields.get(turn) ?? {};
    return node?.value === shown ? turn.text : node.value;
  }

  const flipped = () => [...boxes].filter(([, box]) => box.checked !== box.defaultChecked);
  return {
    nodes: laidOut(turns, (turn) => turnBox(turn, checkbox(turn), field(turn))),
    isChanged: () => flipped().length > 0 || turns.some((turn) => textOf(turn) !== turn.text),
    result: () => ({
      texts: turns.map(textOf),
      trained: Object.fromEntries([...boxes].map(([message, box]) => [message, box.checked])),
    }),
  };
}
