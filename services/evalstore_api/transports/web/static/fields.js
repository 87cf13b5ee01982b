// A form's controls as JSON text. JSON that the user typed is never parsed into values, which would round large
// integers and reorder numeric keys.
import { Refusal } from "./api.js";
import { $$, commaList } from "./dom.js";

/** Whether a control differs from what the server sent, however it came to: typed, pasted or restored by the browser. */
export function isChanged(control) {
  if (control.type === "checkbox" || control.type === "radio") return control.checked !== control.defaultChecked;
  if (control.options) return control.selectedIndex !== Math.max([...control.options].findIndex((option) => option.defaultSelected), 0);
  // A one-line input drops the line breaks of its default.
  return control.value !== (control.type === "textarea" ? control.defaultValue : control.defaultValue.replace(/[\r\n]/g, ""));
}

/** Only the fields that the user changed, with null for one that was emptied. */
export function changedFields(root) {
  const controls = controlsOf(root);
  const names = new Set(controls.filter(isChanged).map((control) => control.name));
  return [...names].map((name) => [name, jsonOf(controls.filter((control) => control.name === name))]);
}

/** Every field, with null for an empty one. */
export function allFields(root) {
  const byName = Map.groupBy(controlsOf(root), (control) => control.name);
  return [...byName].map(([name, controls]) => [name, jsonOf(controls)]);
}

/** Each file input's documents, as a list of names and base64 contents. Too many bytes are refused before any is read. */
export async function documentFields(root) {
  const inputs = $$("input[type=file][name]", root).filter((input) => input.files.length);
  return Promise.all(inputs.map(async (input) => [input.name, JSON.stringify(await documentsOf(input))]));
}

function documentsOf({ files, dataset }) {
  const most = Number(dataset.maxBytes);
  if ([...files].reduce((sum, file) => sum + file.size, 0) > most) {
    throw new Refusal({ message: `The documents have more than ${most.toLocaleString("en")} bytes in all. Choose fewer or smaller ones.` });
  }
  return Promise.all([...files].map(async (file) => ({ filename: file.name, content: await base64Of(file), encoding: "base64" })));
}

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = () => reject(new Refusal({ message: `${file.name} could not be read. Choose it again.` }));
    reader.readAsDataURL(file);
  });
}

export const objectOf = (fields) => `{${fields.map(([name, json]) => `${JSON.stringify(name)}:${json}`)}}`;

function controlsOf(root) {
  const applies = (control) => control.closest("[data-for]")?.checkVisibility() ?? true;
  return $$(":is(input, textarea, select)[name]:not([type=file])", root).filter(applies);
}

function jsonOf(controls) {
  const [control] = controls;
  if (control.dataset.type === "item") {
    const kept = controls.filter((each) => (each.type === "checkbox" ? each.checked : each.value));
    if (control.type === "checkbox" && !kept.length) return "null";
    return JSON.stringify(kept.map(textOf));
  }
  if (control.type === "checkbox") return String(control.checked);
  if (control.dataset.type === "json") return checkedJson(control);
  if (control.value === "") return "null";
  if (control.dataset.scale) return String(Math.round(control.valueAsNumber * control.dataset.scale));
  if (control.type === "number") return String(control.valueAsNumber);
  return JSON.stringify(control.dataset.type === "list" ? commaList(control.value) : textOf(control));
}

function checkedJson(control) {
  const text = control.value.trim() || "null";
  try {
    JSON.parse(text);
  } catch (error) {
    control.focus();
    throw new Refusal({ message: `${control.name} is not valid JSON: ${error.message}` });
  }
  return text;
}

const textOf = ({ value, dataset }) => (dataset.original ? withLineEnds(value, JSON.parse(dataset.original)) : value);

/** A textarea has only LF. Each line of `original` gets its own ending back, and a new one that of the first. */
export function withLineEnds(typed, original) {
  if (!original.includes("\r")) return typed;
  const lines = [...original.matchAll(/([^\r\n]*)(\r\n|\r|\n|$)/g)].filter((line) => line[2]);
  const known = Map.groupBy(lines, (line) => line[1]);
  const edited = typed.split("\n");
  const last = edited.pop();
  return edited.map((text) => text + (known.get(text)?.shift() ?? lines[0])[2]).join("") + last;
}
