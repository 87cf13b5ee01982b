"""Finds an example's references in what the agent is given."""

import re
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from evalstore._internal import exact_json
from evalstore._internal.rows import REFERENCE_FIELDS, TASK_FIELDS, Row
from evalstore.checks._cases import Case, choices_of, listed_in, plain, plain_answer, responses_of, text_of

# In UTF-8, so that three Chinese characters are as telling as nine Latin ones.
_SHORTEST_ANSWER_BYTES = 8
# A shorter rubric or passage, such as "Be polite", may well be an instruction too.
_SHORTEST_PASSAGE_BYTES = 30

_BEFORE_AN_OPTION = re.compile(r"(?: \(?[a-e][.)]| or) [\"'“]?\Z")
_AFTER_AN_OPTION = re.compile(r"[\"'”]?,? or ")
_WORD_CHARACTERS = re.compile(r"[0-9a-z\u00df-\u052f]{2}")

_LABEL_WORDS = ("answer", "solution", "答案", "expected output", "expected response")
_LABEL = re.compile(f"(?:{'|'.join(_LABEL_WORDS)})" + r"[*\"]* ?(?:[:=：]| is\b:?)[ *\"'“($]*")  # noqa: RUF001
_AFTER_A_WHOLE_ANSWER = re.compile(r"[*\"'”)\]}]*(?:\Z|[.;!。](?!\d))|[*\"”)\]}]+(?!,? or |/)")
_BEFORE_A_FORMAT = re.compile(r"(?:e\.g\.|example|form|format|like|such as|with|write|say)[,:]? [\"'“`*]*(?:the )?\Z")
_MARK = re.compile(r"[(\[<-] ?(?:correct|right|answer|x)(?: answer)? ?(?:[)\]>]|\Z)|[✓✔✅☑]|\A\*|\*\Z|\Acorrect:")

_ASSISTANTS = ("assistant", "model", "ai", "gpt", "bot", "agent")
_SPEAKER_NAMES = ("role", "from", "type", "speaker", "author")
_ANSWER_NAME = re.compile(
    r"(?:correct|gold|reference|final)?(?:answers?|solution)|expected\w*|groundtruths?|finalresponse|ideal|reference"
)
_ASSERTS_THE_WHOLE_ANSWER = ("exact_match", "number", "levenshtein", "rouge", "json_diff")

_JSON_STARTS = ("{", "[")
_other_fields = attrgetter(*{*TASK_FIELDS, *REFERENCE_FIELDS} - {"prompt", "expected_response"})


class Leak(NamedTuple):
    where: str
    """The end of a sentence that starts "Example 3's". It quotes nothing."""
    answer: str | None = None
    """The answer, if its text is the only evidence. That is no leak if many questions share it."""


class _Given(NamedTuple):
    """A text that the agent gets."""

    place: str
    text: str
    turn: int = 0
    may_hold_answer: bool = False
    """Whether it is there to hold the answer, so that only one that is pointed out is a leak."""
    is_answer: bool = False
    """Whether its place points it out: it is a field with an answer's name, or the assistant's last word."""


class _Reference(NamedTuple):
    name: str
    text: str
    turn: int = 0
    is_telling: bool = False
    """Whether it is a leak wherever it appears, and not only where it is pointed out."""


