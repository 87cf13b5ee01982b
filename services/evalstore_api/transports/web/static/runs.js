// The pages of runs: narrowing a list without losing one's place, and ticking runs to compare.
import { $, $$, counted, on } from "./dom.js";
import { attempt } from "./feedback.js";
import { keep, kept } from "./unsaved.js";
import { onSettle, refresh } from "./view.js";

on("click", '[data-in-place] a[href^="?"]:not([data-panel])', (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { id } = link.closest("[data-region]");
  const linksOfRegion = () => $$("a", document.getElementById(id));
  const place = linksOfRegion().indexOf(link);
  const turnsPage = link.closest("nav.pager");
  // What these links change would otherwise lie below the edge of the window.
  const isAboveTrials = link.closest("#scores, #tools, #groups td");
  attempt({}, async () => {
    await refresh(link.href, "pushState");
    if (turnsPage) $("[data-row]", document.getElementById(id))?.focus();
    else if (isAboveTrials) $("#outcomes").scrollIntoView();
    if (document.activeElement === document.body) linksOfRegion()[place]?.focus({ preventScroll: true });
  });
});

// Each ticked run's id, to its dataset's. They outlive a change of page or filter.
const TICKS = "runs to compare";
const ticked = () => kept(TICKS) ?? {};

function showTicks() {
  const bar = $("#to-compare");
  if (!bar) return;
  const ticks = ticked();
  // Ids sort by time, so the oldest run is the baseline.
  const ids = Object.keys(ticks).sort();
  for (const box of $$("[data-compare]")) {
    box.checked = box.dataset.compare in ticks;
    const fits = !ids.length || (ids.length < Number(bar.dataset.most) && box.dataset.dataset === ticks[ids[0]]);
    box.disabled = !box.checked && !fits;
  }
  const [baseline, run, ...also] = ids;
  bar.hidden = !ids.length;
  $("span", bar).textContent = run ? counted(ids.length, "run") : "Tick another run of the same dataset";
  $("a", bar).hidden = !run;
  $("a", bar).href = `/runs/${run}/compare?${new URLSearchParams([["baseline", baseline], ...also.map((id) => ["also", id])])}`;
}

on("change", "[data-compare]", ({ checked, dataset }) => {
  keep(TICKS, { ...ticked(), [dataset.compare]: checked ? dataset.dataset : undefined });
  showTicks();
});

on("click", "#to-compare :is(a, button)", (control) => {
  keep(TICKS, null);
  if (control.matches("button")) showTicks();
});

onSettle(showTicks);
