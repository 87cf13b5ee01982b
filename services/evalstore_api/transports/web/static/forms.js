// Forms and buttons that make one call, named by data-api="METHOD /path", and then load data-then or reload.
import { request } from "./api.js";
import { on } from "./dom.js";
import { attempt, confirmed, leave, submitting } from "./feedback.js";
import { allFields, changedFields, documentFields, objectOf } from "./fields.js";
import { inOurWords } from "./wording.js";

const fill = (template, valueOf) => template?.replace(/{(\w+)}/g, (_, name) => encodeURIComponent(valueOf(name)));

on("submit", "form[data-api]", (form) =>
  submitting(form, async () => {
    const [method, route] = form.dataset.api.split(" ");
    const fields = method === "PATCH" ? changedFields(form) : allFields(form).filter(([, json]) => json !== "null");
    const path = fill(route, (name) => form.elements.namedItem(name).value);
    const { data } = await request(method, path, { body: objectOf([...fields, ...(await documentFields(form))]) });
    leave(form.dataset.done, fill(form.dataset.then, (name) => data[name]));
  }),
);

on("click", "button[data-api]", (button) =>
  attempt(button, async () => {
    const { api, ask, warning, verb, done, then } = button.dataset;
    if (ask && !(await confirmed(ask, warning, verb))) return;
    const [method, path] = api.split(" ");
    try {
      await request(method, path);
    } catch (refusal) {
      if (refusal.code !== "CONFLICT" || !refusal.message.includes("force=true")) throw refusal;
      if (!(await confirmed("Delete these too?", inOurWords(refusal), "Delete everything"))) return;
      await request(method, path, { query: { force: true } });
    }
    leave(done, then);
  }),
);

on("input", "[data-taken]", (input) => {
  input.setCustomValidity(JSON.parse(input.dataset.taken).includes(input.value) ? "This name is taken." : "");
});
