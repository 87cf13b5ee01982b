// Giving verdicts on trials, confirming logged replies, and the one-step corrections that either leads to.
import { request } from "./api.js";
import { $, $$, on } from "./dom.js";
import { attempt, confirmed, toast } from "./feedback.js";
import { isChanged } from "./fields.js";
import { forgetUnsaved } from "./unsaved.js";
import { fetchPage, refresh, refreshAfter, swap } from "./view.js";

// Keys come faster than replies. Steps are taken in order, so that leaving a trial never overtakes its verdict.
let steps = Promise.resolve(true);

/** Does `work` once the earlier steps are done, and gives whether it succeeded. */
function inTurn(work) {
  steps = steps.catch(() => false).then(async (before) => {
    let isDone = false;
    await attempt({}, async () => (isDone = (await work(before)) !== false), $("#step .problem"));
    return isDone;
  });
  const mine = steps;
  return mine.finally(() => steps === mine && (steps = Promise.resolve(true)));
}

async function saveVerdict(form, value) {
  const note = $("textarea", form);
  const reason = note.value;
  await request("PUT", form.dataset.path, { body: JSON.stringify({ value: Number(value), reason }) });
  note.defaultValue = reason;
  if (!isChanged(note)) forgetUnsaved(form);
}

function giveVerdict(form, value, done) {
  const { path, here } = form.dataset;
  inTurn(async () => {
    // It was given for the trial that was on show, which an earlier step may since have left.
    if ($("#verdict")?.dataset.path !== path) return toast("That verdict came before its trial was shown, so it was not saved.", "warn");
    await saveVerdict($("#verdict"), value);
    await refreshAfter(done, here);
    if (document.activeElement.id !== "note" || !isChanged(document.activeElement)) $("#onward").focus({ preventScroll: true });
  });
}

on("click", "[data-verdict]", (button) => giveVerdict(button.form, button.value, "Verdict saved"));

on("submit", "#verdict", (form) => {
  if (form.dataset.value) giveVerdict(form, form.dataset.value, "Note saved");
  else $("[data-verdict]", form).focus();
});

on("click", "[data-withdraw]", ({ form }) =>
  inTurn(async () => {
    await request("DELETE", form.dataset.path);
    await refreshAfter("Verdict withdrawn");
  }),
);

// A key that is held down would give verdicts on trials that nobody has read.
addEventListener("keydown", (event) => event.repeat && $("#step") && !event.target.matches("textarea") && event.stopPropagation(), { capture: true });

on("keydown", "#step textarea", (text, event) => {
  if (event.key === "Escape" && !event.isComposing) $("#step-title").focus({ preventScroll: true });
});

on("click", "a[data-review-step]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  inTurn(async (hasSucceeded) => {
    if (!hasSucceeded) return false;
    const form = $("#verdict[data-value]");
    if (form && isChanged($("textarea", form))) await saveVerdict(form, form.dataset.value);
    if (link.pathname !== location.pathname) return location.assign(link.href);
    await refresh(link.href, "pushState");
    startStep();
  });
});

on("submit", "#reply", (form) =>
  inTurn(async () => {
    if (!form.isConnected) return;
    const { expectedResponse: text, toolCalls } = form.elements;
    if (isChanged(text) && !text.value.trim()) {
      text.focus();
      return toast("Write the right answer, or skip this example.", "warn");
    }
    // An untouched reply is taken from the log, since a textarea changes line ends.
    const fields = { expectedResponse: isChanged(text) ? text.value : null, toolCalls: toolCalls?.checked, ifVersion: Number(form.dataset.version) };
    const { data } = await request("POST", form.dataset.path, { body: JSON.stringify(fields) });
    forgetUnsaved(form);
    await refreshAfter(`Example ${data.sequenceNumber} has its reference`);
    startStep();
  }),
);

function startStep() {
  $("#step-title")?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

on("click", "[data-correct]", (button) =>
  attempt(button, async () => {
    const { correct, body, query, ask, warning, verb, done } = button.dataset;
    if (ask && !(await confirmed(ask, warning, verb))) return;
    await request(...correct.split(" "), { body, query: JSON.parse(query ?? "{}") });
    const part = button.closest("[data-source]");
    if (part) return reload(part, button, done);
    await refreshAfter(done, $("#verdict")?.dataset.here);
    ($("#onward") ?? $("#step-title"))?.focus({ preventScroll: true });
  }),
);

/** In a list, the focus goes to the finding that takes the place of the one that was dealt with. */
async function reload(part, button, done) {
  const place = $$("[data-row]", part).indexOf($("[data-row]", button.closest(".finding") ?? button));
  toast(done);
  const fresh = await fetchPage(part.dataset.source).then(({ page }) => page.getElementById(part.id), () => null);
  if (!fresh) return toast(`${done}. The page could not be updated to show it. Reload it when you can.`, "warn");
  swap(part, fresh);
  const rows = $$("[data-row]", fresh);
  (rows[place] ?? rows.at(-1) ?? $("a", fresh))?.focus({ preventScroll: true });
}
