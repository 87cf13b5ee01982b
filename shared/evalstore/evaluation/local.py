"""Evaluates a function on examples in memory, with no server."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import wraps
from itertools import groupby
from typing import Any, ParamSpec
from uuid import uuid4

from evalstore._internal.rows import Row
from evalstore.errors import Invalid
from evalstore.evaluation import fit
from evalstore.evaluation.functions import name_of
from evalstore.evaluation.gates import Evidence, failures
from evalstore.evaluation.output import trial_of
from evalstore.evaluation.progress import progress_bar
from evalstore.evaluation.results import WORST_SHOWN, Evaluation, mean_score
from evalstore.evaluation.runner import Agent, AnyEvaluator, ResultFields, Runner, definitions_of, run_blocking
from evalstore.evaluation.shuffling import shuffled
from evalstore.evaluation.tallies import Counted, Totals
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.evaluators import JUDGE, Evaluator, distinct
from evalstore.models.examples import Example, ExampleContent
from evalstore.models.runs import Gates
from evalstore.models.trials import MOST_REPEATS, OpenTrial, Trial, TrialArtifact, TrialResult

Arguments = ParamSpec("Arguments")


async def evaluate_async(
    dataset: Iterable[Example],
    agent: Agent,
    evaluators: Sequence[AnyEvaluator] | None = None,
    *,
    repeats: int = 1,
    shuffle_choices: bool = False,
    seed: int = 0,
    concurrency: int = 16,
    timeout: float = 180,
    gates: Gates | None = None,
    progress: bool = True,
    summary: bool = True,
) -> Evaluation:
    """Call `agent` with each example's task, and score its answers. Nothing is stored.

    An evaluator is a built-in's name or definition, a function of an example and an output, or a `Judge`.
    `timeout` is the seconds for each call of the agent or a scorer. `summary` prints the scores and worst examples.
    """
    examples = _numbered(dataset)
    if not (1 <= repeats <= MOST_REPEATS and concurrency >= 1 and timeout > 0):
        raise ValueError(f"repeats must be from 1 to {MOST_REPEATS}, and concurrency and timeout above 0.")
    named, own = definitions_of(evaluators or ())
    store = _InMemory(distinct(named) or fit.default_evaluators(fit.called_for(examples)), repeats)
    for each in store.definitions:
        if each.judge_agent or each.kind == JUDGE:
            raise Invalid(f"{each.name} needs a judge. With no server, pass Judge(ask, name={each.name!r}) for it.")

    async def batches() -> AsyncIterator[list[OpenTrial]]:
        for example in examples:
            yield [
                OpenTrial(example=_shuffled(example, seed, repeat) if shuffle_choices else example, repeat=repeat)
                for repeat in range(1, repeats + 1)
            ]

    async def read_file(example: Example, role: ArtifactRole) -> bytes:
        if not (read := getattr(dataset, "read_file", None)):
            raise Invalid("The example has a file, which only the Dataset that it came from can read. Pass that.")
        content: bytes = await asyncio.to_thread(read, example, role)
        return content

    with progress_bar(len(examples) * repeats, 0, is_wanted=progress) as advance:

        async def report(trial: OpenTrial, result: ResultFields) -> None:
            store.ended.append((trial.example, TrialResult(**result)))
            advance()

        await Runner(agent, store.definitions, own, read_file, timeout).run(batches(), report, concurrency)
    sample = [example.to_row() for example in examples[: fit.SAMPLE_SIZE]]
    evaluation = store.conclude(
        f"{name_of(agent)} on {getattr(dataset, 'name', 'the examples')}", sample, gates or Gates()
    )
    if summary:
        print(evaluation)
    return evaluation


def _blocking(function: Callable[Arguments, Any]) -> Callable[Arguments, Evaluation]:
    @wraps(function)
    def evaluate(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Evaluation:
        evaluation: Evaluation = run_blocking(function(*args, **kwargs))
        return evaluation

    evaluate.__name__ = evaluate.__qualname__ = "evaluate"
    return evaluate


evaluate = _blocking(evaluate_async)


@dataclass
class _InMemory:
    definitions: list[Evaluator]
    repeats: int
    ended: list[tuple[Example, TrialResult]] = field(default_factory=list)
    totals: Totals = field(default_factory=Totals)

    def conclude(self, title: str, sample: Sequence[Row], wanted: Gates) -> Evaluation:
        self.ended.sort(key=lambda trial: (trial[0].sequence_number, trial[1].repeat))
        totals = self.totals
        totals.add_evaluators(self.definitions)
        for _, trials in groupby(self.ended, key=lambda trial: trial[0].sequence_number):
            totals.count([Counted.of(result, self.definitions) for _, result in trials], self.definitions, self.repeats)
        warnings = [*fit.misfits(self.definitions, sample), *fit.mostly_skipped(self.definitions, totals.scores)]
        counts = (totals.ended, totals.succeeded, totals.failed, totals.unmeasured)
        return Evaluation(
            title, *counts, totals.scores, warnings, totals.usage, self.apply(wanted), self._worst(), self
        )

    def trials(self) -> Iterator[Trial]:
        return (self._described(example, result) for example, result in self.ended)

    def apply(self, wanted: Gates) -> list[str]:
        totals = self.totals
        found = failures(wanted, Evidence(totals.ended, totals.succeeded, totals.unmeasured, totals.scores))
        if wanted.fail_on_regression:
            found.append("With no server there is no earlier run to compare with, so a regression would go unseen.")
        return found

    def _worst(self) -> list[Trial]:
        scored = ((mean_score(result.scores), place) for place, (_, result) in enumerate(self.ended))
        low = heapq.nsmallest(WORST_SHOWN, (pair for pair in scored if pair[0] is not None and pair[0] < 1))
        faulty = (trial for trial in self.ended if trial[1].error or trial[1].score_errors)
        shown = [self.ended[place] for _, place in low] or [
            trial for trial, _ in zip(faulty, range(WORST_SHOWN), strict=False)
        ]
        return [self._described(*trial) for trial in shown]

    def _described(self, example: Example, result: TrialResult) -> Trial:
        files = {
            name: artifact and TrialArtifact(**dict(artifact), available=True)
            for name, artifact in (
                ("input_artifact", example.input_artifact),
                ("expected_artifact", example.expected_artifact),
            )
        }
        return trial_of(example.to_row(example.sequence_number), result, self.definitions, id=uuid4(), **files)


def _numbered(dataset: Iterable[Example]) -> list[Example]:
    """The examples, numbered afresh unless each has a sequence number of its own."""
    examples = [] if isinstance(dataset, str) else list(dataset)
    if isinstance(dataset, str) or not all(isinstance(example, Example) for example in examples):
        raise TypeError(
            "evaluate takes examples, such as load('file.csv'). For a stored dataset, use Client().evaluate."
        )
    if not examples:
        raise Invalid("There are no examples, so there is nothing to evaluate.")
    if len({example.sequence_number for example in examples} - {None}) == len(examples):
        return examples
    return [example.model_copy(update={"sequence_number": number}) for number, example in enumerate(examples, 1)]


def _shuffled(example: Example, seed: int, repeat: int) -> Example:
    return example.model_copy(update=vars(ExampleContent.from_row(shuffled(example.to_row(), seed, repeat))))
