"""Puts findings into words, with the answers behind them and the trial from which each could be accepted."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import numpy as np

from evalstore._internal import exact_json
from evalstore._internal.choices import letter_of
from evalstore._internal.readable import READABLE, call_text
from evalstore._internal.rows import Row
from evalstore.evaluation.final_answers import references_open_to, stored_letter
from evalstore.evaluation.output import outputs_of
from evalstore.evaluation.scoring import references_of
from evalstore.models.health import GivenAnswer, HealthFinding, HealthKind
from evalstore_api.core.operation import Call
from evalstore_api.health import queries
from evalstore_api.health.evidence import Evidence, agent_of, answer_in
from evalstore_api.health.findings import AS_EXPECTED, KINDS, NO_ANSWER, Findings, Outcome
from evalstore_api.runs.queries import trials
from evalstore_api.runs.queries.trials import StoredTrial, TrialKey
from evalstore_api.runs.state import RunState
from evalstore_api.runs.trials import as_given

_MOST_ANSWERS = 5
_EXCERPT = 600
_NAMEABLE = re.compile(r"-?[\d.]{1,20}|[A-Z]{1,2}")
"""A number or a choice's letter. Other answers are reduced to words that would not read well."""


class _Trial(NamedTuple):
    length: int
    position: int
    """In the evidence."""
    run: int
    series: int
    agent: str
    outcome: int
    answer: int


class _Shown(NamedTuple):
    """What is kept of a trial once it has been read."""

    answer: GivenAnswer
    final: str | None
    prompt: str
    reference: str | None


def agent_names(jobs: Sequence[RunState]) -> list[str]:
    """For each run. A model is named only where it tells two agents apart."""
    agents = {agent_of(job) for job in jobs}
    return [
        f"{name} ({model})" if model and any(other == name and its != model for other, its in agents) else name
        for name, model in map(agent_of, jobs)
    ]


async def describe(call: Call, evidence: Evidence, found: Findings, version: int) -> list[HealthFinding]:
    """An example that has been purged meanwhile is left out."""
    tried = await _trials_of(call, evidence, found)
    grouped = [_by_answer(each, agreed) for each, agreed in zip(tried, found.answer.tolist(), strict=True)]
    example_ids = [evidence.trial_at(each[0].position)[0] for each in tried]
    shown = await _read(call, evidence, [group for groups in grouped for group in groups])
    async with call.connection() as connection:
        numbers = await queries.sequence_numbers(connection, example_ids, version)

    findings = []
    for example_id, kind, its_trials, groups in zip(example_ids, found.kind.tolist(), tried, grouped, strict=True):
        answers = [shown[position] for group in groups if (position := min(group).position) in shown]
        if len(answers) < len(groups) or example_id not in numbers:
            continue
        finding = HealthFinding(
            kind=KINDS[kind],
            example_id=example_id,
            detail=_detail(KINDS[kind], its_trials, answers[0]),
            sequence_number=numbers[example_id],
            version=version,
            prompt=answers[0].prompt,
            reference=answers[0].reference,
            trials=len(its_trials),
            passed=sum(trial.outcome == Outcome.PASSED for trial in its_trials),
            answers=[each.answer for each in answers],
        )
        findings.append(finding)
    return findings


async def _trials_of(call: Call, evidence: Evidence, found: Findings) -> list[list[_Trial]]:
    """Of each finding's example."""
    table, names = evidence.trials, agent_names(evidence.jobs)
    positions = np.flatnonzero(np.isin(table.example, found.example))
    answers, lengths = await evidence.answers(call, positions)
    columns = (table.example, table.run, table.series, table.outcome)
    by_example: defaultdict[int, list[_Trial]] = defaultdict(list)
    for example, run, series, outcome, answer, length, position in zip(
        *(column[positions].tolist() for column in columns),
        answers.tolist(),
        lengths.tolist(),
        positions.tolist(),
        strict=True,
    ):
        by_example[example].append(_Trial(length, position, run, series, names[run], outcome, answer))
    return [by_example[example] for example in found.example.tolist()]


def _by_answer(tried: Sequence[_Trial], agreed: int) -> list[list[_Trial]]:
    """The trials with each of the commonest answers. The one that the agents agree on is first."""
    groups: defaultdict[tuple[int, int], list[_Trial]] = defaultdict(list)
    for trial in tried:
        groups[trial.outcome, trial.answer].append(trial)
    ranked = sorted(
        groups, key=lambda key: (key != (Outcome.FAILED, agreed), -len(_agents(groups[key])), -len(groups[key]))
    )
    return [groups[key] for key in ranked[:_MOST_ANSWERS]]


async def _read(call: Call, evidence: Evidence, groups: Sequence[list[_Trial]]) -> dict[int, _Shown]:
    """The shortest trial of each group, by its position."""
    wanted: defaultdict[int, dict[tuple[UUID, int], list[_Trial]]] = defaultdict(dict)
    for group in groups:
        wanted[min(group).run][evidence.trial_at(min(group).position)] = group
    shown = {}
    for run, by_key in wanted.items():
        job = evidence.jobs[run]
        keys = [TrialKey(example_id, repeat, 0) for example_id, repeat in by_key]
        while keys:
            async with call.connection() as connection:
                stored, used = await trials.read(connection, job, keys)
            for trial in stored:
                group = by_key[trial.result.example_id, trial.result.repeat]
                shown[min(group).position] = _show(job, trial, group)
            keys = keys[used:]
    return shown


