import { signInAgain } from "./session.js";

export class Refusal extends Error {
  constructor({ message, code, validationDetails, columns }) {
    super(message);
    this.code = code;
    this.details = validationDetails ?? [];
    this.columns = columns ?? [];
  }
}

// The last write that may or may not have happened. Sent again under its key, it happens once.
let unsettled = {};

/** `body` is JSON as text, or FormData. Gives the whole reply, or throws a Refusal. */
export async function request(method, path, { query = {}, body, signal } = {}) {
  // A token's form says itself where the token holds.
  const { project } = document.documentElement.dataset;
  if (project && path !== "/tokens") (query = new URLSearchParams(query)).set("project", project);
  const url = `${document.documentElement.dataset.apiRoot}${path}?${new URLSearchParams(query)}`;
  const headers = typeof body === "string" ? { "Content-Type": "application/json" } : {};
  if (method !== "GET") {
    const isRepeat = unsettled.url === url && unsettled.method === method && unsettled.body === body;
    if (!isRepeat) unsettled = { url, method, body, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    headers["Idempotency-Key"] = unsettled.key;
  }
  // A browser will not send a file that changed on disk after it was chosen, and fails as if the network had.
  for (const file of body instanceof FormData ? body.getAll("file") : []) {
    await file.slice(0, 1).arrayBuffer().catch(() => {
      throw new Refusal({ code: "FILE_CHANGED", message: `${file.name} has changed or moved since you chose it. Choose it again.` });
    });
  }
  const response = await reach(url, { method, headers, body, signal });
  if (response.status < 500) unsettled = {};
  if (response.status === 204) return {};
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  throw new Refusal(reply ?? { message: `The server answered with status ${response.status}. Try again.` });
}

/** As `fetch`. If the session has ended, the person signs in again and the request is repeated. */
export async function reach(url, options) {
  const response = await fetch(url, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Refusal({ code: "UNREACHABLE", message: "evalstore could not be reached. Check your connection and try again." });
  });
  if (response.status !== 401 && new URL(response.url).pathname !== "/sign-in") return response;
  if (await signInAgain()) return reach(url, options);
  throw new Refusal({ code: "SIGNED_OUT", message: "Your session has ended. Your work on this page is kept, so try again and sign in." });
}
