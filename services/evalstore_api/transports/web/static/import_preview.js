// What a dry run of an import found.
import { counted, element } from "./dom.js";
import { inOurWords } from "./wording.js";

const COUNTS = [
  ["created", "to add", "good"],
  ["updated", "to update", "warn"],
  ["deleted", "to delete", "bad"],
  ["moved", "to move", ""],
  ["unchanged", "unchanged", ""],
  ["skipped", "blank, skipped", ""],
];
const MOST_LINES = 5;
const CHANGES = { added: ["New", "good"], changed: ["Updated", "warn"], removed: ["Deleted", "bad"] };
// These take one line each unless they change, which leaves room for several examples.
const BRIEF = /^(Metadata: .*|Key|Tags|Split|Sandbox)$/s;

export const waiting = (file) => element("p", "loading", `Reading ${file.name}…`);

export const changesNothing = ({ created, updated, deleted, moved }) => !(created || updated || deleted || moved);

export function countsOf(result) {
  const counts = { ...result, unchanged: result.unchanged - result.moved };
  return COUNTS.filter(([name]) => counts[name]).map(([name, text, tone]) => element("span", `badge ${tone}`, `${counts[name].toLocaleString("en")} ${text}`));
}

/** Whether the examples come with the replies of a log, which a person is still to confirm. */
export const hasLoggedReplies = ({ preview }) => preview.some(({ expectedResponse, metadata }) => !expectedResponse && "logged_response" in metadata);

export function previewOf(result) {
  const warnings = result.warnings.map((message) => element("p", "notice warn", inOurWords({ message })));
  if (changesNothing(result)) return [...warnings, element("p", "notice", "The dataset has all of this already, so there is nothing to import.")];
  const leaking = result.sides.filter((each) => each.leak).map((each) => String(each.sequenceNumber));
  const which = leaking.length > 1 ? `examples ${new Intl.ListFormat("en-GB").format(leaking)}` : `example ${leaking}`;
  if (leaking.length) warnings.push(element("p", "notice bad", `The agent would be given the answer in ${which}. Look over the columns that it gets.`));
  const metadata = [result.mapping.metadata ?? []].flat();
  const total = result.created + result.updated + result.deleted;
  const facts = [
    result.sides.length < total && `Showing ${result.sides.length} of ${counted(total, "example")}`,
    result.layout !== "plain" && `Layout: ${result.layout}`,
    metadata.length && `Kept as metadata: ${metadata.join(", ")}`,
  ];
  const table = result.sides.length ? [tableOf(result.sides)] : [];
  return [...warnings, ...table, element("p", "muted one-line", facts.filter(Boolean).join(" · ")), ...searchNote(result)];
}

/** Without it, a preview that shows no leak would seem to say that the file has none. */
function searchNote({ changes, created, updated }) {
  const searched = changes.filter(({ change }) => change === "added" || change === "changed").length;
  if (searched === created + updated) return [];
  const scope = `the first ${searched} of ${counted(created + updated, "new or updated example")}`;
  return [element("p", "muted", `Only ${scope} were searched for leaked answers. After the import, the Check tab searches them all.`)];
}

function tableOf(sides) {
  const titles = [["Example", "w-s"], ["The agent gets", ""], ["Withheld from it", ""]];
  const head = element("tr", "", ...titles.map(([title, width]) => element("th", width, title)));
  const table = element("table", "grid sides", element("thead", "", head), element("tbody", "", ...sides.map(rowOf)));
  return Object.assign(element("div", "preview", table), { tabIndex: 0, role: "group", ariaLabel: "Preview" });
}

function rowOf({ change, sequenceNumber, given, withheld, leak }) {
  const [text, tone] = CHANGES[change];
  const cell = (title, parts, ...notes) => {
    const items = parts.map((part) => {
      const isBrief = BRIEF.test(part.label) && (change !== "changed" || part.before === part.after);
      const value = Object.assign(element("dd", isBrief ? "one-line" : "text", ...textOf(part, change)), { dir: "auto" });
      if (isBrief) value.title = value.textContent;
      return element("div", isBrief ? "brief" : "", element("dt", "", part.label), value);
    });
    return element("td", "full", element("p", "side-title", title), items.length ? element("dl", "", ...items) : element("span", "muted", "Nothing"), ...notes);
  };
  const warning = leak ? [element("p", "notice bad", leak)] : [];
  const place = element("td", "", element("span", "count", `${sequenceNumber} `), element("span", `badge ${tone}`, text));
  return element("tr", "", place, cell("The agent gets", given, ...warning), cell("Withheld from it", withheld));
}

/** An edit is marked from its first differing word to its last. */
function textOf({ before, after }, change) {
  if (change !== "changed" || before === after) return [after ?? before];
  const [old, fresh] = [before, after].map((text) => text?.match(/\s+|\S+/g) ?? []);
  let [start, end] = ["", ""];
  while (old.length && old[0] === fresh[0]) start += (old.shift(), fresh.shift());
  while (old.length && old.at(-1) === fresh.at(-1)) end = (old.pop(), fresh.pop()) + end;
  return [start, ...[["del", old], ["ins", fresh]].filter(([, words]) => words.length).map(([tag, words]) => element(tag, "", words.join(""))), end];
}

export function problemsOf(refusal) {
  const listed = refusal.details.filter(({ field }) => field !== "mode");
  const lines = [...Map.groupBy(listed, ({ message }) => message)].map(([message, alike]) => {
    const numbers = alike.filter(({ line }) => line).map(({ line }) => line);
    const place = `Line${numbers.length > 1 ? "s" : ""} ${numbers.slice(0, MOST_LINES).join(", ")}${numbers.length > MOST_LINES ? " and more" : ""}: `;
    return element("li", "", numbers.length ? element("strong", "", place) : "", inOurWords({ message }));
  });
  if (!lines.length) return [inOurWords(refusal)];
  const summary = refusal.message.startsWith("The file cannot be imported.") ? "The file cannot be imported like this. Nothing was saved." : inOurWords(refusal);
  return [element("strong", "", summary), Object.assign(element("ul", "", ...lines), { tabIndex: 0 })];
}
