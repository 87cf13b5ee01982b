// Controls that edit the nodes of a JSON tree. Typing changes a node's text. Any other change is announced with a
// "restructure" event, on which the form is drawn again.
import { $, element } from "./dom.js";
import { attempt } from "./feedback.js";
import { withLineEnds } from "./fields.js";
import { isContainer, newNode, parse, shownEntries, write } from "./json_tree.js";

const TYPE_NAMES = { text: "Text", number: "Number", boolean: "Yes or no", null: "Null", list: "List", object: "Fields" };
// Metadata may hold thousands of values, which would take seconds to draw.
const MOST_UNFOLDED = 12;
const DEEPEST_UNFOLDED = 4;
const DRAWN_AT_ONCE = 100;

const drawn = new WeakMap();

function remember(node, part, control) {
  drawn.set(node, { ...drawn.get(node), [part]: control });
  return control;
}

/** `part` is one of the node's buttons, such as "up". By default, the place to type gets the focus. */
export function focus(node, part) {
  const parts = drawn.get(node) ?? {};
  const typed = parts.row && ($("textarea, input:not([type=checkbox])", parts.row) ?? $("select, button", parts.row));
  [parts[part], parts.value, typed, parts.add].find((control) => control?.isConnected)?.focus();
}

const make = (tag, properties, ...children) => Object.assign(element(tag, "", ...children), properties);
const icon = (name) => $(`[data-icon=${name}]`).content.firstElementChild.cloneNode(true);

/** `change` edits the tree, and gives the node to focus, or that node and a part of it. */
function restructure(control, change) {
  control.form.dispatchEvent(new CustomEvent("restructure", { bubbles: true, detail: [change()].flat() }));
}

function button(className, label, content, change) {
  const control = make("button", { type: "button", className: `quiet ${className}`, ariaLabel: label, title: label }, ...content);
  control.onclick = () => attempt({}, () => restructure(control, change), $("#editor-problem"));
  return control;
}

export const addButton = (text, label, change) => button("attach", label, [icon("plus"), text], change);
export const textButton = (text, label, change) => button("attach", label, [text], change);
export const labelled = (title, control) => element("label", "", title, control);
export const caption = (text) => element("span", "caption", text);
export const group = (title, ...children) => make("div", { className: "field", role: "group", ariaLabel: title }, ...children);

/** `property` is the node's text, its name or its JSON. A line has an input, unless it is stored with line breaks. */
export function textBox(node, label, { rows = 1, isLine = false, property = "text", placeholder = "" } = {}) {
  const stored = node[property] ?? "";
  const control = isLine && !/[\r\n]/.test(stored) ? make("input", {}) : make("textarea", { rows });
  Object.assign(control, { value: stored, ariaLabel: label, placeholder, dir: "auto", autocomplete: "off" });
  control.oninput = () => (node[property] = withLineEnds(control.value, stored));
  return remember(node, property === "name" ? "name" : "value", control);
}

/** `options` has the text for each value. A stored value that is not among them is offered too. */
export function picker(node, label, options, property = "text") {
  const choices = Object.entries({ ...options, [node[property]]: options[node[property]] ?? node[property] });
  const control = make("select", { ariaLabel: label }, ...choices.map(([value, text]) => new Option(text, value)));
  control.value = node[property];
  control.onchange = () => restructure(control, () => ((node[property] = control.value), [node, property]));
  return remember(node, property, control);
}

export function checkbox(label, checked, change) {
  const control = make("input", { type: "checkbox", ariaLabel: label, title: label, checked });
  control.oninput = () => change(control.checked);
  return control;
}

function removeButton(entry, what) {
  return remember(entry, "remove", button("small", `Remove ${what}`, [icon("close")], () => ((entry.isRemoved = true), [entry, "undo"])));
}

function removedRow(entry, what) {
  const undo = textButton("Undo", `Undo the removal of ${what}`, () => ((entry.isRemoved = false), [entry, "remove"]));
  return element("div", "removed", `Removed ${what}.`, remember(entry, "undo", undo));
}

function moveButton(list, item, what, way) {
  const neighbour = shownEntries(list)[shownEntries(list).indexOf(item) + (way === "up" ? -1 : 1)];
  if (!neighbour) return "";
  const move = () => {
    const [from, to] = [item, neighbour].map((each) => list.entries.indexOf(each));
    [list.entries[from], list.entries[to]] = [neighbour, item];
    return [item, way];
  };
  return remember(item, way, button("small", `Move ${what} ${way}`, [icon(way)], move));
}

export function append(container, entry) {
  container.entries.push(entry);
  container.drawn = container.entries.length + DRAWN_AT_ONCE;
  return entry;
}

