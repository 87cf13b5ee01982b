import { Refusal, request } from "./api.js";
import { $, $$, on } from "./dom.js";
import { attempt, confirmed } from "./feedback.js";
import { refresh, refreshAfter } from "./view.js";
import { inOurWords } from "./wording.js";

const loss = (filename) => `The bytes of “${filename}” are destroyed, unless a release holds them. This cannot be undone.`;

/** The file of each slot of a new example, until the example is saved. */
const waiting = new WeakMap();
const waitingSlots = () => $$("[data-waits][data-edited]");

on("click", "[data-attach]", (button) => {
  const picker = $("#file-picker");
  picker.value = "";
  picker.onchange = () => attach(button.closest("[data-slot]"), picker.files[0]);
  picker.click();
});

on("click", "[data-remove]", (button) => {
  const slot = button.closest("[data-slot]");
  if (slot.dataset.waits) return hold(slot, null), $("[data-attach]", slot).focus();
  attempt(slot, async () => {
    if (await confirmed("Remove this file?", loss(slot.dataset.file), "Remove file")) await change(slot, "DELETE", "Removed");
  });
});

export function attach(slot, file) {
  return attempt(slot, async () => {
    const most = Number($("#file-picker").dataset.maxBytes);
    if (file.size > most) throw new Refusal({ message: `“${file.name}” is over the limit of ${most.toLocaleString("en")} bytes.` });
    if (slot.dataset.waits) return hold(slot, file);
    if (slot.dataset.file && !(await confirmed(`Replace it with “${file.name}”?`, loss(slot.dataset.file), "Replace file"))) return;
    await change(slot, "POST", "Attached", formWith(file)).catch((refusal) => {
      throw new Refusal({ message: notAttached(file, refusal) });
    });
  });
}

function notAttached(file, refusal) {
  if (!(refusal instanceof Refusal)) throw refusal;
  const isOutage = refusal.code === "ARTIFACT_SERVICE_UNAVAILABLE";
  const reason = isOutage ? "File storage is unavailable. Text can still be saved. Try the file again later." : inOurWords(refusal);
  // With no answer, the file may have arrived.
  return `“${file.name}” ${refusal.code && refusal.code !== "UNREACHABLE" ? "was not attached" : "may not have been attached"}. ${reason}`;
}

function formWith(file) {
  const body = new FormData();
  body.set("file", file);
  return body;
}

async function change(slot, method, done, body) {
  const { slot: path, version } = slot.dataset;
  const { data } = await request(method, path, { query: { ifVersion: version }, body }).catch(async (refusal) => {
    if (refusal.code !== "VERSION_CONFLICT") throw refusal;
    await refresh();
    throw new Refusal({ code: "CHANGED", message: "Someone changed this example a moment ago. The page now shows their change. Try again." });
  });
  await refreshAfter(data?.heldByReleases ? `${done}. The earlier file is kept by ${data.heldByReleases.join(", ")}.` : done);
}

function hold(slot, file) {
  waiting.set(slot, file);
  slot.toggleAttribute("data-edited", Boolean(file));
  $("[data-attach]", slot).hidden = Boolean(file);
  $("[data-remove]", slot).hidden = !file;
  $("[data-remove] span", slot).textContent = file?.name;
}

export const hasWaiting = () => waitingSlots().length > 0;
export const forgetWaiting = () => waitingSlots().forEach((slot) => hold(slot, null));

/** Attaches the waiting files to the example that has just been saved. Gives what went wrong, if anything did. */
export async function attachWaiting(exampleId) {
  const failures = [];
  for (const slot of waitingSlots()) {
    const file = waiting.get(slot);
    await request("POST", `/examples/${exampleId}/${slot.dataset.waits}`, { body: formWith(file) }).catch((refusal) => failures.push(notAttached(file, refusal)));
    hold(slot, null);
  }
  return failures.join(" ");
}
