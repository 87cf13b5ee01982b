// The address holds the view. Changing it fetches the server's page again, and swaps in the regions that differ.
import { Refusal, reach } from "./api.js";
import { $, $$, element, on } from "./dom.js";
import { attempt, toast } from "./feedback.js";
import { isChanged } from "./fields.js";
import { inOurWords } from "./wording.js";

const POLL_MILLISECONDS = 700;
const TYPING_MILLISECONDS = 200;
const served = new WeakMap($$("[data-region], [data-poll]").map((region) => [region, region.outerHTML]));
const settlers = [];
let refreshing;
let typing;
let isWatching = false;

/** The editor's own controls have no defaults to compare with, so it says itself when it is edited. */
export const hasEdits = (root = $("#panel")) =>
  Boolean(root) && (Boolean($("[data-edited]", root)) || $$(":is(input, textarea):not(#editor *)", root).some(isChanged));

export async function fetchPage(url, signal) {
  const response = await reach(url, { signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Refusal({ code: response.status === 404 ? "NOT_FOUND" : undefined, message: $("#failure", page)?.textContent ?? "This could not be loaded." });
  return { page, url: response.url };
}

export function swap(old, fresh) {
  if (served.get(old) === fresh.outerHTML) return;
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  const scrolled = old.id === "panel" && $("h2", old)?.textContent === $("h2", fresh)?.textContent && $(".body", old)?.scrollTop;
  served.set(fresh, fresh.outerHTML);
  old.replaceWith(fresh);
  if (scrolled) $(".body", fresh).scrollTop = scrolled;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  settle();
}

/** An editor with unsaved text is left as it is, but for its files and history. */
export async function refresh(target = location.href, remember = "replaceState") {
  refreshing?.abort();
  const { signal } = (refreshing = new AbortController());
  const opened = new URLSearchParams(location.search).get("example");
  $("main").classList.add("refreshing");
  try {
    const { page, url } = await fetchPage(target, signal);
    // The user may have opened or closed a row meanwhile, and that stands.
    const address = new URL(url);
    const isOpen = new URLSearchParams(location.search).get("example");
    if (isOpen !== opened) address.searchParams[isOpen ? "set" : "delete"]("example", isOpen ?? undefined);
    history[remember](null, "", address);
    for (const old of $$("[data-region]")) {
      const fresh = page.getElementById(old.id);
      const stays = old.id === "panel" ? hasEdits() || isOpen !== opened : old.closest("#panel") && isOpen !== opened;
      if (fresh && old.isConnected && !stays) swap(old, fresh);
    }
  } catch (error) {
    if (error.name !== "AbortError") throw error;
  } finally {
    if (!signal.aborted) $("main").classList.remove("refreshing");
  }
}

/** Shows a write that has succeeded, and says `done`. If the page cannot be fetched, that is no failure of the write. */
export async function refreshAfter(done, target) {
  try {
    await refresh(target);
    toast(done);
  } catch (refusal) {
    if (!(refusal instanceof Refusal)) throw refusal;
    toast(`${done.replace(/\.$/, "")}. The page could not be updated to show it. Reload it when you can.`, "warn");
  }
}

/** Calls `work` once the page has loaded, and whenever a part of it has been replaced. */
export const onSettle = (work) => settlers.push(work);

export function settle() {
  for (const work of settlers) work();
  for (const place of $$("[data-load]")) if (!place.closest("details:not([open])")) load(place);
}

async function load(place) {
  const url = place.dataset.load;
  delete place.dataset.load;
  try {
    place.replaceChildren(...(await fetchPage(url)).page.body.childNodes);
    settle();
  } catch (refusal) {
    if (!(refusal instanceof Refusal)) throw refusal;
    const retry = element("button", "", "Try again");
    retry.onclick = () => ((place.dataset.load = url), load(place));
    place.replaceChildren(element("p", "notice bad", element("span", "", inOurWords(refusal)), retry));
  }
}

function viewOf(form) {
  const query = new URLSearchParams(location.search);
  query.delete("pageNumber");
  for (const { name, value, dataset } of $$("[name]", form)) {
    if (value) query["adds" in dataset && !query.has(name, value) ? "append" : "set"](name, value);
    else if (!("adds" in dataset)) query.delete(name);
  }
  if (!query.has("field")) query.delete("value");
  return `${location.pathname}?${query}`;
}

on("submit", "form[data-view]", (form) => {
  if (!form.closest("[data-region]") && !("live" in form.dataset)) return location.assign(viewOf(form));
  form.closest("[popover]")?.hidePopover();
  attempt(form, () => refresh(viewOf(form), "live" in form.dataset ? "replaceState" : "pushState"));
});

on("input", "form[data-live]", (form) => {
  clearTimeout(typing);
  typing = setTimeout(() => attempt({}, () => refresh(viewOf(form))), TYPING_MILLISECONDS);
});

on("toggle", "details", settle, { capture: true });
addEventListener("popstate", () => location.hash || location.reload());

async function watch() {
  const job = $("[data-poll]");
  try {
    if (job && !document.hidden) {
      const fresh = (await fetchPage(job.dataset.poll)).page.getElementById(job.id);
      swap(job, fresh);
      if (!fresh.dataset.poll) await refresh();
    } else if ($("[data-watch]") && !document.hidden) await refresh();
  } catch (refusal) {
    // The server's own page says what became of a job that is gone.
    if (refusal.code === "NOT_FOUND" && !job) return location.reload();
    toast(inOurWords(refusal), "bad");
    if (refusal.code === "SIGNED_OUT") return;
  } finally {
    isWatching = false;
  }
  watchAfter(POLL_MILLISECONDS);
}

function watchAfter(milliseconds) {
  if (isWatching || !$("[data-poll], [data-watch]")) return;
  isWatching = true;
  setTimeout(watch, milliseconds);
}

// Another filter or page may bring a job that is still going into view.
onSettle(() => watchAfter(POLL_MILLISECONDS / 2));

// Every module has run by then.
addEventListener("DOMContentLoaded", settle);
