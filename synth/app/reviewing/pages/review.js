import { badge, beside, count, el, listItem, otherVersion, record } from "./draw.js";
import { editor } from "./editor.js";

const VIEWS = ["kept", "undecided", "dropped", "decided", "unused", "gone"];
const RARE_VIEWS = ["unused", "gone"];
const HOMES = { "data.jsonl": "kept", "rejected.jsonl": "dropped", "unused.jsonl": "unused" };
const LOOK_AHEAD = 15;
const $ = (id) => document.getElementById(id);

let list = { cards: [] }; // the current search: { view, query, reason, terms, cards, at, next, loading }
let editing = null; // the open editor
let queue = Promise.resolve();
let typedAhead = null; // keys that wait to learn whether they are text or commands
let hideMessage, typing;

// The server undoes by tab. A duplicated tab inherits the storage, so only a reload keeps the name.
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
const tab = (sessionStorage.tab = (isReload && sessionStorage.tab) || crypto.randomUUID());

// Keys act in the order they were pressed, each on the record that the one before led to.
function inTurn(action) {
  queue = queue.then(action).catch(complain);
}

// Opening or saving an edit may have to wait for the server, and changes what a key means.
function changeMode(action) {
  const held = (typedAhead = []);
  inTurn(action);
  inTurn(() => {
    typedAhead = null;
    for (const event of held) onKey(event) || typeLate(event.key);
  });
}

function typeLate(key) {
  const field = document.activeElement;
  if (!field.matches("textarea, #query")) return;
  if (key === "Backspace") field.selectionStart = Math.max(0, field.selectionStart - 1);
  const text = key === "Enter" ? "\n" : [...key].length === 1 ? key : "";
  field.setRangeText(text, field.selectionStart, field.selectionEnd, "end");
}

// A `kind` of "error" or "caution" stays long enough to be read.
function say(text, kind = "") {
  Object.assign($("message"), { textContent: text, hidden: false, className: kind });
  clearTimeout(hideMessage);
  hideMessage = setTimeout(() => ($("message").hidden = true), kind ? 8000 : 1500);
}

const complain = (error) => say(error.message, "error");

async function ask(address, body) {
  const response = await fetch(address, body && { method: "POST", body: JSON.stringify({ ...body, tab }) }).catch(() => {
    throw new Error("'synth review' has stopped. Keep this page open, start it again, and repeat this.");
  });
  if (!response.ok) throw new Error(await response.text());
  const answer = await response.json();
  showState(answer.state);
  return answer;
}

function showState({ name, views, reasons, result, scores }) {
  document.title = `${name} · Synth review`;
  $("name").textContent = name;
  $("result").textContent = `${count(result)} after review`;
  Object.assign($("scores"), { textContent: scores, hidden: !scores });
  for (const button of $("views").children) {
    const view = button.dataset.view;
    button.lastChild.textContent = count(views[view]);
    button.hidden = !views[view] && RARE_VIEWS.includes(view) && view !== list.view;
    button.ariaCurrent = view === list.view;
  }
  showReasons(reasons);
  list.total = list.query ? null : list.reason ? reasons[list.reason] : (list.total ?? views[list.view]);
}

// A rerun changes the reasons. The chosen one stays in the menu, as the list is still held to it.
function showReasons(reasons) {
  const menu = $("reason");
  const chosen = menu.value;
  const ranked = Object.entries({ ...(chosen && { [chosen]: 0 }), ...reasons }).sort((a, b) => b[1] - a[1]);
  const options = [new Option("Every reason", ""), ...ranked.map(([reason, n]) => new Option(`${reason} (${count(n)})`, reason))];
  if (options.length === menu.length && options.every((option, at) => option.isEqualNode(menu[at]))) return;
  menu.replaceChildren(...options);
  menu.value = chosen;
}

function search(view = list.view) {
  clearTimeout(typing);
  if (editing) return say("Save or cancel the edit first.", "error");
  $("reason").hidden = view !== "dropped";
  const reason = view === "dropped" ? $("reason").value : "";
  list = { view, query: $("query").value.trim(), reason, terms: [], cards: [], at: 0, next: 0 };
  $("list").replaceChildren();
  show();
  load();
}

// A search comes in instalments, so that the first matches show while the rest are sought.
function load(own = list) {
  own.loading ??= (async () => {
    const wanted = own.cards.length + LOOK_AHEAD;
    while (own === list && own.next !== null && own.cards.length < wanted) {
      const { view, query, reason, next: after } = own;
      const page = await ask(`records?${new URLSearchParams({ view, query, reason, after })}`);
      if (own !== list) return;
      const wasEmpty = !own.cards.length;
      Object.assign(own, { next: page.next, terms: page.terms }).cards.push(...page.cards);
      $("list").append(...page.cards.map((card) => listItem(card, own.terms)));
      wasEmpty ? show() : showPosition();
    }
  })().catch(complain).finally(() => (own.loading = null));
  return own.loading;
}