/** A row for each entry. `draw` gives a row's content, from the entry and its place among those that are not removed. */
function rowsOf(container, nounOf, draw) {
  const most = container.drawn ?? DRAWN_AT_ONCE;
  let index = 0;
  const rows = container.entries.slice(0, most).map((entry) => (entry.isRemoved ? removedRow(entry, nounOf(entry)) : remember(entry, "row", draw(entry, index++))));
  if (container.entries.length <= most) return rows;
  const more = `Show more (${(container.entries.length - most).toLocaleString("en")} left)`;
  return [...rows, textButton(more, more, () => ((container.drawn = most + DRAWN_AT_ONCE), container.entries[most]))];
}

/**
 * A list whose items can be added, moved and removed. `draw(item, what, index)` gives an item's controls. With
 * `isBoxed`, the first of them shares a line with the buttons, and the others follow in a box.
 */
export function listEditor(list, { title, noun, owner = "", newItem, draw, nameOf = (index) => index + 1, isBoxed = false }) {
  const rows = rowsOf(list, () => `${/^[aeiou]/.test(noun) ? "an" : "a"} ${noun}`, (item, index) => {
    const what = `${noun} ${nameOf(index)}${owner}`;
    const buttons = element("span", "item-buttons", moveButton(list, item, what, "up"), moveButton(list, item, what, "down"), removeButton(item, what));
    const controls = draw(item, what, index);
    if (!isBoxed) return element("div", "item", ...controls, buttons);
    return element("div", "boxed", element("div", "item", controls[0], buttons), ...controls.slice(1));
  });
  const add = addButton(`Add ${noun}`, `Add ${noun}${owner.replace(" of ", " to ")}`, () => append(list, newItem()));
  return group(title + owner, ...(list.entries.length ? [caption(title), ...rows] : []), remember(list, "add", add));
}

/** The entries of an object or a list, each with its type. `special` may give another editor for an entry. */
export function entriesEditor(container, place, { depth = 0, special = () => null, skips = () => false } = {}) {
  const isObject = container.type === "object";
  const rows = rowsOf(container, (entry) => (entry.name ? `“${entry.name}”` : "a value"), (entry, index) => {
    if (skips(entry)) return make("div", { hidden: true });
    const here = `${place}: ${(isObject && entry.name) || `${isObject ? "field" : "item"} ${index + 1}`}`;
    const name = isObject ? textBox(entry, `Name of ${here}`, { isLine: true, property: "name", placeholder: "Name" }) : "";
    if (name) Object.assign(name, { className: "entry-name", title: entry.name ?? "" });
    return special(entry) ?? valueEditor(entry, here, depth, name, removeButton(entry, here));
  });
  const noun = isObject ? "field" : "item";
  const add = addButton(`Add ${noun}`, `Add ${noun} to ${place}`, () => [append(container, newNode("text", { isNew: true })), "name"]);
  return element("div", "entries", ...rows, remember(container, "add", add));
}

/** A value of any type. `before` and `after` share its line. */
export function valueEditor(node, place, depth = 0, before = "", after = "") {
  if (node.isPrompt) return element("div", "item", before, element("span", "muted summary-of", "The prompt, above"));
  const line = (control) => element("div", "item", before, control, picker(node, `Type of ${place}`, TYPE_NAMES, "type"), after);
  if (node.type === "boolean") return line(element("span", "summary-of", checkbox(place, node.text === "true", (checked) => (node.text = String(checked)))));
  if (node.type === "null") return line(element("span", "summary-of"));
  if (!isContainer(node)) return line(textBox(node, place, { isLine: node.type === "number", placeholder: "Value" }));
  const count = shownEntries(node).length;
  const isOpen = (node.isOpen ??= count <= MOST_UNFOLDED && depth < DEEPEST_UNFOLDED);
  const size = `${count.toLocaleString("en")} ${node.type === "list" ? "item" : "field"}${count === 1 ? "" : "s"}`;
  const fold = button("attach", `${size} of ${place}`, [icon(isOpen ? "down" : "right"), size], () => ((node.isOpen = !isOpen), [node, "fold"]));
  fold.ariaExpanded = String(isOpen);
  const entries = isOpen ? entriesEditor(node, place, { depth: depth + 1 }) : "";
  return element("div", "nested", line(element("span", "summary-of", remember(node, "fold", fold))), entries);
}

/** An object, as fields or as JSON to paste into. `actions` are further buttons beside its title. */
export function objectEditor(node, title, place = title, { actions = [], ...options } = {}) {
  const isJson = node.json !== undefined;
  const toggle = () => {
    if (isJson) Object.assign(node, { entries: parse(write(node, place)).entries, json: undefined });
    else node.json = write(node, place, "\n");
    return [node, "toggle"];
  };
  const mode = isJson ? "as fields" : "as JSON";
  const switcher = remember(node, "toggle", textButton(`Edit ${mode}`, `Edit ${mode}: ${place}`, toggle));
  const body = isJson ? Object.assign(textBox(node, `${place} as JSON`, { rows: 3, property: "json" }), { className: "code", spellcheck: false }) : entriesEditor(node, place, options);
  return group(place, element("div", "item heading", caption(title), ...actions, options.special ? "" : switcher), body);
}
