// The import dialog. Every change of file or option is tried as a dry run, and only a good one can be saved.
import { Refusal, request } from "./api.js";
import { $, $$, counted, element, on } from "./dom.js";
import { leave, submitting } from "./feedback.js";
import { attach } from "./files.js";
import { chosenColumns, resetColumns, settleChoice, showColumns } from "./import_columns.js";
import { changesNothing, countsOf, hasLoggedReplies, previewOf, problemsOf, waiting } from "./import_preview.js";

const NAME_TAKEN = "A dataset has this name already. Choose another, or import from that dataset's page.";
const EDITED_EXPORT = "This file is an edited export of the dataset, so the mode is now “Update these examples”.";
const form = $("[data-import]");
const control = (name) => form.elements.namedItem(name);
const nameFor = ({ name }) => name.replace(/(\.[^.]+)?(\.gz)?$/, "") || name;
let file;
let trying;
let previewed;
let isModeChosen;

/** The same file again, as after a correction on disk, keeps every choice. Another keeps what was typed. */
function choose(chosen) {
  if (chosen.name !== file?.name) {
    const typed = control("name")?.value !== (file && nameFor(file)) && control("name")?.value;
    const message = control("message").value;
    form.reset();
    if (control("name")) control("name").value = typed || nameFor(chosen);
    control("message").value = message;
  }
  file = chosen;
  // Otherwise choosing the same file again would be no change.
  $("[type=file]", form).value = "";
  control("force").checked = false;
  $("[data-filename]", form).textContent = file.name;
  $("[data-options]", form).hidden = false;
  preview();
}

on("reset", "[data-import]", () => {
  clearPreview();
  file = isModeChosen = undefined;
  resetColumns(form);
  $("[data-filename]", form).textContent = $("[data-filename]", form).dataset.filename;
  $("[data-options]", form).hidden = $("[data-force]", form).hidden = true;
  $("[data-more]", form).open = false;
});

async function send(query, signal) {
  const body = new FormData();
  for (const [name, value] of new FormData(form)) if (value) body.set(name, value);
  if (Object.keys(chosenColumns(form)).length) body.set("map", JSON.stringify(chosenColumns(form)));
  body.set("file", file);
  return (await request("POST", form.dataset.import, { query, body, signal })).data;
}

function clearPreview() {
  trying?.abort();
  previewed = null;
  $("button.primary", form).disabled = $("[data-logged]", form).hidden = true;
  for (const place of $$(".problem, [data-preview], [data-counts]", form)) place.replaceChildren();
}

async function preview(note) {
  clearPreview();
  const { signal } = (trying = new AbortController());
  $("[data-force]", form).hidden = !control("force").checked;
  $("[data-preview]", form).append(waiting(file));
  if (control("mode")) $("#mode-hint").textContent = control("mode").selectedOptions[0].dataset.hint;
  try {
    const result = await send({ dryRun: true }, signal);
    if (signal.aborted) return;
    showColumns(form, result.columns, result.mapping);
    if (control("name") && !result.datasetCreated) throw new Refusal({ code: "NAME_TAKEN", message: NAME_TAKEN });
    $("[data-preview]", form).replaceChildren(...(note ? [element("p", "notice", note)] : []), ...previewOf(result));
    $("[data-counts]", form).append(...countsOf(result));
    $("[data-logged]", form).hidden = !hasLoggedReplies(result);
    previewed = result;
    $("button.primary", form).disabled = changesNothing(result);
  } catch (refusal) {
    if (signal.aborted) return;
    if (!(refusal instanceof Refusal)) throw refusal;
    showRefusal(refusal);
  }
}

function showRefusal(refusal) {
  if (control("mode")?.value === "append" && !isModeChosen && refusal.details.some(({ field }) => field === "mode")) {
    control("mode").value = "update";
    return preview(EDITED_EXPORT);
  }
  if (refusal.columns.length) showColumns(form, refusal.columns);
  $("[data-preview]", form).replaceChildren();
  if (control("name") && refusal.code === "UNSAFE_IMPORT") return $(".problem", form).append(NAME_TAKEN);
  $(".problem", form).append(...problemsOf(refusal));
  if (refusal.code === "UNSAFE_IMPORT" && refusal.message.includes("force=true")) $("[data-force]", form).hidden = false;
  if (/charset|header=|sheet|escape=|layout=|choiceAnswer/.test(refusal.message)) $("[data-more]", form).open = true;
}

on("change", "[data-import] :is(input, select)", (changed) => {
  if (changed.type === "file") return changed.files[0] && choose(changed.files[0]);
  // These are checked on saving. A preview now would take the button away from under the click that ended the edit.
  if (changed.closest("[data-logged]") || changed.name === "message" || (changed.name === "name" && previewed)) return;
  // A changed option may be unsafe in a new way, which the user has not agreed to.
  if (changed.name !== "force") control("force").checked = false;
  isModeChosen ||= changed.name === "mode";
  if ("changesColumns" in changed.dataset) resetColumns(form);
  if (!changed.matches(".source select") || settleChoice(changed)) preview();
});

on("submit", "[data-import]", () =>
  submitting(form, async () => {
    const name = control("name")?.value;
    if (name && (await request("GET", "/datasets", { query: { name } })).data.length) throw new Refusal({ message: NAME_TAKEN });
    const { datasetId, created, updated, deleted } = await send({ ifVersion: name ? 0 : previewed.version }).catch((refusal) => {
      if (refusal.code !== "VERSION_CONFLICT") throw refusal;
      preview();
      throw new Refusal({ message: "The dataset changed after the preview, so nothing was imported. Look over the new preview." });
    });
    const next = $("[data-logged]:not([hidden]) :checked", form) ? "/review" : "";
    leave(`${counted(created, "example")} added, ${updated} updated, ${deleted} deleted`, `/datasets/${datasetId}${next}`);
  }),
);

// A file dropped on a file column is attached there. Anywhere else, it is imported.
const hasFiles = (event) => form && event.dataTransfer.types.includes("Files");
const targetOf = (event) => event.target.closest?.("td:has([data-attach]), .field:has([data-attach])");
const unmark = () => $$(".dropping").forEach((marked) => marked.classList.remove("dropping"));

document.addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  (targetOf(event) ?? (form.closest("dialog").open ? $(".dropzone") : $("main"))).classList.add("dropping");
});
document.addEventListener("dragleave", unmark);
document.addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  unmark();
  const [dropped] = event.dataTransfer.files;
  if (targetOf(event)) return attach($("[data-slot]", targetOf(event)), dropped);
  if (!form.closest("dialog").open) form.closest("dialog").showModal();
  choose(dropped);
});
