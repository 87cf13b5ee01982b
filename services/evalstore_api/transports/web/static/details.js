// A dataset's details have no version, so a save says what each changed one was when the page was read.
import { Refusal, request } from "./api.js";
import { $, on } from "./dom.js";
import { leave, submitting } from "./feedback.js";
import { changedFields, objectOf } from "./fields.js";
import { fetchPage } from "./view.js";

on("submit", "form[data-details]", (form) =>
  submitting(form, async () => {
    const changes = changedFields(form);
    const asRead = JSON.parse(form.dataset.details);
    const body = objectOf([...changes, ["ifUnchanged", objectOf(changes.map(([name]) => [name, asRead[name]]))]]);
    const { data } = await request("PATCH", form.dataset.dataset, { body }).catch(async (refusal) => {
      throw refusal.code === "VERSION_CONFLICT" ? await conflictIn(form, changes, asRead) : refusal;
    });
    if (data.schemaReport?.count) leave("Saved. Some examples break the schema.", `${form.dataset.dataset}/schema`);
    else leave("Saved");
  }),
);

/** Says what the other person saved. Once that has been shown, the next save replaces it. */
async function conflictIn(form, changes, asRead) {
  const theirs = $("form[data-details]", (await fetchPage(form.dataset.dataset)).page);
  const now = JSON.parse(theirs.dataset.details);
  form.dataset.details = theirs.dataset.details;
  const told = changes.filter(([name]) => now[name] !== asRead[name]).map(([name]) => {
    const { value } = theirs.elements.namedItem(name);
    return `Someone ${value ? "changed" : "removed"} the ${name.replace("Type", " type")}${value && ` to “${value}”`} while you were editing.`;
  });
  return new Refusal({ message: `${told.join(" ")} Nothing was saved. Save again to replace theirs with yours.` });
}
