// The API's messages name its parameters, ids and settings. On a page, they name the controls.
const BY_CODE = {
  VERSION_CONFLICT: "Someone else changed this a moment ago, so nothing was saved. Reload to see their change, and try again.",
};

const ID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
const FIELDS = { numExamples: "number of examples", keyEnv: "key variable", judgeAgent: "judge", artifactBytesLimit: "quota", expiresAt: "expiry", url: "URL" };

/** A field's name, such as `followUps.0.prompt`, as "follow ups 1 prompt". */
const inWords = (path) =>
  path.split(".").map((step) => FIELDS[step] ?? (/^\d+$/.test(step) ? Number(step) + 1 : step.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`))).join(" ");

const REQUESTS = [
  [/^The request is invalid\. /, ""],
  [/^give at least one of targetAgent, focus, sources and like/, "Choose a target agent, write a focus, or add a document"],
  [/(?<=^|; )([a-z][\w.]*): (?=must |is |has )/g, (_, path) => `${inWords(path)} `],
  [/ ?Pass force=true to delete it with them\./, ""],
  [/ (?:An|GET \/agents lists them, and an) admin can add one with `evalstore agents add.*/, " An admin can add one under Agents."],
  [/ GET \/projects lists those that this token may see\./, ""],
  [/without a targetAgent/, "with no target agent"],
  [/\b(numExamples|keyEnv|artifactBytesLimit|expiresAt|judgeAgent)\b/g, inWords],
  [/\btargetAgent\b/g, "the target agent"],
  [/\bllm_judge\b/g, "LLM judge"],
];

const IDS = [
  [new RegExp(`There is no ([\\w ]+) with the id ${ID}\\.`, "g"), "This $1 does not exist. It may have been deleted."],
  [new RegExp(`no ([\\w ]+) with the id ${ID}`, "gi"), (said, thing) => `${said.slice(0, 2)} such ${thing}`],
  [new RegExp(`^${ID} is not a draft of this generation.*`), "One of these drafts is no longer there. Reload the page: your edits are kept."],
  [/^.* is not an id\. Ids are UUIDs.*/, "This address is incomplete, or was not copied whole."],
  [new RegExp(`(?: of example| \\(example) ${ID}\\)?`, "g"), ""],
  [new RegExp(`(?<=\\b(?:[Ee]xample|run|generation|dataset)) ${ID}`, "g"), ""],
];

// Only limits. A setting that connects something is left, since it is what an admin has to type.
const LIMIT = "EVAL_\\w*(?:MAX|MEMORY|TIMEOUT|BATCH|ALLOWED)\\w*";
const LIMITS = [
  [new RegExp(`raise ${LIMIT}(?: (?:and|or lower) ${LIMIT})?`, "g"), "ask an admin to raise the limit"],
  [new RegExp(`and ${LIMIT} is`, "g"), "and the limit is"],
  [new RegExp(`than ${LIMIT}, `, "g"), "than this server's limit of "],
  [/(?<=allows\. )Raise it/, "Ask an admin to raise the limit"],
  [new RegExp(`reached ${LIMIT}`, "g"), "reached this server's limit"],
  [new RegExp(LIMIT, "g"), "this server"],
];

const IMPORTS = [
  [/Pass mode=/, "Choose mode="],
  [/mode=update/, "“Update these examples”"],
  [/mode=replace/, "“Replace the dataset”"],
  [/(pass )?force=true/gi, "tick “Import anyway”"],
  [/use header=false and column numbers \(promptField=1\)/, "say so under “How to read the file”"],
  [/pass an empty keyField|leave keyField empty/g, "set “Key column” to None"],
  [/leave expectedField empty|leave it empty(?= if there are none)/g, "set it to None"],
  [/(?:try|set) charset=([\w-]+)/g, "set “Encoding” to $1"],
  [/\bcharset=/g, ""],
  [/Pass escape=true to remove.*/, "Choose what to do under “Apostrophes before formulas”."],
  [/Choose with sheet/, "Name one under “Sheet”"],
  [/(?<=\. )Pass layout=([\w-]+)/g, "Set “Layout” to $1"],
  [/pass layout=([\w-]+)/g, "set “Layout” to $1"],
  [/pass expectedField=(\S+?)(?=\.?$|\.? )/g, "choose “A nested field” for the expected response, and enter $1"],
  [/(?:with|pass) choiceAnswer(?:=\w+(?:, choiceAnswer=\w+ or choiceAnswer=\w+)?)?/g, (said) => (said.startsWith("with") ? "under “Right choice”" : "say so under “Right choice”")],
  [/\bchoiceAnswer\b/g, "“Right choice”"],
  [/pass map=\{"choices": ""\}/, "set “Choices column” to None"],
  [/, or several with map/, ""],
  [/(?:with|in) map(?:, such as \{.*\})?(?=\.|$)/g, "among the columns above"],
  [/\b(\w+) in map is/g, (_, field) => `the column for the ${inWords(field)} is`],
  [/ The columns are ['"].*$/s, ""],
  [/(?<=^The )(?:choices|tools|followUps|expectedToolCalls|referenceContext|assertions|acceptedResponses|sequenceNumber)(?= is| must)/, (field) => `value for “${inWords(field)}”`],
  [/\bpromptField\b/g, "“Prompt column”"],
  [/\bexpectedField\b/g, "“Expected response column”"],
  [/\bkeyField\b/g, "“Key column”"],
  [/(?<!schema\.)\bexpectedResponse\b/g, "expected response"],
];

export function inOurWords({ code, message }) {
  const text = BY_CODE[code] ?? [...REQUESTS, ...IDS, ...LIMITS, ...IMPORTS].reduce((said, [phrase, ours]) => said.replace(phrase, ours), message);
  // A whole refusal is a sentence already, which may start with a file's name.
  return code && text === message ? text : text.charAt(0).toUpperCase() + text.slice(1);
}

// Around a message that the server has put in a page. The API's own words stay in its tooltip, for an admin.
customElements.define(
  "our-words",
  class extends HTMLElement {
    connectedCallback() {
      const message = this.title || this.textContent;
      this.textContent = inOurWords({ message });
      if (this.textContent !== message) this.title = message;
    }
  },
);