function showPosition() {
  const { cards, at, next } = list;
  const total = next === null ? count(cards.length) : list.total ? count(list.total) : `${count(cards.length)}+`;
  const nothing = next === null ? "Nothing found" : "Searching…";
  $("found").textContent = cards.length ? `${count(at + 1)} of ${total}` : nothing;
}

function show(card = list.cards[list.at]) {
  showPosition();
  $("list").querySelector('[aria-selected="true"]')?.removeAttribute("aria-selected");
  const item = $("list").children[list.at];
  item?.setAttribute("aria-selected", "true");
  item?.scrollIntoView({ block: "nearest" });
  const isKept = card?.place?.file === "data.jsonl";
  const empty = list.next === null ? [el("p", { className: "empty" }, "No record to show.")] : [];
  $("record").replaceChildren(...(!card ? empty : (editing?.nodes ?? record(card, list.terms))));
  $("beside").replaceChildren(...(card ? beside(card, list.terms) : []));
  for (const id of ["panes", "record", "beside"]) $(id).scrollTop = 0;
  $("status").replaceChildren(card ? badge(card) || el("span", { className: "badge" }, "undecided") : "");
  $("accept").textContent = isKept || !card ? "Accept" : "Restore";
  $("accept").disabled = $("edit").disabled = !card?.place;
  $("reject").disabled = !card?.place || (HOMES[card.place.file] === "dropped" && card.status !== "restored");
  $("clear").disabled = !card?.status;
  $("save").textContent = isKept ? "Save and accept" : "Save and restore";
  $("editing").hidden = !editing;
  const isPair = !!card?.turns.some((turn) => turn.side);
  $("swap").disabled = !(isPair && (isKept || card.status === "restored")); // it would restore a drop
  $("swap").hidden = !isPair;
  if (editing) for (const button of $("actions").querySelectorAll("button")) button.disabled = true;
  $("panes").classList.toggle("wide", isPair || !!$("record").querySelector("pre, table, .code"));
  for (const id of ["beside", "record"]) $(id).querySelector("mark")?.scrollIntoView({ block: "center" });
  const { view, query, reason, at } = list;
  if (card) history.replaceState(null, "", `#${new URLSearchParams({ view, query, reason, at, id: card.id })}`);
}

async function go(at) {
  if (editing) return say("Save or cancel the edit first.", "error");
  if (at >= list.cards.length) await load();
  list.at = Math.max(0, Math.min(at, list.cards.length - 1));
  show();
  if (list.at + LOOK_AHEAD > list.cards.length) load();
}

// Puts a card's new state in the list, and gives its position there, or -1.
function replace(card) {
  const isSame = (old) => old.id === card.id && old.place?.file === card.place?.file;
  list.cards.forEach((old, at) => {
    if (isSame(old)) $("list").children[at].replaceWith(listItem((list.cards[at] = card), list.terms));
  });
  return list.cards.findIndex(isSame);
}

// A `change` is an editor's result, { swap } or { marks }.
async function decide(verdict, change) {
  const own = list;
  const { id, place, edit, turns } = own.cards[own.at];
  const { card, conflict } = await ask("decide", { id, place, verdict, ...change, seen_edit: edit });
  own.cards[own.at].place = card.place; // a rerun may have moved it
  replace(card);
  if (conflict) {
    editing ? $("beside").prepend(otherVersion(card)) : show();
    return say("Not saved: another tab has edited this record. Read that version, and repeat this to replace it.", "error");
  }
  editing = null;
  const saved = `Saved: ${card.status || "cleared"}`;
  const unused = change?.texts && card.turns.find((turn, at) => turn.weight === 0 && turns[at]?.weight === 0 && turn.text !== turns[at].text);
  if (!unused) say(saved);
  else say(`${saved}. The answer is still marked as ${unused.is_label ? "bad" : "not trained"}. Edit it to change that.`, "caution");
  if (own === list) await go(list.at + (verdict === "clear" || change ? 0 : 1));
}

async function undo() {
  const { card, conflict } = await ask("undo", {});
  if (replace(card) < 0) {
    $("query").value = card.id;
    $("reason").value = "";
    search(HOMES[card.place?.file] ?? "gone");
    await list.loading;
  }
  conflict ? say("Not undone: this record has been decided on elsewhere since.", "error") : say("Undone");
  await go(replace(card));
}

function fit(field) {
  if (field.scrollHeight > field.clientHeight) field.style.height = `${field.scrollHeight + 2}px`;
}

function edit(isOn) {
  editing = isOn ? editor(list.cards[list.at]) : null;
  show();
  const fields = [...$("record").querySelectorAll("textarea")];
  fields.forEach(fit);
  (fields.find((field) => !field.value) ?? fields.at(-1) ?? $("list")).focus();
}

