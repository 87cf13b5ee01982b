// The choice of columns, and suggestions for a filter's values.
import { request } from "./api.js";
import { $, counted, on } from "./dom.js";
import { attempt } from "./feedback.js";
import { refresh } from "./view.js";

const COOKIE = "evalstore_columns";
const MOST_COOKIE_BYTES = 3000;
const MOST_SUGGESTIONS = 50;

/** One cookie has the columns of the datasets where they were last chosen, so that the server draws them at once. */
function rememberColumns(datasetId, columns) {
  const chosen = new URLSearchParams(document.cookie.match(`(?:^|; )${COOKIE}=([^;]*)`)?.[1]);
  chosen.delete(datasetId);
  for (const column of columns) chosen.append(datasetId, column);
  while (String(chosen).length > MOST_COOKIE_BYTES) chosen.delete(chosen.keys().next().value);
  document.cookie = `${COOKIE}=${chosen}; path=/datasets; max-age=31536000; samesite=lax`;
}

on("submit", "#columns-menu", (form, { submitter }) => {
  const values = new FormData(form);
  const paths = values.get("path").trim() ? [`metadata.${values.get("path").trim()}`] : [];
  const columns = submitter?.name === "usual" ? [] : [...new Set([...values.getAll("column"), ...paths])];
  rememberColumns(form.dataset.id, columns);
  const url = new URL(location);
  url.searchParams.delete("column");
  for (const column of columns) url.searchParams.append("column", column);
  form.hidePopover();
  attempt(form, () => refresh(url, "pushState"));
});

on("focusin", "[data-suggests]", async (input) => {
  const field = input.form.elements.field.value;
  const about = input.name === "value" ? { field } : { by: input.name };
  const asked = JSON.stringify(about);
  if (input.dataset.suggests === asked || about.field === "") return;
  input.dataset.suggests = asked;
  const query = { ...about, version: input.form.dataset.version, sort: "-count", pageSize: MOST_SUGGESTIONS };
  // Without suggestions the filter still works, so a failure is not worth a message.
  const { data: groups } = await request("GET", `${input.form.dataset.dataset}/groups`, { query }).catch(() => ({ data: [] }));
  if (input.dataset.suggests !== asked) return;
  const named = groups.filter(({ value }) => typeof value !== "object");
  $(`#${input.getAttribute("list")}`).replaceChildren(...named.map(({ name, count }) => new Option(counted(count, "example"), name)));
});
