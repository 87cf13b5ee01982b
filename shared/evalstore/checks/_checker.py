"""Runs the check and words its findings. It reads each example once, and keeps about 150 bytes of it in memory."""

import io
import tempfile
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import IO, NamedTuple
from uuid import UUID

import msgspec

from evalstore._internal.extras import needs_extra
from evalstore._internal.text import coarse_fingerprint, fingerprint
from evalstore.checks import _cases as cases
from evalstore.checks import _near_duplicates as near_duplicates
from evalstore.checks._cases import Case, eval_of, surroundings_of
from evalstore.checks._leaks import Search, cannot_leak
from evalstore.checks._near_duplicates import Neighbours, Pair, WordChange
from evalstore.checks._words import words_of
from evalstore.models.insights import Finding, FindingKind

with needs_extra("check"):
    import numpy as np
    from numpy.typing import NDArray

# An answer to this many different questions is a label, which a prompt may well name.
# The variants of an eval count as one question, since they share its flag.
_QUESTIONS_OF_A_LABEL = 5
# But a label that nearly all of its own examples show, and no example with another answer, gives itself away.
_NEARLY_ALL = 0.9
_MOST_SAMPLES = 500
_SAMPLE_END = 5000
_LABEL_START = 200
_RANK = {kind: rank for rank, kind in enumerate(FindingKind)}
_MOST_LISTED = 1000
_MOST_NAMED = 5


def check(cases: Iterable[Case], against: Iterable[Case] = ()) -> Iterator[Finding]:
    """The findings, in no particular order."""
    with tempfile.TemporaryFile() as file:
        checker = _Checker(_EntryFile(file))
        for case in cases:
            checker.add(case, is_own=True)
        for case in against:
            checker.add(case, is_own=False)
        yield from checker.single_findings()
        yield from checker.family_findings()


class Repeats(NamedTuple):
    """Positions among the new cases."""

    of_known: set[int]
    of_new: set[int]
    """Those that are like no known case, but like an earlier new one."""


def repeats_among(new: Sequence[Case], known: Iterable[Case]) -> Repeats:
    """The new cases that ask the same thing as another."""
    checker = _Checker(_EntryFile(io.BytesIO()))
    for case in new:
        checker.add(case, is_own=True)
    for case in known:
        checker.add(case, is_own=False)
    repeats = Repeats(set(), set())
    for family in checker.families():
        members = sorted(position for question in family for position in question)
        if members[-1] >= len(new):
            repeats.of_known.update(position for position in members if position < len(new))
        else:
            repeats.of_new.update(members[1:])
    return repeats


def in_order(finding: Finding) -> tuple[int, int]:
    """The key that findings are sorted by."""
    return _RANK[finding.kind], finding.sequence_numbers[0]


class _Entry(msgspec.Struct, array_like=True, gc=False):
    """What the check may need of an example later."""

    id: bytes | None
    number: int
    prompt: str
    responses: frozenset[int]
    """The hash of each right answer."""
    expected_file: str | None
    split: str | None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Entry).decode