function save() {
  if (editing) return decide("accept", editing.result());
}

// Esc is also an input method's cancel key, so it must never cost what was typed.
function leaveEdit() {
  if (!editing.isChanged()) return edit(false);
  say("The edit is not saved. Ctrl+Enter saves it, and Cancel discards it.", "error");
}

// Goes back to the place that the address holds.
async function resume() {
  const { view, query = "", reason, at = 0, id } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  $("query").value = query;
  search(VIEWS.includes(view) ? view : "kept");
  await list.loading;
  if (reason) ($("reason").value = reason), search(), await list.loading;
  const found = () => list.cards.findIndex((card) => card.id === id);
  for (let size = -1; id && found() < 0 && size < list.cards.length && list.cards.length <= at; ) {
    size = list.cards.length;
    await load();
  }
  if (found() > 0) await go(found());
}

function searchParent() {
  const parent = list.cards[list.at]?.facts.parent;
  if (!parent) return say("This record has no parent.");
  $("query").value = parent;
  search("kept");
  return list.loading;
}

function scroll(direction) {
  for (const id of ["panes", "record", "beside"]) $(id).scrollBy(0, direction * 0.8 * $(id).clientHeight);
}

const unlessDisabled = (id, action) => () => !$(id).disabled && !editing && action();
const KEYS = {
  j: () => go(list.at + 1),
  k: () => go(list.at - 1),
  arrowdown: () => KEYS.j(),
  arrowup: () => KEYS.k(),
  a: unlessDisabled("accept", () => decide("accept")),
  r: unlessDisabled("reject", () => decide("reject")),
  c: unlessDisabled("clear", () => decide("clear")),
  s: unlessDisabled("swap", () => decide("accept", { swap: true })),
  e: unlessDisabled("edit", () => edit(true)),
  u: () => !editing && undo(),
  p: searchParent,
  ...Object.fromEntries(VIEWS.map((view, i) => [i + 1, () => (search(view), list.loading)])),
};

const press = (key) => (key === "e" ? changeMode : inTurn)(KEYS[key]);

// Gives whether the key was taken as a command.
function onKey(event) {
  // A Chinese input method reports "Process" for a letter.
  const key = (event.key === "Process" ? event.code.replace(/^Key|^Digit/, "") : event.key).toLowerCase();
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const target = document.activeElement;
  if (typedAhead && (!hasModifier || key === "enter")) typedAhead.push(event);
  else if (editing) {
    if (key === "escape") leaveEdit();
    else if (key === "enter" && hasModifier) changeMode(save);
    else return false;
  } else if (target.matches("input")) {
    if (key !== "enter" && key !== "escape") return false;
    if (key === "escape") $("query").value = "";
    if ($("query").value.trim() !== list.query) inTurn(() => (search(), list.loading));
    $("list").focus();
  } else if (hasModifier || (event.repeat && "arcus".includes(key))) return false;
  else if (target.matches("select") && (key.length > 1 || key === " ")) return false;
  else if (key === "/") $("query").select(), $("query").focus();
  else if (key === " " && !target.matches("button, video, audio")) scroll(event.shiftKey ? -1 : 1);
  else if (Object.hasOwn(KEYS, key)) press(key);
  else return false;
  return true;
}

document.addEventListener("keydown", (event) => {
  if (!event.isComposing && onKey(event)) event.preventDefault(); // else it is the input method's
});

$("views").append(
  ...VIEWS.map((view, i) => {
    const name = view[0].toUpperCase() + view.slice(1);
    const button = el("button", { title: `Key ${i + 1}`, hidden: true }, name, el("span"));
    Object.assign(button.dataset, { view, key: i + 1 });
    return button;
  }),
);
document.addEventListener("click", ({ target, detail: clicks }) => {
  if (clicks > 1) return; // the second of a double click would fall on the next record
  const item = target.closest(".item");
  const key = target.closest("[data-key]")?.dataset.key;
  if (item) inTurn(() => go([...$("list").children].indexOf(item)));
  const { model, isRight } = target.closest("[data-model]")?.dataset ?? {};
  if (key) $("list").focus(), press(key);
  if (model) $("list").focus(), inTurn(() => decide("accept", { marks: { [model]: isRight === "true" } }));
});
$("save").onclick = () => typedAhead || changeMode(save);
$("cancel").onclick = () => edit(false);
$("record").oninput = ({ target }) => target.matches("textarea") && fit(target);
$("reason").onchange = () => inTurn(() => (search(), list.loading));
$("query").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 150);
};
$("list").onscroll = ({ target }) => {
  if (target.scrollHeight - target.scrollTop < 2 * target.clientHeight) load();
};
window.onbeforeunload = (event) => void (editing && event.preventDefault());
inTurn(resume);