class Search:
    """The search of one example."""

    def __init__(self, case: Case, responses: list[str]) -> None:
        """`responses` are the case's, from `responses_of`."""
        row = case.row
        self._case, self._row, self._responses = case, row, responses
        self.pointed_out: str | None = None
        """The reference of the last leak found that is one however many questions share it."""
        self._choices = choices_of(row)
        self._follow_ups = listed_in(row.follow_ups)
        self._input = exact_json.loads(row.input) if row.input else None
        self._json_prompt = _parsed(row.prompt)
        self._given = [_Given("prompt", plain(row.prompt))]
        if self._json_prompt or self._input or row.context or case.input_file or row.tools or self._follow_ups:
            self._given += self._other_texts_given()
        if self._choices or case.expected_file or row.assertions or self._follow_ups:
            self._references = [reference for reference in self._answers() if reference.text]
        else:
            self._references = [_answer("expected response", response) for response in responses if response]

    def telling_answers(self) -> list[str]:
        return [reference.text for reference in self._references if reference.is_telling]

    def searched_text(self) -> str:
        return "\n".join(given.text for given in self._given if not given.may_hold_answer)

    def leaks(self) -> Iterator[Leak]:
        for given in self._given:
            pointed_out = given.text if given.is_answer else _after_label(given, self._given[0].text)
            for reference in self._references:
                # A follow-up arrives after the earlier turns were answered, so it may quote their answers.
                if given.turn > reference.turn:
                    continue
                if pointed_out and given.turn == reference.turn and _starts_with(pointed_out, reference.text):
                    self.pointed_out = reference.text
                    yield Leak(f"{reference.name} appears in its {given.place}")
                elif reference.is_telling and not given.may_hold_answer and _shows(given.text, reference.text):
                    yield Leak(f"{reference.name} appears in its {given.place}", reference.text)
        if self._choices:
            yield from self._marked_choice()
        if self._row.reference_context:
            yield from self._reference_context()
        if self._row.expected_tool_calls or self._follow_ups:
            yield from self._tool_calls()
        if (self._input or self._json_prompt) and not (self._references or self._row.expected_tool_calls):
            yield from self._unclaimed_answers()

    def _other_texts_given(self) -> Iterator[_Given]:
        row = self._row
        for place, value in (("prompt", self._json_prompt), ("input", self._input)):
            for name, text in _leaves(value) if value else ():
                if text != row.prompt and name not in _SPEAKER_NAMES:
                    holds = name.startswith(("context", "passage", "document", "choices", "options"))
                    is_answer = _ANSWER_NAME.fullmatch(name) is not None
                    yield _Given(place, plain(text), may_hold_answer=holds, is_answer=is_answer)
        if self._input:
            for message in _last_reply(self._input):
                yield from (_Given("input", plain(text), is_answer=True) for _, text in _leaves(message.get("content")))
        if row.context:
            for _, passage in _leaves(exact_json.loads(row.context)):
                yield _Given("context", plain(passage), may_hold_answer=True)
        if self._case.input_file:
            yield _Given("input file", text_of(self._case.input_file))
        if row.tools:
            for name, text in _leaves(exact_json.loads(row.tools)):
                yield _Given("tools", plain(text), may_hold_answer=name not in ("description", "default", "examples"))
        for turn, follow_up in enumerate(self._follow_ups, 1):
            yield _Given(f"follow-up {turn}", plain(follow_up["prompt"]), turn)

    def _answers(self) -> Iterator[_Reference]:
        row = self._row
        if self._choices:
            yield from self._right_choices()
        else:
            yield from (_answer("expected response", response) for response in self._responses)
        if self._case.expected_file:
            yield _answer("expected file", text_of(self._case.expected_file))
        if row.assertions:
            yield from _asserted(listed_in(row.assertions), 0)
        for turn, follow_up in enumerate(self._follow_ups, 1):
            response = plain_answer(follow_up.get("expectedResponse", ""))
            yield _answer(f"expected response to follow-up {turn}", response, turn)
            yield from _asserted(follow_up.get("assertions", []), turn)

    def _right_letters(self) -> set[str]:
        return set(filter(None, (self._row.expected_response, *listed_in(self._row.accepted_responses))))

    def _right_choices(self) -> Iterator[_Reference]:
        yield from (_answer("expected response", plain(letter)) for letter in self._right_letters())
        # A prompt that discusses the wrong choices as well does not give the right one away.
        wrong = set(map(plain_answer, self._choices.values())).difference(self._responses)
        is_alone = not any(text and _shows(self._given[0].text, text) for text in wrong)
        for choice in (_answer("right choice", response) for response in self._responses):
            yield choice._replace(is_telling=choice.is_telling and is_alone)

    def _marked_choice(self) -> Iterator[Leak]:
        marked = {letter for letter, text in self._choices.items() if _MARK.search(plain(text)) and len(text) > 1}
        if marked and marked <= self._right_letters() and len(marked) < len(self._choices):
            self.pointed_out = plain(self._choices[min(marked)])
            yield Leak("right choice is marked among its choices")

    def _reference_context(self) -> Iterator[Leak]:
        for passage in map(plain, listed_in(self._row.reference_context)):
            is_telling = len(passage.encode()) >= _SHORTEST_PASSAGE_BYTES
            for given in self._given:
                if passage and (passage == given.text or (is_telling and passage in given.text)):
                    self.pointed_out = passage
                    yield Leak(f"reference context appears in its {given.place}")

    def _tool_calls(self) -> Iterator[Leak]:
        turns = [listed_in(self._row.expected_tool_calls), *(f.get("expectedToolCalls", []) for f in self._follow_ups)]
        made = {text for name, text in _leaves(_last_reply(self._input)) if name == "name"}
        if any(call["name"] in made for call in turns[0]):
            yield Leak("expected tool call appears in its input")
        for turn, calls in enumerate(turns):
            for given in self._given:
                # A tool's description rightly shows how to call it.
                if given.turn <= turn and given.place != "tools" and any(_spells(given.text, call) for call in calls):
                    yield Leak(f"expected tool call appears in its {given.place}")

    def _unclaimed_answers(self) -> Iterator[Leak]:
        """With no reference to look for, the structure alone shows an answer that an import left in the task."""
        if any(name in _SPEAKER_NAMES and text.lower() in _ASSISTANTS for name, text in _leaves(self._json_prompt)):
            yield Leak("prompt is a conversation in JSON, with the assistant's turns in it")
        for place, value in (("prompt", self._json_prompt), ("input", self._input)):
            if _has_answer_field(value):
                yield Leak(f"{place} has a field that holds an answer, and the example has no expected response")
        if any(message.get("content") and message is _chat(self._input)[-1] for message in _last_reply(self._input)):
            yield Leak("input ends with the assistant's reply, and the example has no expected response")


