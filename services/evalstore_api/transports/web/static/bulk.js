// Ticks, and tagging, deleting, exporting or running the ticked examples. Ticks are kept by id, for each view.
import { Refusal, request } from "./api.js";
import { $, $$, commaList, counted, on } from "./dom.js";
import { attempt, confirmed, submitting, toast } from "./feedback.js";
import { keep, kept } from "./unsaved.js";
import { onSettle, refresh, refreshAfter } from "./view.js";

const CHECKED_AT_ONCE = 500;
const table = () => $("table.examples").dataset;
const key = () => `ticks ${table().dataset}?${table().selection}`;
let lastTicked;
let checking;

/** `marked` has the ticked examples or, with `isAll`, the unticked: each id's number, and the version in which it had it. */
const ticks = () => kept(key()) ?? { isAll: false, marked: {} };
const hasTicks = ({ isAll, marked } = ticks()) => isAll || Object.keys(marked).length > 0;

function setTicks(state) {
  keep(key(), state && hasTicks(state) ? state : null);
  draw();
}

function tick(boxes, isTicked) {
  const state = ticks();
  for (const { id, number } of boxes.map((box) => box.closest("tr").dataset)) {
    if (isTicked === state.isAll) delete state.marked[id];
    else state.marked[id] = { number: Number(number), version: table().version };
  }
  setTicks(state);
}

function draw() {
  const { isAll, marked } = ticks();
  const boxes = $$("[data-select]");
  for (const box of boxes) box.checked = isAll !== box.closest("tr").dataset.id in marked;
  const here = boxes.filter((box) => box.checked).length;
  // In a large dataset, the count of all matches arrives after the rows.
  const total = Number($("#examples [data-count]")?.dataset.count);
  const count = isAll ? total - Object.keys(marked).length : Object.keys(marked).length;
  const selected = Number.isNaN(count) ? "All" : count.toLocaleString("en");
  Object.assign($("[data-select-page]"), { checked: here === boxes.length, indeterminate: here > 0 && here < boxes.length });
  $("#bulk").hidden = count === 0;
  $("#bulk strong").textContent = `${selected} selected`;
  $("#bulk .muted").textContent = !isAll && count > here ? `${(count - here).toLocaleString("en")} on other pages` : "";
  Object.assign($("[data-select-matching]"), { hidden: !(count < total), textContent: `Select all ${total.toLocaleString("en")}` });
  $("[data-exported=view]").hidden = count !== 0;
  $("[data-exported=ticks]").textContent = count === 0 ? "" : `${selected} selected.`;
}

/** Requests name examples by their numbers in the version on screen, and an import may have changed those. */
async function checkNumbers() {
  const [view, { dataset, selection, version }] = [key(), table()];
  const stale = Object.entries(ticks().marked).filter(([, mark]) => mark.version !== version);
  if (!stale.length) return;
  const numbers = new Map($$("tr[data-number]").map(({ dataset: row }) => [row.id, Number(row.number)]));
  const unseen = stale.filter(([id]) => !numbers.has(id)).map(([, mark]) => mark.number);
  while (unseen.length) {
    const query = new URLSearchParams(`${selection}&version=${version}&pageSize=${CHECKED_AT_ONCE}`);
    query.set("sequenceNumbers", unseen.splice(0, CHECKED_AT_ONCE));
    for (const { id, sequenceNumber } of (await request("GET", `${dataset}/examples`, { query })).data) numbers.set(id, sequenceNumber);
  }
  if (!$("#bulk") || key() !== view) return;
  const state = ticks();
  const lost = stale.filter(([id]) => id in state.marked && !numbers.has(id));
  for (const [id] of stale.filter(([id]) => id in state.marked)) state.marked[id] = { number: numbers.get(id), version };
  for (const [id] of lost) delete state.marked[id];
  // An unticked example that has only moved would otherwise be selected again.
  const isCleared = state.isAll && lost.length > 0;
  setTicks(isCleared ? null : state);
  if (isCleared) throw new Refusal({ message: "An example that you had unticked has moved or gone, so nothing is selected now." });
}

