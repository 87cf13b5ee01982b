// The API's messages name its parameters. On a page, they name the controls.
const BY_CODE = {
  UNAUTHORIZED: "Your session has ended. Sign in again in another tab, and your work here is kept.",
  VERSION_CONFLICT: "Someone else changed this a moment ago, so nothing was saved. Reload to see their change, and try again.",
};

const PHRASES = [
  [/^The request is invalid\. /, ""],
  [/^give at least one of targetAgent, focus, sources and like/, "Choose a target agent, write a focus, or add a document"],
  [/ ?Pass force=true to delete it with them\./, ""],
  [/Pass mode=update/, "Choose mode=update"],
  [/mode=update/, "“Update these examples”"],
  [/mode=replace/, "“Replace the dataset”"],
  [/(pass )?force=true/gi, "tick “Import anyway”"],
  [/use header=false and column numbers \(promptField=1\)/, "say so under “How to read the file”"],
  [/pass an empty keyField|leave keyField empty/g, "set “Key column” to None"],
  [/leave expectedField empty/g, "set it to None"],
  [/(?:try|set) charset=([\w-]+)/g, "set “Encoding” to $1"],
  [/\bcharset=/g, ""],
  [/Pass escape=true to remove.*/, "Choose what to do under “Apostrophes before formulas”."],
  [/Choose with sheet/, "Name one under “Sheet”"],
  [/\bpromptField\b/g, "“Prompt column”"],
  [/\bexpectedField\b/g, "“Expected response column”"],
  [/\bkeyField\b/g, "“Key column”"],
  [/\bnumExamples\b/g, "“Number of examples”"],
  [/\btargetAgent\b/g, "the target agent"],
  [/\bjudgeAgent\b/g, "judge"],
  [/\bllm_judge\b/g, "LLM judge"],
  [/\bkeyEnv\b/g, "“Key variable”"],
  [/(?<!schema\.)\bexpectedResponse\b/g, "expected response"],
];

export function inOurWords({ code, message }) {
  const text = BY_CODE[code] ?? PHRASES.reduce((said, [phrase, ours]) => said.replace(phrase, ours), message);
  return text.charAt(0).toUpperCase() + text.slice(1);
}
