// What a person has typed or ticked outlives Back, a reload and a new sign-in, for as long as the tab is open.
// It is kept by id. A browser restores controls by their position, which may by then be another example's.
import { $$, on } from "./dom.js";
import { isChanged } from "./fields.js";
import { onSettle } from "./view.js";

const storageKey = (key) => JSON.stringify(["unsaved", document.documentElement.dataset.user, key]);

export const kept = (key) => JSON.parse(sessionStorage.getItem(storageKey(key)));

/** With null, forgets. */
export function keep(key, value) {
  sessionStorage.removeItem(storageKey(key));
  try {
    if (value !== null) sessionStorage.setItem(storageKey(key), JSON.stringify(value));
  } catch (error) {
    // Too much to keep. The browser still asks before a page with edits is left.
    if (error.name !== "QuotaExceededError") throw error;
  }
}

export const forgetUnsaved = (form) => keep(form.dataset.unsaved, null);

on("click", "[data-sign-out]", () => sessionStorage.clear());

/** The controls of a form's parts, each under its part's id and its place in that part. */
const controlsOf = (form) =>
  $$("[data-unsaved-part]", form).flatMap((part) =>
    $$("input, textarea, select", part).map((control, place) => [`${part.dataset.unsavedPart} ${place} ${control.name}`, control]),
  );
const propertyOf = (control) => (control.type === "checkbox" ? "checked" : "value");

function remember(form) {
  const changed = controlsOf(form).filter(([, control]) => isChanged(control));
  keep(form.dataset.unsaved, changed.length ? Object.fromEntries(changed.map(([id, control]) => [id, control[propertyOf(control)]])) : null);
}

for (const type of ["input", "change"]) {
  // On the window, so that it follows the handlers that set other controls.
  addEventListener(type, ({ target }) => target.form?.dataset.unsaved && remember(target.form));
}

const restored = new WeakSet();

onSettle(() => {
  for (const form of $$("form[data-unsaved]").filter((each) => !restored.has(each))) {
    restored.add(form);
    const values = kept(form.dataset.unsaved) ?? {};
    const controls = controlsOf(form).filter(([id]) => id in values);
    for (const [id, control] of controls) control[propertyOf(control)] = values[id];
    for (const [, control] of controls) control.dispatchEvent(new Event("change", { bubbles: true }));
  }
});