class _EntryFile:
    """Keeps entries on disk, since the check looks again at only a few. Add all of them before reading any."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._ends = array("Q", [0])

    def add(self, entry: _Entry) -> None:
        self._ends.append(self._ends[-1] + self._file.write(_encode(entry)))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, position: int) -> _Entry:
        start = self._file.seek(self._ends[position])
        return _decode(self._file.read(self._ends[position + 1] - start))


class _Checker:
    """An example is known by its position. The dataset's own come first."""

    def __init__(self, entries: _EntryFile) -> None:
        self._entries, self._neighbours = entries, Neighbours()
        self._own = 0
        self._coarse_questions = array("q")
        self._answers, self._answered_by = array("q"), array("q")
        self._evals = array("Q")
        self._leaks: list[tuple[int, int | None, str]] = []
        self._shown: dict[int, str] = {}
        """The start of each answer that may have leaked, by its hash."""
        self._samples: dict[frozenset[int], str] = {}
        """By an example's answers, both ends of what the first example with them is given."""
        self._with_lost_files: list[int] = []

    def add(self, case: Case, *, is_own: bool) -> None:
        row, responses, surroundings = case.row, cases.responses_of(case), surroundings_of(case)
        casefolded, hashes = row.prompt.casefold(), _hashes(responses)
        if is_own:
            is_sample = bool(hashes) and len(self._samples) < _MOST_SAMPLES and hashes not in self._samples
            if not is_sample and cannot_leak(case, casefolded, responses):
                self._note_answers(hashes)
            else:
                self._look_for_leaks(case, responses)
            self._evals.append(eval_of(case))
            self._own += 1
        file = case.expected_file and case.expected_file.content_hash
        self._entries.add(_Entry(case.id, row.sequence_number or 0, row.prompt, hashes, file, row.split))
        self._coarse_questions.append(hash((coarse_fingerprint(casefolded), surroundings)))
        self._neighbours.add(casefolded, surroundings)

    def single_findings(self) -> Iterator[Finding]:
        labels, reported = self._labels(), set()
        for position, answer, where in self._leaks:
            if answer not in labels and position not in reported:
                reported.add(position)
                entry = self._entries[position]
                yield _finding(FindingKind.ANSWER_LEAK, [entry], f"Example {entry.number}'s {where}.")
        for entry in map(self._entries.__getitem__, self._with_lost_files):
            detail = f"A file of example {entry.number} has been destroyed since, so it was not searched for answers."
            yield _finding(FindingKind.UNREADABLE_FILE, [entry], detail)

    def family_findings(self) -> Iterator[Finding]:
        for family in self.families():
            own = [[self._entries[position] for position in question if position < self._own] for question in family]
            others = sorted(position for question in family for position in question if position >= self._own)
            if any(own):
                yield from _in_family(list(filter(None, own)), [self._entries[other] for other in others])

    @cached_property
    def _questions(self) -> NDArray[np.uint64]:
        """For each example, a number that only those with its fingerprint and its surroundings share."""
        questions = np.array(self._coarse_questions, np.int64).view(np.uint64)
        _, places, counts = np.unique(questions, return_inverse=True, return_counts=True)
        shared = np.flatnonzero(counts[places] > 1)
        exact = (int.from_bytes(fingerprint(self._entries[position].prompt)[:8]) for position in map(int, shared))
        questions[shared] ^= np.fromiter(exact, np.uint64, len(shared))
        return questions

    def _note_answers(self, hashes: Iterable[int]) -> None:
        for answer in hashes:
            self._answers.append(answer)
            self._answered_by.append(self._own)

    def _look_for_leaks(self, case: Case, responses: list[str]) -> None:
        search = Search(case, responses)
        telling = search.telling_answers()
        self._note_answers(map(_hash, telling))
        for leak in search.leaks():
            self._leaks.append((self._own, _hash(leak.answer) if leak.answer else None, leak.where))
            if leak.answer:
                self._shown[_hash(leak.answer)] = leak.answer[:_LABEL_START]
        if responses and len(self._samples) < _MOST_SAMPLES:
            answers = _hashes([*responses, *telling])
            if answers not in self._samples:
                text = search.searched_text()
                self._samples[answers] = f"{text[:_SAMPLE_END]}\n{text[-_SAMPLE_END:]}"
        if any(file and file.is_gone for file in (case.input_file, case.expected_file)):
            self._with_lost_files.append(self._own)

    def _labels(self) -> set[int]:
        given = np.array(self._answers, np.int64)
        is_suspect = np.isin(given, np.array([answer for _, answer, _ in self._leaks if answer], np.int64))
        positions = np.array(self._answered_by, np.intp)[is_suspect]
        evals = np.array(self._evals, np.uint64)[positions]
        questions = np.where(evals, evals, self._questions[positions])
        uses = set(zip(given[is_suspect].tolist(), questions.tolist(), strict=True))
        counts = Counter(answer for answer, _ in uses)
        examples = Counter(given[is_suspect].tolist())
        showing = Counter(answer for _, answer in {leak[:2] for leak in self._leaks})
        return {
            answer
            for answer, count in counts.items()
            if count >= _QUESTIONS_OF_A_LABEL
            and not (showing[answer] >= _NEARLY_ALL * examples[answer] and self._is_absent_from_others(answer))
        }

    def _is_absent_from_others(self, answer: int) -> bool:
        others = [text for answers, text in self._samples.items() if answer not in answers]
        return bool(others) and not any(self._shown[answer] in text for text in others)

    def families(self) -> Iterator[list[list[int]]]:
        """Examples that ask the same thing, grouped by fingerprint. A question is known by its first example."""
        _, firsts, places, counts = np.unique(
            self._questions, return_index=True, return_inverse=True, return_counts=True
        )
        by_question, ends = np.argsort(places, kind="stable"), np.cumsum(counts)

        def examples_of(first: int) -> list[int]:
            end = ends[places[first]]
            positions: list[int] = by_question[end - counts[places[first]] : end].tolist()
            return positions

        joined = _join(filter(self._is_near, self._neighbours.pairs(np.sort(firsts))))
        for first, family in joined.items():
            if first == family[0]:
                yield list(map(examples_of, sorted(family)))
        for first in np.sort(firsts[counts > 1]).tolist():
            if first not in joined:
                yield [examples_of(first)]

    def _is_near(self, pair: Pair) -> bool:
        if pair.first >= self._own:
            return False
        first, second = self._entries[pair.first], self._entries[pair.second]
        answers_agree = _agree([first, second])
        # A template gives many pairs, and these two tests spare nearly all of them the slow one.
        if pair.is_templated and not (answers_agree and near_duplicates.nearly_contain(first.prompt, second.prompt)):
            return False
        match near_duplicates.difference(words_of(first.prompt), words_of(second.prompt)):
            case WordChange.TYPOS:
                return True
            case WordChange.ADDED_WORDS:
                return answers_agree
            case WordChange.OTHER_WORDS:
                return answers_agree and not pair.is_templated
            case WordChange.MEANING:
                return False