const checked = () => (checking ??= checkNumbers().finally(() => (checking = null)));

onSettle(() => {
  if (!$("#bulk")) return;
  draw();
  attempt({}, checked);
});

on("click", "[data-select]", (box, { shiftKey }) => {
  const boxes = $$("[data-select]");
  const [first, last] = [boxes.indexOf(lastTicked), boxes.indexOf(box)].sort((a, b) => a - b);
  lastTicked = box;
  tick(shiftKey && first >= 0 ? boxes.slice(first, last + 1) : [box], box.checked);
});

on("click", "[data-select-page]", (box) => (ticks().isAll && !box.checked ? setTicks(null) : tick($$("[data-select]"), box.checked)));
on("click", "[data-select-matching]", () => setTicks({ isAll: true, marked: {} }));
on("click", "[data-select-none]", () => setTicks(null));

/** The ticked examples as a selection from the version on screen. */
async function selected() {
  // A check that is under way may be for an earlier version.
  await checking;
  await checked();
  if (!hasTicks()) throw new Refusal({ message: "The selected examples are no longer in this view." });
  const { isAll, marked } = ticks();
  const numbers = Object.values(marked).map((mark) => mark.number);
  const { version, selection } = table();
  if (!isAll) return { version, sequenceNumbers: numbers };
  const query = new URLSearchParams(selection);
  const conditions = [...query].map(([name, value]) => [name, query.getAll(name).length > 1 ? query.getAll(name) : value]);
  const excepted = query.get("exceptSequenceNumbers")?.split(",") ?? [];
  return { ...Object.fromEntries(conditions), version, all: true, exceptSequenceNumbers: [...excepted, ...numbers] };
}

async function send(action, selection, more) {
  const body = JSON.stringify({ ...selection, ...more });
  return (await request("POST", `${table().dataset}/examples/${action}`, { body })).data;
}

on("submit", "[data-bulk-tag]", (form) =>
  submitting(form, async () => {
    const [add, remove] = ["add", "remove"].map((name) => commaList(form.elements[name].value));
    const { count } = await send("tag", await selected(), { add, remove, message: form.elements.message.value.trim() || undefined });
    form.reset();
    form.closest("dialog").close();
    setTicks(null);
    await refreshAfter(count ? `Changed the tags of ${counted(count, "example")}` : "They already had those tags");
  }),
);

on("click", "[data-bulk-delete]", (button) =>
  attempt(button, async () => {
    const selection = await selected();
    const remove = (more) =>
      send("delete", selection, more).catch(async (refusal) => {
        if (refusal.code !== "VERSION_CONFLICT") throw refusal;
        await refresh();
        throw new Refusal({ message: refusal.message });
      });
    const plan = await remove({ dryRun: true });
    if (!plan.count) return await refresh(), toast("Someone has already deleted them");
    const what = counted(plan.count, "example");
    const loss = plan.files ? ` ${counted(plan.files, "file")} will be destroyed for good, unless a release holds a copy.` : "";
    if (!(await confirmed(`Delete ${what}?`, `Earlier versions keep their text.${loss}`, `Delete ${what}`))) return;
    const { count } = await remove();
    setTicks(null);
    await refreshAfter(`Deleted ${counted(count, "example")}`);
  }),
);

on("click", "#export-menu a, #start-run", (link, event) => {
  if (!$("#bulk") || $("#bulk").hidden) return;
  event.preventDefault();
  attempt({}, async () => {
    const selection = await selected();
    const name = selection.all ? "exceptSequenceNumbers" : "sequenceNumbers";
    const url = new URL(link.href);
    url.searchParams.delete(name);
    url.searchParams.set("version", selection.version);
    // Commas are left as they are, since escaped ones would make a long list too long for an address.
    location.assign(selection[name].length ? `${url}&${name}=${selection[name]}` : url);
  });
});
