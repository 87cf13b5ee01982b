// An example while it is edited: a tree with a node for every field, and the JSON of the fields that changed.
import { Fault, isBlank, keptEntries, member, newNode, parse, shownEntries, textNode, write } from "./json_tree.js";

// A shape is the type that an absent value starts as, a list of one shape, or an object of shapes.
const CALL = { name: "text", arguments: "null" };
const ASSERTION = { evaluator: "text", value: "text" };
const TURN = { prompt: "text", expectedResponse: "text", expectedToolCalls: [CALL], assertions: [ASSERTION] };
export const SHAPES = {
  ...TURN,
  input: "null",
  context: "null",
  choices: ["text"],
  tools: [{ name: "text", description: "text", parameters: "null" }],
  acceptedResponses: ["text"],
  referenceContext: ["text"],
  followUps: [TURN],
  tags: ["text"],
  split: "text",
  key: "text",
  metadata: "object",
  sandbox: { type: "text", config: "null" },
};

export function shaped(shape, stored, name) {
  if (typeof shape === "string") return stored && stored.type !== "null" ? stored : newNode(shape, { name });
  const entries = stored?.entries ?? [];
  if (Array.isArray(shape)) return droppingBlanks(newNode("list", { name, entries: entries.map((item) => shaped(shape[0], item)) }));
  const members = Object.entries(shape).map(([each, inner]) => shaped(inner, stored && member(stored, each), each));
  return newNode("object", { name, entries: members });
}

/** An item that is stored blank stays. One that the person empties, or adds and leaves empty, does not. */
function droppingBlanks(list) {
  for (const item of list.entries) item.wasBlank = isBlank(item);
  return Object.assign(list, { dropsBlanks: true });
}

/** `promptPath` leads to the prompt in the input. It is empty if the prompt is the whole input, as JSON. */
export function draftOf(json, promptPath) {
  const draft = shaped(SHAPES, parse(json));
  const [input, context] = ["input", "context"].map((name) => member(draft, name));
  const messages = input.type === "list" ? input : member(input, "messages");
  if (messages?.type === "list" && messages.entries.every((message) => member(message, "role")?.type === "text")) {
    droppingBlanks(messages).isChat = true;
  }
  if (context.type === "list") droppingBlanks(context);
  if (promptPath) {
    const isInChat = messages?.isChat && (input === messages || promptPath[0] === "messages");
    if (isInChat || !promptPath.length) input.holdsPrompt = true;
    else promptPath.reduce((node, step) => (node.type === "list" ? node.entries[step] : member(node, step)), input).isPrompt = true;
  }
  // The right answers are marked on the choices, so that their letters follow when choices are moved or removed.
  const choices = member(draft, "choices").entries;
  if (choices.length) {
    const letters = answersOf(draft).map((answer) => answer.text);
    choices.forEach((choice, index) => (choice.rank = letters.indexOf(letterOf(index)) + 1));
    member(draft, "expectedResponse").text = "";
    member(draft, "acceptedResponses").entries = [];
  }
  return draft;
}

const answersOf = (draft) => [member(draft, "expectedResponse"), ...shownEntries(member(draft, "acceptedResponses"))];

export const letterOf = (index) => (index >= 26 ? letterOf(Math.floor(index / 26) - 1) : "") + String.fromCharCode(65 + (index % 26));

/** Whether the prompt is edited as a part of the input, from which the server then takes it. */
export const isPromptInInput = (draft) => member(draft, "input").holdsPrompt && shownEntries(member(draft, "input")).length > 0;

export const newMessage = (role, text = "") => newNode("object", { entries: [textNode(role, "role"), textNode(text, "content")] });

/** Makes the prompt the user's message of a chat. Gives the new system message. */
export function startChat(draft) {
  const entries = [newMessage("system"), newMessage("user", member(draft, "prompt").text)];
  Object.assign(member(draft, "input"), { type: "list", entries, json: undefined, dropsBlanks: true, isChat: true, holdsPrompt: true });
  return entries[0];
}

/** The answers that are already written become the right choices. Gives a new, empty choice. */
export function startChoices(draft) {
  const right = answersOf(draft).filter((answer) => answer.text);
  const choices = [...right.map(({ text }, index) => newNode("text", { text, rank: index + 1 })), textNode("")];
  member(draft, "choices").entries.push(...choices);
  return choices.at(-1);
}

export const titleOf = (name) => (name === "followUps" ? "Follow-ups" : name[0].toUpperCase() + name.slice(1).replace(/[A-Z]/g, (first) => ` ${first.toLowerCase()}`));

/** The JSON of each field. Throws a Fault for a value that cannot be written. */
export function fieldsOf(draft) {
  const fields = Object.fromEntries(draft.entries.map((node) => [node.name, write(node, titleOf(node.name))]));
  if (isBlank(member(draft, "sandbox"))) fields.sandbox = "null";
  if (member(draft, "context").type === "text" && isBlank(member(draft, "context"))) fields.context = "null";
  if (fields.input === "{}" || fields.input === "[]") fields.input = "null";
  if (isPromptInInput(draft) && fields.input !== "null") delete fields.prompt;
  const choices = keptEntries(member(draft, "choices")).map(({ rank }, index) => ({ rank, letter: letterOf(index) }));
  if (choices.length) {
    const [expected = "", ...accepted] = choices.filter(({ rank }) => rank).sort((a, b) => a.rank - b.rank).map(({ letter }) => letter);
    Object.assign(fields, { expectedResponse: JSON.stringify(expected), acceptedResponses: JSON.stringify(accepted) });
  }
  return fields;
}

/** The names and JSON of the fields that differ from `stored`, which `fieldsOf` gave earlier. */
export function changesOf(draft, stored) {
  const fields = fieldsOf(draft);
  const names = Object.keys(fields).filter((name) => fields[name] !== stored[name]);
  // Ticks on choices do not say which letter is stored in which of these two.
  const answers = ["expectedResponse", "acceptedResponses"];
  if (fields.choices !== "[]" && answers.some((name) => names.includes(name))) names.push(...answers);
  return [...new Set(names)].map((name) => [name, fields[name]]);
}

export function differs(draft, stored) {
  try {
    return changesOf(draft, stored).length > 0;
  } catch (error) {
    if (error instanceof Fault) return true;
    throw error;
  }
}
