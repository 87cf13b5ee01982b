// The side panel that shows one example or trial, without reloading the table behind it.
import { $, $$, on } from "./dom.js";
import { attempt, confirmed, toast } from "./feedback.js";
import { fetchPage, hasEdits, onSettle, refresh, settle, swap } from "./view.js";

let latest;
let place;

export const openedId = () => new URLSearchParams(location.search).get("example");

export function viewWith(exampleId) {
  const url = new URL(location);
  if (exampleId) url.searchParams.set("example", exampleId);
  else url.searchParams.delete("example");
  return url;
}

export async function fetchPanel(exampleId) {
  return $("#panel", (await fetchPage($("#panel").dataset.source + viewWith(exampleId).search)).page);
}

export const forgetEdits = () => $$("#panel form").forEach((form) => form.reset());

const mayDiscard = () => confirmed("Discard your edits?", "They have not been saved.", "Discard");

/** Opens an example, or with null closes the panel. */
export async function show(exampleId) {
  if (hasEdits() && !(await mayDiscard())) return;
  forgetEdits();
  const before = openedId();
  const turn = (latest = {});
  const fresh = exampleId ? await fetchPanel(exampleId) : $("#panel").cloneNode();
  if (turn !== latest) return;
  // The editor stays usable while the next one loads, so there may be new edits.
  if (hasEdits() && !(await mayDiscard())) return;
  fresh.hidden = !exampleId;
  history.replaceState(null, "", viewWith(exampleId));
  swap($("#panel"), fresh);
  settle();
  (document.getElementById(`row-${exampleId ?? before}`) ?? $$("tr[data-id] [data-row]")[besideLastOpened(1)])?.focus();
  if (exampleId) $(exampleId === "new" ? "#editor textarea" : "#panel-title").focus();
}

const rowIds = () => $$("tr[data-id]").map((row) => row.dataset.id);

onSettle(() => {
  const opened = openedId();
  for (const row of $$("tr[data-id]")) row.classList.toggle("opened", row.dataset.id === opened);
  if (rowIds().includes(opened)) place = rowIds().indexOf(opened);
});

/** The position that is `by` rows from the one last opened. If that row has left the table, the next is in its place. */
const besideLastOpened = (by) => (place === undefined ? 0 : place + Math.min(by, 0));

/** Opens the next or the previous row, on the next or the previous page if need be. */
export function step(by) {
  attempt({}, async () => {
    const at = rowIds().indexOf(openedId());
    const next = rowIds()[at < 0 ? besideLastOpened(by) : at + by];
    if (next) return show(next);
    const turn = $(`a[data-key="${by > 0 ? "]" : "["}"]`);
    if (!turn) return toast(by > 0 ? "This is the last one" : "This is the first one");
    if (hasEdits() && !(await mayDiscard())) return;
    forgetEdits();
    await refresh(turn.href, "pushState");
    await show(rowIds().at(by > 0 ? 0 : -1));
  });
}

on("click", "a[data-panel]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  attempt({}, () => show(new URL(link.href).searchParams.get("example")));
});

on("click", "[data-step]", (button) => step(Number(button.dataset.step)));

on("click", "tbody tr", (row, event) => {
  const isOnControl = event.target.closest("a, button, input, .tick, [popover]");
  if (!isOnControl && getSelection().isCollapsed) $("[data-row]", row)?.click();
});

addEventListener("beforeunload", (event) => hasEdits() && event.preventDefault());
