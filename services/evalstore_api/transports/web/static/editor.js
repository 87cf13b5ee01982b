// Opens, keeps and saves the example in the panel.
import { request } from "./api.js";
import { $, $$, on } from "./dom.js";
import { changesOf, differs, draftOf, fieldsOf } from "./example_draft.js";
import { formOf } from "./example_form.js";
import { attempt, confirmed, toast } from "./feedback.js";
import { objectOf } from "./fields.js";
import { attachWaiting, forgetWaiting, hasWaiting } from "./files.js";
import { Fault } from "./json_tree.js";
import { fetchPanel, forgetEdits, show, viewWith } from "./panel.js";
import { focus } from "./tree_controls.js";
import { keep, kept } from "./unsaved.js";
import { onSettle, refresh, refreshAfter, settle } from "./view.js";

/** The example's id and `version`, its `content` as the server sent it, the `stored` JSON of each field, and the `draft`. */
let editing;
const opened = new WeakSet();

const keyOf = (form) => `example ${form.dataset.id || form.dataset.dataset}`;

function asServed(form) {
  const { id, version, content, promptPath } = form.dataset;
  const draft = draftOf(content, JSON.parse(promptPath));
  return { id, version, content, stored: fieldsOf(draft), draft };
}

function start(form, unsaved) {
  editing = asServed(form);
  // A save whose reply was lost has left nothing to restore.
  const isRestored = Boolean(unsaved) && differs(unsaved.draft, editing.stored);
  if (isRestored) editing = unsaved;
  $("#restored").hidden = !isRestored;
  $("#conflict").hidden = $("#deleted").hidden = true;
  form.replaceChildren(...formOf(editing.draft));
  noteEdits(form);
}

function noteEdits(form) {
  const isEdited = differs(editing.draft, editing.stored);
  form.toggleAttribute("data-edited", isEdited);
  keep(keyOf(form), isEdited ? editing : null);
}

onSettle(() => {
  const form = $("#editor");
  if (!form || opened.has(form)) return;
  opened.add(form);
  start(form, kept(keyOf(form)));
});

on("input", "#editor", noteEdits);

on("restructure", "#editor", (form, { detail }) => {
  form.replaceChildren(...formOf(editing.draft));
  noteEdits(form);
  focus(...detail);
});

on("reset", "#editor", (form, event) => {
  // The browser would go on to empty the controls that are drawn here.
  event.preventDefault();
  $("#editor-message").value = "";
  forgetWaiting();
  start(form);
});

function submit(options) {
  const form = $("#editor");
  // What was changed during a save would be lost when the saved example comes back.
  const freeze = (isFrozen) => {
    for (const control of $$("input, textarea, select, button", form)) {
      control[control.matches("textarea, input:not([type=checkbox])") ? "readOnly" : "disabled"] = isFrozen;
    }
  };
  const work = async () => {
    freeze(true);
    try {
      await save(form, options);
    } catch (error) {
      if (error instanceof Fault) focus(error.node);
      throw error;
    } finally {
      freeze(false);
    }
  };
  attempt($("#save"), work, $("#editor-problem"));
}

on("submit", "#editor", (_, { submitter }) => submit({ thenAnother: submitter?.name === "another" }));
on("click", "[data-overwrite]", () => submit({ overVersion: $("#conflict").dataset.version }));
on("click", "[data-save-as-new]", () => submit({ asNew: true }));

async function save(form, { thenAnother, overVersion, asNew }) {
  const isNew = asNew || !editing.id;
  const changes = changesOf(editing.draft, isNew ? fieldsOf(draftOf("{}")) : editing.stored);
  if (!isNew && !changes.length && !hasWaiting()) return toast("Nothing has changed");
  const note = $("#editor-message");
  if (note.value.trim()) changes.push(["message", JSON.stringify(note.value.trim())]);
  if (overVersion) changes.push(["baseVersion", editing.version]);
  const body = objectOf(changes);
  const saved = isNew ? (await request("POST", `${form.dataset.dataset}/examples`, { body })).data : await update(body, overVersion);
  if (!saved) return;

  // The page may fail to load again, so the editor must itself know that this is saved. After a merge the draft lacks
  // the other person's edits, and so stays based on the earlier version.
  Object.assign(editing, { id: saved.id, stored: fieldsOf(editing.draft), content: null }, overVersion ? {} : { version: saved.version });
  note.value = "";
  $("#restored").hidden = $("#conflict").hidden = $("#deleted").hidden = true;
  noteEdits(form);
  const done = isNew ? `Added as example ${saved.sequenceNumber}` : "Saved";
  const failure = await attachWaiting(saved.id);
  const isAnother = thenAnother && !failure;
  if (isAnother) forgetEdits();
  await refreshAfter(done, viewWith(isAnother ? "new" : saved.id));
  $(isAnother ? "#editor textarea" : "#panel-title")?.focus();
  if (failure) $("#editor-problem").textContent = `${done}, but ${failure}`;
}

/** Gives the saved example, or nothing if the person has to decide about someone else's change. */
async function update(body, overVersion) {
  const query = { ifVersion: overVersion ?? editing.version };
  try {
    return (await request("PATCH", `/examples/${editing.id}`, { query, body })).data;
  } catch (refusal) {
    if (!["VERSION_CONFLICT", "NOT_FOUND"].includes(refusal.code)) throw refusal;
  }
  const theirs = await fetchPanel(editing.id);
  const { version, content } = $("#editor", theirs)?.dataset ?? {};
  // A file that was attached or removed meanwhile is no conflict with the text.
  if (!overVersion && content === editing.content && version !== String(editing.version)) {
    editing.version = version;
    return update(body);
  }
  $("#deleted").hidden = Boolean(version);
  const conflict = $("#conflict");
  const changes = $$("#panel-history li", theirs).filter((entry) => Number(entry.dataset.version) > Number(editing.version));
  $("ol", conflict).replaceChildren(...changes);
  Object.assign(conflict, { hidden: !version }).dataset.version = version;
  settle();
}

on("click", "[data-discard]", (button) => {
  forgetEdits();
  attempt(button, () => refresh(), $("#editor-problem"));
});

on("click", "[data-delete-example]", (button) => {
  const remove = async () => {
    const files = $$("#panel [data-file]").map((slot) => `“${slot.dataset.file}”`);
    const loss = files.length ? ` ${files.join(" and ")} will be destroyed for good, unless a release holds a copy.` : "";
    if (!(await confirmed("Delete this example?", `Earlier versions keep its text.${loss}`, "Delete example"))) return;
    const message = $("#editor-message").value.trim();
    await request("DELETE", `/examples/${editing.id}`, { query: { ifVersion: $("#panel-files").dataset.version, ...(message && { message }) } });
    forgetEdits();
    await show(null);
    await refreshAfter("Example deleted");
  };
  attempt(button, remove, $("#editor-problem"));
});
