// The import dialog's choice of columns for each field. Several columns for one field are joined.
import { $, $$, element, on } from "./dom.js";

const AUTOMATIC = "automatic";
const COLUMN = "column:";
const NESTED = "nested";
const DROPPED = "dropped";
const LONGEST_LABEL = 90;
let columns = [];

/** The name on one line, with both of its ends if it is long. */
function labelOf(name) {
  const line = name.replace(/\s+/g, " ");
  return line.length > LONGEST_LABEL ? `${line.slice(0, LONGEST_LABEL - 30)}…${line.slice(-29)}` : line;
}

/** `found` is the column that the reader chose: null if none, and undefined if that is not known. */
function offer(select, found) {
  const chosen = select.value || AUTOMATIC;
  const isJoined = select.parentElement.previousElementSibling;
  const names = new Set(chosen.startsWith(COLUMN) ? [...columns, chosen.slice(COLUMN.length)] : columns);
  const automatic = chosen !== AUTOMATIC || found === undefined ? "Automatic" : `${labelOf([found ?? "None"].flat().join(", "))} (automatic)`;
  select.replaceChildren(
    new Option(isJoined ? "Choose a column…" : automatic, AUTOMATIC),
    ...(isJoined ? [new Option("Do not join", DROPPED)] : select.closest("[data-field=prompt]") ? [] : [new Option("None", COLUMN)]),
    ...[...names].filter(Boolean).map((name) => new Option(labelOf(name), COLUMN + name)),
    new Option("A nested field…", NESTED),
  );
  select.value = chosen;
}

function addSource(field) {
  const sources = $(".sources", field);
  const name = `${field.dataset.title} column${sources.children.length ? ` ${sources.children.length + 1}` : ""}`;
  const select = Object.assign(element("select"), { ariaLabel: name });
  const path = Object.assign(element("input"), { ariaLabel: `Path for the ${name.toLowerCase()}`, placeholder: "row.answers.0", hidden: true });
  sources.append(element("div", "source", select, path));
  field.hidden = false;
  offer(select);
  return select;
}

const firstSource = (field) => $("select", field) ?? addSource(field);

export function resetColumns(form) {
  columns = [];
  for (const field of $$("[data-field]", form)) {
    $(".sources", field).replaceChildren();
    field.hidden = true;
    if ("always" in field.dataset) addSource(field);
  }
}

/** `mapping` has the column that each field was found in, if the file could be read. */
export function showColumns(form, names, mapping) {
  columns = names;
  for (const field of $$("[data-field]", form)) {
    const found = mapping && field.dataset.field !== "metadata" ? (mapping[field.dataset.field] ?? null) : undefined;
    if (found) firstSource(field);
    for (const select of $$("select", field)) offer(select, found);
    const joined = [found ?? []].flat().flatMap((name) => (columns.includes(name) ? name : name.split(" + ")));
    field.dataset.found = JSON.stringify(joined.every((name) => columns.includes(name)) ? joined : []);
  }
}

/** The import's `map`. */
export function chosenColumns(form) {
  const chosenIn = ({ value, nextElementSibling: path }) =>
    value.startsWith(COLUMN) ? [value.slice(COLUMN.length)] : value === NESTED && path.value ? [path.value] : [];
  const fields = $$("[data-field]", form).map((field) => [field.dataset.field, $$("select", field).flatMap(chosenIn)]);
  return Object.fromEntries(fields.filter(([, names]) => names.length).map(([field, names]) => [field, names.length > 1 ? names.filter(Boolean) : names[0]]));
}

/** Shows what the choice calls for. False if it is not complete until a path is typed. */
export function settleChoice(select) {
  const path = select.nextElementSibling;
  path.hidden = select.value !== NESTED;
  if (!path.hidden) path.focus();
  if (select.value === DROPPED) {
    $("[data-join]", select.closest("[data-field]")).focus();
    select.parentElement.remove();
  }
  return path.hidden;
}

on("click", "[data-show-field]", (button) => firstSource($(`[data-field=${button.dataset.showField}]`, button.form)).focus());

on("click", "[data-join]", (button) => {
  const field = button.closest("[data-field]");
  // The columns that were found are the first of those to join.
  const found = firstSource(field).value === AUTOMATIC ? JSON.parse(field.dataset.found ?? "[]") : [];
  found.forEach((name, place) => ((place ? addSource(field) : firstSource(field)).value = COLUMN + name));
  addSource(field).focus();
});
