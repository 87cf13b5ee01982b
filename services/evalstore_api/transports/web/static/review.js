import { Refusal, request } from "./api.js";
import { $, $$, counted, on } from "./dom.js";
import { isLeaving, leave, submitting } from "./feedback.js";
import { changedFields, objectOf } from "./fields.js";
import { forgetUnsaved } from "./unsaved.js";
import { hasEdits } from "./view.js";
import { inOurWords } from "./wording.js";

const keptIn = (form) => $$("[data-draft]:has([data-keep]:checked)", form);

on("change", "[data-keep], [data-keep-all]", (box) => {
  const boxes = $$("[data-keep]", box.form);
  if ("keepAll" in box.dataset) for (const each of boxes) each.checked = box.checked;
  const kept = keptIn(box.form).length;
  Object.assign($("[data-keep-all]", box.form), { checked: kept === boxes.length, indeterminate: kept > 0 && kept < boxes.length });
  Object.assign($("button.primary", box.form) ?? {}, { textContent: `Accept ${counted(kept, "draft")}`, disabled: !kept });
});

addEventListener("beforeunload", (event) => !isLeaving && hasEdits($("[data-review]")) && event.preventDefault());

function unmark(draft) {
  $(".fault", draft).hidden = true;
  for (const control of $$("textarea", draft)) for (const name of ["aria-invalid", "aria-describedby"]) control.removeAttribute(name);
}

on("input", "[data-draft]", unmark);

/** Puts each of a refusal's problems under its draft, and gives the refusal to show in its place. */
function marked(drafts, refusal) {
  const faulty = new Set();
  for (const { field, message } of refusal.details ?? []) {
    const [, place, name] = field?.match(/^examples\.(\d+)(?:\.(\w+))?/) ?? [];
    const draft = drafts[place];
    if (!draft || faulty.has(draft)) continue;
    const fault = Object.assign($(".fault", draft), { hidden: false });
    fault.textContent = inOurWords({ message: message.startsWith("In examples.") ? message.replace(/^\S+ \S+ /, "") : name ? `${name}: ${message}.` : `${message}.` });
    const control = $(name === "expectedResponse" ? "[name=expectedResponse]" : "[name=prompt]", draft);
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-describedby", fault.id);
    if (!faulty.size) control.focus();
    faulty.add(draft);
  }
  if (!faulty.size) return refusal;
  const numbers = new Intl.ListFormat("en-GB").format([...faulty].map((draft) => draft.dataset.number));
  return new Refusal({ message: `Nothing is saved yet. Correct or untick draft${faulty.size > 1 ? "s" : ""} ${numbers}, and accept again.` });
}

on("submit", "[data-review]", (form) =>
  submitting(form, async () => {
    const drafts = keptIn(form);
    drafts.forEach(unmark);
    const examples = drafts.map((draft) => objectOf([["id", JSON.stringify(draft.dataset.draft)], ...changedFields(draft)]));
    const { data } = await request("POST", `${form.dataset.review}/accept`, { body: `{"examples":[${examples}]}` }).catch((refusal) => {
      throw marked(drafts, refusal);
    });
    forgetUnsaved(form);
    leave(`${counted(data.created, "example")} saved`, data.datasetId && `/datasets/${data.datasetId}?generation=${data.id}`);
  }),
);
