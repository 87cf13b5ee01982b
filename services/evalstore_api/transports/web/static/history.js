// Restoring a version, deleting a release and erasing an example. Each is tried as a dry run, and asks about what that found.
import { request } from "./api.js";
import { counted, on } from "./dom.js";
import { attempt, confirmed, leave, toast } from "./feedback.js";

const MOST_NAMED = 10;
const listed = (names) => names.slice(0, MOST_NAMED).map((name) => `“${name}”`).join(", ") + (names.length > MOST_NAMED ? " and more" : "");
const named = (files) => `${counted(files.length, "file")} (${listed(files.map((file) => file.filename))})`;
const paragraphs = (...texts) => texts.filter(Boolean).join("\n\n");

/** Does the write only as it was shown. If it would by then do something else, the person is asked again. */
async function asConfirmed(plan, ask, write) {
  let planned = await plan();
  for (let note; await ask(planned, note); note = "Something changed while you were deciding, so nothing was done yet.") {
    const { confirmation } = planned;
    try {
      await write(confirmation);
      return true;
    } catch (refusal) {
      if (!["UNSAFE_RESTORE", "CONFLICT"].includes(refusal.code) || (planned = await plan()).confirmation === confirmation) throw refusal;
    }
  }
  return false;
}

on("click", "[data-restore]", (button) =>
  attempt(button, async () => {
    const { restore: version, dataset } = button.dataset;
    const restore = async (fields) => (await request("POST", `${dataset}/restore`, { body: JSON.stringify({ version, ...fields }) })).data;
    const name = /^\d+$/.test(version) ? `version ${version}` : `“${version}”`;
    const ask = (plan, note) => {
      const changes = ["added", "changed", "moved", "removed"].filter((kind) => plan[kind]).map((kind) => `${counted(plan[kind], "example")} ${kind}`);
      const missing = plan.missingFiles.length && `${named(plan.missingFiles)} destroyed since cannot come back.`;
      if (!changes.length) return toast(`Nothing to restore: the dataset has the examples of ${name} already. ${missing || ""}`, missing ? "warn" : "");
      const destroyed = plan.destroyedFiles.length && `${named(plan.destroyedFiles)} attached since will be destroyed. This cannot be undone.`;
      const effects = paragraphs(note, `This makes a new version, with ${new Intl.ListFormat("en-GB").format(changes)}.`, destroyed, missing);
      return confirmed(`Restore ${name}?`, effects, "Restore version");
    };
    if (await asConfirmed(() => restore({ dryRun: true }), ask, (confirm) => restore({ confirm }))) leave(`Restored ${name}`, `${dataset}/versions`);
  }),
);

on("click", "[data-delete-release]", (button) =>
  attempt(button, async () => {
    const remove = async (query) => (await request("DELETE", button.dataset.deleteRelease, { query })).data;
    const ask = ({ destroyedFiles: files }, note) => {
      const loss = files.length ? `${named(files)} that only this release holds will be destroyed. This cannot be undone.` : "No file is destroyed.";
      return confirmed(`Delete the release “${button.dataset.name}”?`, paragraphs(note, "Its version stays.", loss), "Delete release");
    };
    if (await asConfirmed(() => remove({ dryRun: true }), ask, (confirm) => remove({ confirm }))) leave("Release deleted");
  }),
);

function reachOf({ datasets, drafts, deadLetters }) {
  const places = datasets.map(({ name, releases, runs, files }) => {
    const parts = [
      "every version that held it",
      releases.length && `the release${releases.length > 1 ? "s" : ""} ${listed(releases)}`,
      runs.length && counted(runs.length, "run"),
      files && counted(files, "file"),
    ];
    return `In “${name}”: ${parts.filter(Boolean).join(", ")}`;
  });
  const others = [drafts.length && counted(drafts.length, "waiting draft"), deadLetters.length && counted(deadLetters.length, "failed queue command")];
  return [...places, ...others].filter(Boolean).map((place) => `• ${place}`).join("\n");
}

on("click", "[data-erase]", (button) =>
  attempt(button, async () => {
    const { erase: id, number } = button.dataset;
    const purge = async (query) => (await request("DELETE", `/examples/${id}`, { query: { purge: true, ...query } })).data;
    const [{ before, after }] = (await request("GET", `/examples/${id}/history`, { query: { pageSize: 1 } })).data;
    const { prompt, datasetId } = after ?? before;
    const warning = paragraphs(
      `“${prompt.length > 160 ? `${prompt.slice(0, 160)}…` : prompt}”`,
      `Its text and files are erased, with no way to restore them:\n${reachOf(await purge({ dryRun: true }))}`,
      "Your name and the time are recorded. Exports and backups are not reached.",
    );
    if (!(await confirmed(`Erase example ${number} from all history?`, warning, "Erase for good"))) return;
    await purge();
    leave(`Example ${number} was erased`, `/datasets/${datasetId}/erased`);
  }),
);