def cannot_leak(case: Case, casefolded_prompt: str, responses: list[str]) -> bool:
    """Spares most examples the search: those with only a prompt and a response, where the prompt lacks a word of it."""
    if case.input_file or case.expected_file or any(_other_fields(case.row)):
        return False
    is_absent = not responses or not all(map(casefolded_prompt.__contains__, responses[0][:60].split()))
    return is_absent and not casefolded_prompt.startswith(_JSON_STARTS)


def leaked_spans(row: Row, texts: Iterable[str]) -> list[list[tuple[int, int]]]:
    """For each of these texts that the example gives an agent, where it has the reference that leaks."""
    case = Case(row, None)
    search = Search(case, responses_of(case))
    if not (reference := next(filter(None, (leak.answer or search.pointed_out for leak in search.leaks())), None)):
        return [[] for _ in texts]
    is_short = len(reference.encode()) < _SHORTEST_ANSWER_BYTES
    return [_spans(text, reference, only_labelled=is_short) for text in texts]


def _spans(text: str, reference: str, *, only_labelled: bool) -> list[tuple[int, int]]:
    """The search is of `plain` text, so each of its characters is traced back to its place in the original."""
    if reference not in plain(text):
        return []
    folded, places = [], []
    for word in re.finditer(r"\S+", text):
        for place in range(word.start(), word.end() + 1):
            characters = text[place].casefold() if place < word.end() else " "
            folded.append(characters)
            places += [place] * len(characters)
    searched = "".join(folded)
    starts = [found.start() for found in re.finditer(re.escape(reference), searched)]
    after_labels = {label.end() for label in _LABEL.finditer(searched)}
    if only_labelled and searched.strip() != reference:
        starts = [start for start in starts if start in after_labels]
    return [(places[start], places[start + len(reference) - 1] + 1) for start in starts]


def _answer(name: str, text: str, turn: int = 0, shortest: int = _SHORTEST_ANSWER_BYTES) -> _Reference:
    return _Reference(name, text, turn, len(text) >= shortest or len(text.encode()) >= shortest)