def _show(job: RunState, trial: StoredTrial, group: Sequence[_Trial]) -> _Shown:
    example, result, outputs = trial.example, trial.result, outputs_of(trial.result)
    given, answer = as_given(job, example, result.repeat), answer_in(job, example, result.repeat, outputs)
    if result.error or not outputs:
        text = result.error.message if result.error else ""
    elif answer.is_tool_call or not outputs[answer.turn].text:
        text = "\n".join(call_text(dict(made)) for made in outputs[answer.turn].tool_calls)
    elif example.choices and not answer.turn and (letter := stored_letter(outputs[0].text, example, given)):
        text = _choice_text(example, letter)
    else:
        text = outputs[answer.turn].text
    passed = group[0].outcome == Outcome.PASSED
    into = [] if passed or answer.turn else references_open_to(result, example, given, job.definitions)
    shown = GivenAnswer(
        text=_excerpt(text),
        turn=answer.turn + 1,
        passed=passed,
        agents=_agents(group),
        run_id=job.id,
        trial_id=trial.id,
        repeat=result.repeat,
        # Taking the part of the answer that was not at fault would fix nothing.
        into=[each for each in into if (each == "expectedToolCalls") == answer.is_tool_call],
    )
    reference = _reference_text(example, answer.turn, prefers_calls=answer.is_tool_call)
    return _Shown(shown, answer.text, _excerpt(example.prompt), reference and _excerpt(reference))


def _reference_text(example: Row, turn: int, *, prefers_calls: bool) -> str | None:
    expected = references_of(example).turns[turn]
    texts = [text for text in (expected.response, *expected.accepted_responses) if text]
    if example.choices and not turn:
        texts = [_choice_text(example, letter) for letter in texts]
    calls = READABLE["expectedToolCalls"](list(map(dict, expected.tool_calls)))
    assertions = READABLE["assertions"](list(map(dict, expected.assertions)))
    return (prefers_calls and calls) or "\n".join(texts) or calls or assertions or None


def _choice_text(example: Row, letter: str) -> str:
    choices = exact_json.loads(example.choices or "[]")
    return next((f"{letter}. {text}" for place, text in enumerate(choices) if letter_of(place) == letter), letter)


def _excerpt(text: str) -> str:
    """A worked answer has its result at the end, so it is the middle that goes."""
    text, half = text.strip(), _EXCERPT // 2
    return text if len(text) <= _EXCERPT else f"{text[: half - 3]} … {text[-half:]}"


def _agents(tried: Sequence[_Trial]) -> list[str]:
    return sorted({trial.agent for trial in tried})


def _detail(kind: HealthKind, tried: Sequence[_Trial], first: _Shown) -> str:
    if kind is not HealthKind.SUSPECT_REFERENCE:
        return _of_flaky(tried) if kind is HealthKind.FLAKY else _of_failing(tried, first)
    return f"{_agreement(tried, first)}, which is not the reference."


def _agreement(tried: Sequence[_Trial], first: _Shown) -> str:
    said = f"answer {first.final}" if _NAMEABLE.fullmatch(first.final or "") else "give the same answer"
    return f"{len(first.answer.agents)} of {len(_agents(tried))} agents {said}"


def _of_failing(tried: Sequence[_Trial], first: _Shown) -> str:
    agents = _agents(tried)
    lead = f"All {len(tried)} trials failed, {f'of {len(agents)} agents' if agents[1:] else f'all of {agents[0]}'}."
    if all(trial.outcome == Outcome.AGENT_FAILED for trial in tried):
        return f"{lead} Each ended in an error of the agent's."
    if any(trial.answer == AS_EXPECTED and trial.outcome == Outcome.FAILED for trial in tried):
        return f"{lead} The reference's answer fails too, so its wording or the evaluator may be too strict."
    if first.final and first.answer.agents[1:]:
        return f"{lead} {_agreement(tried, first)}, so check the reference. It may also be a shared mistake."
    return f"{lead} The task may be unclear or lack something, or just be hard."


def _of_flaky(tried: Sequence[_Trial]) -> str:
    by_series: defaultdict[int, list[_Trial]] = defaultdict(list)
    for trial in tried:
        if trial.outcome != Outcome.AGENT_FAILED:
            by_series[trial.series].append(trial)
    passing = {series: [t for t in its if t.outcome == Outcome.PASSED] for series, its in by_series.items()}
    series = max(by_series, key=lambda each: min(len(passing[each]), len(by_series[each]) - len(passing[each])))
    its, passed = by_series[series], passing[series]
    lead = f"{its[0].agent} passed {len(passed)} of its {len(its)} trials."
    failing = {trial.answer for trial in its if trial.outcome == Outcome.FAILED} - {NO_ANSWER}
    if failing.intersection(trial.answer for trial in passed):
        return f"{lead} The same answer both passed and failed, so its wording or the evaluator decides."
    return f"{lead} The task may have more than one fair reading."
