// The editor's form. It shows the parts that an example uses, and offers the others.
import { commaList, element } from "./dom.js";
import { SHAPES, isPromptInInput, letterOf, newMessage, shaped, startChat, startChoices, titleOf } from "./example_draft.js";
import { isBlank, member, newNode, shownEntries, textNode } from "./json_tree.js";
import * as controls from "./tree_controls.js";

const { addButton, append, caption, group, labelled, listEditor, objectEditor, picker, textBox, textButton } = controls;

const ROLES = { system: "System", user: "User", assistant: "Assistant", tool: "Tool", developer: "Developer" };
const EVALUATORS = {
  contains: "Contains",
  exact_match: "Equals",
  regex: "Matches the pattern",
  number: "Has the number",
  levenshtein: "Is close to (Levenshtein)",
  rouge: "Overlaps with (ROUGE)",
  valid_json: "Is valid JSON",
  json_diff: "Matches the JSON",
  llm_judge: "Meets the rubric (LLM judge)",
};
const VALUE_HINTS = { regex: "A regular expression", llm_judge: "What a good response does", valid_json: "No value is needed" };

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const section = (title, ...parts) => element("section", "editor-part", element("h3", "", title), ...parts.filter(Boolean));
const textField = (node, title, options, owner = "") => labelled(title, textBox(node, title + owner, options));

function newItemOf(name) {
  const item = shaped(SHAPES[name][0]);
  if (name === "assertions") member(item, "evaluator").text = "contains";
  return item;
}

function texts(list, title, noun) {
  const draw = (item, what) => [textBox(item, capitalised(what), { placeholder: item.wasBlank ? "Empty" : "Left empty, this is removed" })];
  return listEditor(list, { title, noun, newItem: () => textNode(""), draw });
}

function messages(list) {
  const draw = (message, what) => {
    const content = member(message, "content");
    const isPlainText = (part) => member(part, "text")?.type === "text" && part.entries.every(({ name }) => name === "type" || name === "text");
    const boxes = content?.type === "text" ? [content] : content?.type === "list" && content.entries.every(isPlainText) ? content.entries.map((part) => member(part, "text")) : [];
    const skips = (entry) => entry.name === "role" || (entry === content && boxes.length > 0);
    const role = picker(member(message, "role"), `Role of ${what}`, ROLES);
    const hasMore = !message.entries.every(skips);
    const more = hasMore ? "" : textButton("Add field", `Add field to ${what}`, () => [append(message, newNode("text", { isNew: true })), "name"]);
    return [
      element("span", "row spacer", role, more),
      ...boxes.map((box, index) => textBox(box, capitalised(what) + (boxes.length > 1 ? `, part ${index + 1}` : ""))),
      hasMore ? controls.entriesEditor(message, what, { skips }) : "",
    ];
  };
  const nextRole = () => (shownEntries(list).map((message) => member(message, "role").text).at(-1) === "user" ? "assistant" : "user");
  return listEditor(list, { title: "Messages", noun: "message", newItem: () => newMessage(nextRole()), draw, isBoxed: true });
}

function input(node) {
  if (node.type === "list") return messages(node);
  const chat = node.entries.find((entry) => entry.isChat);
  return objectEditor(node, "Input", "Input", chat ? { special: (entry) => (entry === chat ? messages(chat) : null) } : {});
}

function context(node) {
  if (node.type === "list") return texts(node, "Context", "passage");
  const split = () => {
    Object.assign(node, { type: "list", dropsBlanks: true, entries: [textNode(node.text)] });
    return append(node, textNode(""));
  };
  return element("div", "field", textField(node, "Context"), addButton("Add passage", "Add passage", split));
}

function choices(list) {
  const draw = (choice, what, index) => {
    const mark = (isRight) => (choice.rank = isRight ? Math.max(...list.entries.map(({ rank }) => rank ?? 0)) + 1 : 0);
    const tick = controls.checkbox(`${capitalised(what)} is right`, choice.rank > 0, mark);
    return [element("label", "choice letter", tick, letterOf(index)), textBox(choice, capitalised(what))];
  };
  return listEditor(list, { title: "Choices", noun: "choice", nameOf: letterOf, newItem: () => textNode(""), draw });
}

/** An object that may be absent, which is not the same as empty. */
function optionalObject(node, title, what, whenAbsent) {
  const place = `${title} of ${what}`;
  const become = (type) => () => Object.assign(node, { type, json: undefined });
  if (node.type === "null") return element("div", "item heading", caption(whenAbsent), addButton(`Set ${title.toLowerCase()}`, `Set ${place.toLowerCase()}`, become("object")));
  return objectEditor(node, title, place, { actions: [textButton("Remove", `Remove ${place.toLowerCase()}`, become("null"))] });
}

const nameBox = (part, what) => textBox(member(part, "name"), `Name of ${what}`, { isLine: true, placeholder: "The function's name" });

function tools(list) {
  const draw = (tool, what) => [
    nameBox(tool, what),
    textBox(member(tool, "description"), `Description of ${what}`, { placeholder: "What it does" }),
    optionalObject(member(tool, "parameters"), "Parameters", what, "No parameters"),
  ];
  return listEditor(list, { title: "Tools", noun: "tool", newItem: () => newItemOf("tools"), draw, isBoxed: true });
}