def _asserted(assertions: list[dict[str, str]], turn: int) -> Iterator[_Reference]:
    for assertion in assertions:
        # A response must often contain a word of its question.
        is_whole = assertion["evaluator"] in _ASSERTS_THE_WHOLE_ANSWER
        shortest = _SHORTEST_ANSWER_BYTES if is_whole else _SHORTEST_PASSAGE_BYTES
        yield _answer("assertion's value", plain_answer(assertion.get("value", "")), turn, shortest)


def _shows(text: str, answer: str) -> bool:
    """As whole words, and not merely as one of the options to choose from."""
    start = text.find(answer)
    while start >= 0:
        end = start + len(answer)
        cuts_a_word = (start and _WORD_CHARACTERS.match(text, start - 1)) or _WORD_CHARACTERS.match(text, end - 1)
        is_option = _BEFORE_AN_OPTION.search(text, max(start - 6, 0), start) or _AFTER_AN_OPTION.match(text, end)
        if not cuts_a_word and not is_option:
            return True
        start = text.find(answer, end)
    return False


def _after_label(given: _Given, prompt: str) -> str:
    """What follows the last "Answer:", unless that answers a worked example or shows the format of a reply."""
    text = given.text
    # Looking for a word is several times quicker than the pattern, and most texts have none.
    if not any(map(text.__contains__, _LABEL_WORDS)) or not (labels := list(_LABEL.finditer(text))):
        return ""
    before, after = text[: labels[-1].start()], text[labels[-1].end() :]
    if given.turn or text == prompt:
        is_of_another = "?" in before and "?" in after
    else:
        is_of_another = prompt not in before and (len(labels) > 1 or "?" in before)
    return "" if is_of_another or _BEFORE_A_FORMAT.search(before[-20:]) else after


def _starts_with(text: str, answer: str) -> bool:
    """Whether the answer is all of the text's first sentence, so that "4" is not found in "4.5" or "4 or 5"."""
    if not text.startswith(answer):
        return False
    rest = text[len(answer) :]
    return bool(_AFTER_A_WHOLE_ANSWER.match(rest) or re.match(r" (?:\(|because |q:|question:|what |which |who )", rest))


def _spells(text: str, call: dict[str, Any]) -> bool:
    """Whether the text has the call written out, as code or as JSON, with each of its arguments."""
    arguments = call.get("arguments")
    if not arguments or not (found := re.search(re.escape(call["name"].casefold()) + r'(?:\(|", ?")', text)):
        return False
    written = text[found.end() : found.end() + 2 * len(exact_json.dumps(arguments)) + 20]
    return all(plain(value) in written for _, value in _leaves(arguments))


def _parsed(prompt: str) -> Any:
    if not prompt.startswith(_JSON_STARTS):
        return None
    try:
        return exact_json.loads(prompt)
    except ValueError:
        return None


def _bare(name: str) -> str:
    return name.lower().replace("_", "").replace(" ", "")


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text and number in a JSON value, with the name of the nearest field around it."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _leaves(item, name if inner in ("text", "value") and name else _bare(inner))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, name)
    elif value is not None:
        yield name, str(value)


def _has_answer_field(value: Any) -> bool:
    if isinstance(value, dict):
        named = (item for name, item in value.items() if _ANSWER_NAME.fullmatch(_bare(name)))
        return any(text for item in named for _, text in _leaves(item)) or _has_answer_field(list(value.values()))
    return isinstance(value, list) and any(map(_has_answer_field, value))


def _chat(structured: Any) -> list[dict[str, Any]]:
    messages = structured.get("messages") if isinstance(structured, dict) else structured
    return [message for message in messages if isinstance(message, dict)] if isinstance(messages, list) else []


def _last_reply(structured: Any) -> list[dict[str, Any]]:
    """The assistant's messages after the user's last."""
    reply: list[dict[str, Any]] = []
    for message in _chat(structured):
        if message.get("role") == "user":
            reply = []
        elif message.get("role") in _ASSISTANTS:
            reply.append(message)
    return reply