def _hash(text: str) -> int:
    # Texts of different widths can have the same bytes in memory, and so the same hash.
    return hash(text.encode())


def _hashes(texts: list[str]) -> frozenset[int]:
    return frozenset(map(_hash, texts))


def _join(pairs: Iterable[Pair]) -> dict[int, list[int]]:
    """Each member of a pair, to the list of all that a chain of pairs connects it with."""
    families: dict[int, list[int]] = {}
    for first, second, _ in pairs:
        smaller, larger = sorted((families.setdefault(first, [first]), families.setdefault(second, [second])), key=len)
        if smaller is not larger:
            larger += smaller
            families.update(dict.fromkeys(smaller, larger))
    return families


def _agree(entries: list[_Entry]) -> bool:
    """Whether one response could be right for all of those that expect any."""
    responses = {entry.responses for entry in entries if entry.responses}
    files = {entry.expected_file for entry in entries if entry.expected_file}
    return len(files) < 2 and (not responses or bool(frozenset.intersection(*responses)))


def _finding(kind: FindingKind, entries: Sequence[_Entry], detail: str, against: Sequence[_Entry] = ()) -> Finding:
    """`detail` must never quote a prompt or an answer."""
    numbers = [entry.number for entry in entries[:_MOST_LISTED]]
    return Finding(
        kind=kind, example_ids=_ids(entries), detail=detail, sequence_numbers=numbers, against_ids=_ids(against)
    )


def _in_family(questions: list[list[_Entry]], others: list[_Entry]) -> Iterator[Finding]:
    """Each question is the examples with one fingerprint, and `others` are the other dataset's that are like them."""
    for entries in questions:
        yield from _in_question(entries)
    family = sorted((entry for entries in questions for entry in entries), key=lambda entry: entry.number)
    prompts = {entry.prompt for entry in family}
    if len(questions) > 1:
        yield _finding(FindingKind.NEAR_DUPLICATE, family, f"The prompts of {_named(family)} differ only in wording.")
    elif len(prompts) > 1 and _agree(family):
        detail = f"The prompts of {_named(family)} differ only in case, spacing, punctuation or filler words."
        yield _finding(FindingKind.NEAR_DUPLICATE, family, detail)
    if len(splits := {entry.split for entry in family if entry.split}) > 1:
        placed = [entry for entry in family if entry.split]
        detail = f"The splits {_listed(map(repr, sorted(splits)))} share a question, in {_named(placed)}."
        yield _finding(FindingKind.SPLIT_OVERLAP, placed, detail)
    if others:
        same = "the same" if any(entry.prompt in prompts for entry in others) else "nearly the same"
        detail = f"The other dataset has {same} prompt as {_named(family)}, in its {_named(others)}."
        yield _finding(FindingKind.DATASET_OVERLAP, family, detail, others)


def _in_question(entries: list[_Entry]) -> Iterator[Finding]:
    if is_conflict := not _agree(entries):
        answered = [entry for entry in entries if entry.responses or entry.expected_file]
        detail = f"One prompt has answers that disagree, in {_named(answered)}."
        yield _finding(FindingKind.CONFLICT, answered, detail)
    repeats: dict[object, list[_Entry]] = {}
    for entry in entries:
        repeats.setdefault((entry.prompt, is_conflict and (entry.responses, entry.expected_file)), []).append(entry)
    for same in repeats.values():
        if len(same) > 1:
            yield _finding(FindingKind.DUPLICATE, same, f"One prompt is repeated, in {_named(same)}.")


def _ids(entries: Sequence[_Entry]) -> list[UUID]:
    return [UUID(bytes=entry.id) for entry in entries[:_MOST_LISTED] if entry.id]


def _named(entries: Sequence[_Entry]) -> str:
    return f"example{'s' * (len(entries) > 1)} {_listed(str(entry.number) for entry in entries)}"


def _listed(names: Iterable[str]) -> str:
    shown = list(names)
    if len(shown) > _MOST_NAMED:
        shown[_MOST_NAMED:] = [f"{len(shown) - _MOST_NAMED:,} more"]
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else shown[0]
