// Fixing a check's findings where they are listed.
import { Refusal, request } from "./api.js";
import { $, $$, counted, on } from "./dom.js";
import { attempt, confirmed, submitting, toast } from "./feedback.js";
import { changedFields, objectOf } from "./fields.js";
import { forgetUnsaved, keep, kept } from "./unsaved.js";
import { refreshAfter, settle } from "./view.js";

function showForm(suspect, isShown) {
  $("form", suspect).hidden = !isShown;
  $("[data-fix]", suspect).ariaExpanded = isShown;
}

on("click", "[data-fix]", (button) => {
  const suspect = button.closest("[data-example]");
  showForm(suspect, true);
  $("textarea", suspect).focus();
});

// Unsaved text outlives a reload, and so must the version that it is an edit of.
const editedKey = (form) => `${form.dataset.unsaved} version`;
const editedVersion = (form) => kept(editedKey(form)) ?? form.closest("[data-example]").dataset.version;

on("input", "[data-fixing]", (form) => keep(editedKey(form), editedVersion(form)));

function forget(form) {
  forgetUnsaved(form);
  keep(editedKey(form), null);
}

// Unsaved text that is put back must be seen.
on("change", "[data-fixing]", (form) => changedFields(form).length && showForm(form.closest("[data-example]"), true));

on("reset", "[data-fixing]", (form) => {
  const suspect = form.closest("[data-example]");
  forget(form);
  showForm(suspect, false);
  $("[data-fix]", suspect).focus();
});

/** The old findings stay in view while the check runs, so the page keeps its place. */
async function checkAgain(done) {
  const findings = $("#findings");
  for (const stale of $$("li[data-finding]", findings)) stale.inert = true;
  findings.firstElementChild.dataset.load = findings.dataset.source;
  Object.assign(findings, { tabIndex: -1 }).focus({ preventScroll: true });
  settle();
  await refreshAfter(done);
}

on("submit", "[data-fixing]", (form) =>
  submitting(form, async () => {
    const { example, number } = form.closest("[data-example]").dataset;
    const fields = changedFields(form).map(([name, json]) => [name, name === "prompt" && json === "null" ? '""' : json]);
    if (!fields.length) return toast("Nothing has changed");
    await request("PATCH", `/examples/${example}`, { query: { ifVersion: editedVersion(form) }, body: objectOf(fields) }).catch(async (refusal) => {
      if (refusal.code !== "VERSION_CONFLICT") throw refusal;
      const { prompt, expectedResponse, version } = (await request("GET", `/examples/${example}`)).data;
      keep(editedKey(form), version);
      const theirs = `It now asks “${prompt}” and expects ${expectedResponse ? `“${expectedResponse}”` : "nothing"}.`;
      throw new Refusal({ code: "CONFLICT", message: `Someone else changed this example. ${theirs} Save again to put your edit over theirs.` });
    });
    forget(form);
    await checkAgain(`Example ${number} saved`);
  }),
);

on("click", "[data-keep-only], [data-drop]", (button) =>
  attempt(button, async () => {
    const { finding, dataset, version } = button.closest("[data-finding]").dataset;
    const { example, number } = button.closest("[data-example]").dataset;
    const keeps = "keepOnly" in button.dataset;
    const numbers = JSON.parse(finding).filter((each) => (each === Number(number)) !== keeps);
    const question = keeps ? `Keep example ${number}, and delete ${numbers.length > 1 ? `the other ${numbers.length}` : "the other"}?` : `Delete example ${number}?`;
    const warning = "Earlier versions keep the text. Any attached file is destroyed for good, unless a release holds a copy.";
    if (!(await confirmed(question, warning, `Delete ${counted(numbers.length, "example")}`))) return;
    // Someone else may have kept another of them, and then none would be left.
    if (keeps) await request("GET", `/examples/${example}`);
    await request("POST", `${dataset}/examples/delete`, { body: JSON.stringify({ version: Number(version), sequenceNumbers: numbers }) });
    await checkAgain(`${counted(numbers.length, "example")} deleted`);
  }),
);
