// Pages are rendered by the server. Each module listens on the document, so it also serves parts that arrive later.
import { $, on } from "./dom.js";
import { toast } from "./feedback.js";

on("click", "[data-switch-theme]", () => {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  document.cookie = `evalstore_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

on("click", "[data-open]", (button) => {
  const target = document.getElementById(button.dataset.open);
  // A form that edits something starts from what is stored, and not from what was typed and then cancelled.
  $("form[data-edits], form[data-details], form[data-api^=PATCH]", target)?.reset();
  if (target.showModal) return target.showModal();
  target.hidden = false;
  $("input, select", target).focus();
});

on("click", "[data-close]", (button) => {
  const container = button.closest("dialog, section");
  if (container.close) container.close();
  else container.hidden = true;
});

// While capturing, so that the menu has handed back the focus before its item opens a dialog.
on("click", "div.menu > :is(a, button)", (item) => item.parentElement.hidePopover(), { capture: true });

on("click", "[data-copy]", async (button) => {
  if (!navigator.clipboard) return prompt("Copy this:", button.dataset.copy);
  await navigator.clipboard.writeText(button.dataset.copy);
  toast("Copied");
});

// Every module has run by then.
addEventListener("DOMContentLoaded", () => {
  if (!$("[data-at-once]")) return;
  $("[data-at-once]").click();
  history.replaceState(null, "", location.pathname);
});