function toolCalls(list, owner) {
  const draw = (call, what) => [nameBox(call, what), optionalObject(member(call, "arguments"), "Arguments", what, "Any arguments will do")];
  return listEditor(list, { title: "Expected tool calls", noun: "tool call", owner, newItem: () => newItemOf("expectedToolCalls"), draw, isBoxed: true });
}

function assertions(list, owner) {
  const draw = (assertion, what) => {
    const evaluator = member(assertion, "evaluator");
    const placeholder = VALUE_HINTS[evaluator.text] ?? "The expected response";
    return [picker(evaluator, `Kind of ${what}`, EVALUATORS), textBox(member(assertion, "value"), `Value of ${what}`, { placeholder })];
  };
  return listEditor(list, { title: "Assertions", noun: "assertion", owner, newItem: () => newItemOf("assertions"), draw });
}

function followUps(list) {
  const draw = (turn, what) => [
    element("strong", "spacer", capitalised(what)),
    textField(member(turn, "prompt"), "Prompt", {}, ` of ${what}`),
    textField(member(turn, "expectedResponse"), "Expected response", {}, ` of ${what}`),
    toolCalls(member(turn, "expectedToolCalls"), ` of ${what}`),
    assertions(member(turn, "assertions"), ` of ${what}`),
  ];
  return listEditor(list, { title: "The agent gets each prompt in its turn, and never its references", noun: "follow-up", newItem: () => newItemOf("followUps"), draw, isBoxed: true });
}

function tags(list) {
  const names = shownEntries(list).map((tag) => tag.text);
  // A tag with a comma, or with spaces at its ends, would not come back the same from one line.
  list.isLine ??= names.every((name) => name === name.trim() && !/[,\r\n]/.test(name));
  if (!list.isLine) return texts(list, "Tags", "tag");
  const line = textBox(textNode(names.join(", ")), "Tags", { isLine: true, placeholder: "Separated by commas" });
  line.oninput = () => (list.entries = commaList(line.value).map((name) => textNode(name)));
  return labelled("Tags", line);
}

function sandbox(node) {
  const type = textBox(member(node, "type"), "Sandbox type", { isLine: true, placeholder: "Such as docker" });
  const remove = textButton("Remove", "Remove sandbox", () => Object.assign(node, shaped(SHAPES.sandbox, null, "sandbox"), { isOpen: false }));
  const config = controls.valueEditor(member(node, "config"), "Sandbox configuration");
  return group("Sandbox", element("div", "item heading", caption("Sandbox type"), remove), type, caption("Sandbox configuration"), config);
}

const EDITORS = {
  input,
  context,
  choices,
  tools,
  followUps,
  sandbox,
  assertions,
  expectedToolCalls: toolCalls,
  acceptedResponses: (list) => texts(list, "Accepted responses", "accepted response"),
  referenceContext: (list) => texts(list, "Reference context", "reference passage"),
};

function isUsed(node) {
  if (node.name === "sandbox") return (node.isOpen ||= !isBlank(node));
  return node.type === "list" ? node.entries.length > 0 : node.type !== "null";
}

/** A button for each part that the example does not use yet. */
function offers(draft, hasChoices) {
  const firstItem = (list) => append(list, newItemOf(list.name));
  const offered = [
    ["input", "messages", () => startChat(draft)],
    ["input", "input fields", (node) => [append(Object.assign(node, { type: "object" }), newNode("text", { isNew: true })), "name"]],
    ["context", "context", (node) => Object.assign(node, { type: "text" })],
    ["choices", "choices", () => startChoices(draft)],
    ["tools", "tool", firstItem],
    ...(hasChoices ? [] : [["acceptedResponses", "accepted response", firstItem]]),
    ["expectedToolCalls", "tool call", firstItem],
    ["referenceContext", "reference context", firstItem],
    ["assertions", "assertion", firstItem],
    ["followUps", "follow-up", firstItem],
    ["sandbox", "sandbox", (node) => member(Object.assign(node, { isOpen: true }), "type")],
  ].filter(([name]) => !isUsed(member(draft, name)));
  const buttons = offered.map(([name, noun, start]) => addButton(capitalised(noun), `Add ${noun}`, () => start(member(draft, name))));
  return buttons.length ? element("div", "offers", ...buttons) : "";
}

export function formOf(draft) {
  const node = (name) => member(draft, name);
  const used = (...names) => names.map((name) => isUsed(node(name)) && EDITORS[name](node(name)));
  const line = (name) => textField(node(name), titleOf(name), { isLine: true });
  const hasChoices = shownEntries(node("choices")).length > 0;
  const answers = hasChoices
    ? [element("p", "muted", "The ticked choice is the expected response. Any that you tick after it are accepted too.")]
    : [textField(node("expectedResponse"), "Expected response", { rows: 2 }), ...used("acceptedResponses")];
  const split = line("split");
  split.lastChild.setAttribute("list", "splits");
  return [
    section("Given to the agent", !isPromptInInput(draft) && textField(node("prompt"), "Prompt", { rows: 3 }), ...used("input", "context", "choices", "tools")),
    section("Withheld from the agent", ...answers, ...used("expectedToolCalls", "referenceContext", "assertions")),
    isUsed(node("followUps")) ? section("Follow-ups", ...used("followUps")) : "",
    offers(draft, hasChoices),
    section("Labels", tags(node("tags")), element("div", "pair", split, line("key")), objectEditor(node("metadata"), "Metadata"), ...used("sandbox")),
  ];
}
