// JSON as a tree that can be edited. JSON.parse would round large integers and reorder keys that are numbers, so each
// node keeps its text, and an object keeps its members in a list.
import { Refusal } from "./api.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s,:[\]{}]+/g;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$/;
const TYPES = { '"': "text", "[": "list", "{": "object", t: "boolean", f: "boolean", n: "null" };

/** Every node has a text and entries, so that a change of its type loses neither. An object's entries have names. */
export const newNode = (type, fields = {}) => ({ type, text: "", entries: [], ...fields });
export const textNode = (text, name) => newNode("text", { text, name });

export const isContainer = (node) => node.type === "list" || node.type === "object";
export const member = (node, name) => node.entries.find((entry) => entry.name === name);

/** A removed entry stays in its place until the save, so that its removal can be undone. */
export const shownEntries = (node) => node.entries.filter((entry) => !entry.isRemoved);

export function keptEntries(node) {
  const isDropped = (entry) =>
    node.dropsBlanks ? !entry.wasBlank && isBlank(entry) : node.type === "object" && entry.isNew && !entry.name && isBlank(entry);
  return shownEntries(node).filter((entry) => !isDropped(entry));
}

/** A message that has only a role is blank too. */
export function isBlank(node) {
  if (node.json !== undefined) return !node.json.trim();
  if (isContainer(node)) return shownEntries(node).every((entry) => entry.name === "role" || isBlank(entry));
  return node.type === "null" || (node.type === "text" && node.text === "");
}

/** A refusal that knows which node to show. */
export class Fault extends Refusal {
  constructor(node, message) {
    super({ message });
    this.node = node;
  }
}

export function parse(json) {
  const tokens = json.match(TOKEN).values();
  const next = () => tokens.next().value;
  function read(token) {
    const node = newNode(TYPES[token[0]] ?? "number");
    if (node.type === "text") node.text = JSON.parse(token);
    else if (node.type === "number" || node.type === "boolean") node.text = token;
    for (let inner; isContainer(node) && !"]}".includes((inner = next())); ) {
      node.entries.push(node.type === "list" ? read(inner) : { name: JSON.parse(inner), ...read(next()) });
    }
    return node;
  }
  return read(next());
}

/** `place` names the node in a Fault. With `lineStart`, each entry is on a line of its own. */
export function write(node, place, lineStart = "") {
  if (node.json !== undefined) return checkedJson(node, place);
  if (node.type === "text") return JSON.stringify(node.text);
  if (node.type === "null") return "null";
  if (node.type === "boolean") return String(node.text === "true");
  if (node.type === "number") {
    if (NUMBER.test(node.text.trim())) return node.text.trim();
    throw new Fault(node, `${place} is not a number. Write one such as 3 or 0.25, or change its type to Text.`);
  }
  const inner = lineStart && `${lineStart}  `;
  const names = new Set();
  const entries = keptEntries(node).map((entry, index) => {
    if (node.type === "list") return inner + write(entry, `${place}: item ${index + 1}`, inner);
    if (entry.name === undefined || (entry.isNew && !entry.name)) throw new Fault(entry, `${place} has a field without a name.`);
    if (names.has(entry.name)) throw new Fault(entry, `${place} has two fields named “${entry.name}”.`);
    names.add(entry.name);
    return `${inner}${JSON.stringify(entry.name)}:${inner && " "}${write(entry, `${place}: ${entry.name}`, inner)}`;
  });
  const [open, close] = node.type === "list" ? "[]" : "{}";
  return open + entries.join(",") + (entries.length ? lineStart : "") + close;
}

/** An object that is being edited as JSON has that text in `json`. */
function checkedJson(node, place) {
  const json = node.json.trim() || "{}";
  try {
    JSON.parse(json);
  } catch (error) {
    throw new Fault(node, `${place} is not valid JSON: ${error.message}`);
  }
  if (json[0] !== "{") throw new Fault(node, `${place} must be a JSON object, such as {"topic": "refund"}.`);
  return write(parse(json), place);
}
