// A session may end in the middle of an edit. The person signs in again without leaving the page.
import { $, on } from "./dom.js";

let signingIn;

/** Resolves to whether the person signed in. Requests that are refused together share one dialog. */
export function signInAgain() {
  const dialog = $("#session");
  return (signingIn ??= new Promise((resolve) => {
    dialog.returnValue = "";
    dialog.onclose = () => {
      signingIn = null;
      $("form", dialog).reset();
      resolve(dialog.returnValue === "signed in");
    };
    $(".problem", dialog).replaceChildren();
    dialog.showModal();
  }));
}

on("submit", "#session form", async (form) => {
  // With no token, the person has signed in in another tab. If not, the request is refused and the dialog opens again.
  if (!form.elements.token.value) return $("#session").close("signed in");
  const options = { method: "POST", body: new URLSearchParams(new FormData(form)), redirect: "manual" };
  const response = await fetch("/sign-in", options).catch(() => null);
  if (response?.type === "opaqueredirect") return $("#session").close("signed in");
  const page = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
  $(".problem", form).textContent = $(".problem", page)?.textContent ?? "evalstore could not be reached. Try again.";
});
