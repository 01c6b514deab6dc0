// Turns cards into elements. A record's text only ever becomes text nodes.

import { blocks } from "./layout.js";

export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const count = (number) => number.toLocaleString("en-US");

function marked(text, terms) {
  if (!terms.length) return text;
  const escaped = terms.map((term) => term.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
  return text
    .split(new RegExp(`(${escaped.join("|")})`, "i"))
    .map((piece, i) => (i % 2 ? el("mark", {}, piece) : piece));
}

// One line of a text, starting near the first match.
function snippet(text, terms) {
  const at = Math.max(0, text.toLowerCase().indexOf(terms[0] ?? ""));
  const start = at > 20 ? at - 12 : 0;
  return marked((start ? "…" : "") + text.slice(start, start + 160), terms);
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
    el("p", {}, snippet(first, terms)),
    el("p", { className: "soft" }, snippet(second, terms)),
    badge(card),
  );
}

const box = (label, className, ...content) =>
  el("section", { className: "card" }, el("p", { className: `label ${className}` }, label), content);
const code = (text, terms) => el("pre", {}, marked(text, terms));

function table([head, ...rows], terms) {
  const row = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, marked(cell, terms))));
  return el("div", { className: "table" }, el("table", {}, row("th", head), rows.map((cells) => row("td", cells))));
}

function prose(text, terms) {
  const draw = (block) =>
    block.rows ? table(block.rows, terms) : block.kind === "code" ? code(block.text, terms) : el("p", {}, marked(block.text, terms));
  return el("div", { className: "text", dir: "auto" }, blocks(text).map(draw));
}

// A pair's two endings stand side by side.
function laidOut(turns, draw) {
  const of = (side) => turns.filter((turn) => turn.side === side).map(draw);
  const column = (side) => el("div", { className: `side ${side}` }, el("h2", {}, side), of(side));
  const isPair = turns.some((turn) => turn.side);
  return [...of(undefined), isPair && el("div", { className: "sides" }, column("chosen"), column("rejected"))].filter(Boolean);
}

export function record(card, terms) {
  const rule = card.sentence && el("p", { className: "sentence soft text" }, `${card.reason}: ${card.sentence}`);
  const why = card.detail && el("p", { className: "warning text" }, card.detail);
  const label = (turn) => (card.answers.length && turn === card.turns.at(-1) && turn.role === "assistant" ? "reference" : turn.role);
  const turns = laidOut(card.turns, (turn) => box(label(turn), turn.role, turn.json ? code(turn.json, terms) : prose(turn.text, terms)));
  return [rule, why, ...turns, ...card.answers.map((one) => answer(one, terms))].filter(Boolean);
}

// A model's answer in an evaluation, with the buttons that overrule its verdict.
function answer({ model, text, mark, score, remarks, choices }, terms) {
  const buttons = choices.map((name, i) => {
    const button = el("button", { ariaLabel: `${name}: ${model}`, ariaPressed: score === 1 - i }, name);
    Object.assign(button.dataset, { model, isRight: !i });
    return button;
  });
  const verdict = el("span", { className: `badge ${{ 0: "rejected", 1: "accepted" }[score] ?? ""}` }, mark);
  const head = el("div", { className: "marking" }, el("b", {}, model), verdict, buttons);
  return el("section", { className: "card answer" }, head, prose(text, terms), el("p", { className: "soft text" }, marked(remarks, terms)));
}

export function editor(card) {
  const turns = card.is_unanswered ? [...card.turns, { role: "assistant", text: "" }] : card.turns;
  return laidOut(turns, ({ role, text }) => {
    const field = el("textarea", { value: text, readOnly: role === "call", ariaLabel: role });
    // A text area turns \r\n into \n, which must not count as an edit.
    const shown = field.value;
    field.result = () => (field.value === shown ? text : field.value);
    field.isChanged = () => field.value !== shown;
    field.classList.toggle("code", blocks(text).some(({ kind }) => kind !== "prose") || /^\s*[[{]/.test(text));
    return box(role, role, field);
  });
}

function medium(card, [tag, path], number) {
  const caption = el("p", { className: "soft text" }, path);
  const src = `media?${new URLSearchParams({ ...card.place, number })}`;
  const node = el(tag, { src, alt: path, controls: true });
  const why = "Not shown: this is no file on this disk that a browser can play. See --media-root.";
  node.onerror = () => node.replaceWith(el("p", { className: "warning" }, why));
  return box(tag === "img" ? "image" : tag, "", node, caption);
}

export const otherVersion = (card) =>
  box("Saved in another tab", "", prose(card.turns.map((turn) => turn.text).join("\n\n"), []));

export function beside(card, terms) {
  const facts = Object.entries(card.facts).flatMap(([name, value]) => [
    el("dt", {}, name.replaceAll("_", " ")),
    el("dd", {}, marked(value, terms)),
  ]);
  return [
    ...card.media.map((entry, number) => medium(card, entry, number)),
    ...Object.entries(card.context).map(([title, text]) => box(title, "", prose(text, terms))),
    box("About", "", el("dl", { className: "facts" }, facts)),
  ];
}
