"""The outcome of an evaluation as its caller sees it: scores, gates, a summary, and reports for CI."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol
from uuid import UUID
from xml.etree import ElementTree

from evalstore._internal import safe_text
from evalstore._internal.extras import needs_extra
from evalstore.evaluation.scoring import mean
from evalstore.models.agents import Usage
from evalstore.models.runs import ANY_EVALUATOR, Difference, Gates, Run, RunStatus, ScoreSummary
from evalstore.models.trials import Trial

if TYPE_CHECKING:
    import pandas as pd

WORST_SHOWN = 5

_EXCERPT = 80
_MARKDOWN_MARK = re.compile(r"[!-/:-@\[-`{-~]")


class Store(Protocol):
    """Where an evaluation's trials are kept: on a server, or in memory."""

    def trials(self) -> Iterator[Trial]: ...

    def apply(self, gates: Gates) -> list[str]:
        """A sentence for each gate that fails or lacks evidence."""


@dataclass(repr=False)
class Evaluation:
    """What `evaluate` returns."""

    title: str
    total: int
    succeeded: int
    failed: int
    unmeasured: int
    scores: Mapping[str, ScoreSummary]
    """For each evaluator, its `mean`, the interval from `low` to `high`, `pass_at_k`, `pass_hat_k` and the counts."""
    warnings: Sequence[str]
    usage: Usage | None
    gate_failures: Sequence[str]
    worst: Sequence[Trial]
    """A few of the trials with the lowest scores, or else of those that lack one."""
    _store: Store = field(compare=False)
    run: Run | None = None
    """The stored run, with its baseline, cost and the rest. None if there is no server."""
    url: str | None = None
    """The run's page."""

    @classmethod
    def of(cls, run: Run, dataset: str, url: str, worst: Sequence[Trial], store: Store) -> Evaluation:
        failures = run.gate_failures
        if not run.status.is_complete:
            ended = f"The run is {run.status}, with {run.succeeded + run.failed:,} of {run.total:,} trials."
            failures = [f"{ended} {run.error.message}" if run.error else ended]
        counts = (run.total, run.succeeded, run.failed, run.unmeasured)
        title = f"{run.target_agent} on {dataset}, version {run.version}"
        return cls(title, *counts, run.scores, run.warnings, run.usage, failures, worst, store, run, url)

    @property
    def id(self) -> UUID | None:
        """The stored run's id. None if there is no server."""
        return self.run.id if self.run else None

    @property
    def status(self) -> RunStatus:
        """The run's status."""
        if self.run:
            return self.run.status
        has_warnings = self.failed or any(score.errors for score in self.scores.values())
        return RunStatus.COMPLETED_WITH_WARNINGS if has_warnings else RunStatus.COMPLETED

    @property
    def differences(self) -> Mapping[str, Difference]:
        """For each evaluator, the comparison with the baseline."""
        return self.run.differences if self.run else {}

    def trials(self) -> Iterator[Trial]:
        """The trials, in sequence order."""
        return self._store.trials()

    def require(
        self,
        *,
        fail_under: float | Mapping[str, float] | None = None,
        fail_on_regression: bool | None = None,
        max_errors: float | None = None,
    ) -> None:
        """Raise an AssertionError unless the gates pass. A stored run that fails one is not used as a baseline.

        `fail_under` is the least mean for every evaluator, or for each by name. With no arguments, the gates are those
        that the run already has.
        """
        __tracebackhide__ = True  # pytest then shows the failure at the caller's line.
        floors = {ANY_EVALUATOR: fail_under} if isinstance(fail_under, int | float) else fail_under
        gates = {"fail_under": floors, "fail_on_regression": fail_on_regression, "max_errors": max_errors}
        if (given := {name: value for name, value in gates.items() if value is not None}) and self.status.is_complete:
            self.gate_failures = self._store.apply(Gates.model_validate(given))
        if self.gate_failures:
            raise AssertionError(f"{' '.join(self.gate_failures)}\n\n{self._summary()}")

    def to_pandas(self) -> pd.DataFrame:
        """A row for each trial, with a column for each evaluator."""
        with needs_extra("pandas"):
            import pandas as pd

        frame = pd.DataFrame(map(_record, self.trials()), columns=list(_COLUMNS))
        scores = pd.DataFrame(list(frame.pop("scores")), columns=list(self.scores), dtype=float)
        return frame.join(scores.rename(columns={name: f"{name} score" for name in frame.columns}))

    def to_markdown(self) -> str:
        """A summary for a pull request. Users' and agents' text in it stays text."""
        lines = [f"### {'Failed' if self.gate_failures else 'Passed'}: {_plain(self.title)}", ""]
        lines += [f"- {_plain(sentence)}" for sentence in (self._counts(), *self.gate_failures, *self.warnings)]
        lines += _markdown_table(self._score_rows())
        if self.worst:
            lines += _markdown_table(
                [("Worst examples", "Response", "Expected", "Scores"), *map(_worst_row, self.worst)]
            )
        return "\n".join([*lines, "", f"[The whole run](<{self.url}>)\n" if self.url else ""])

    def to_junit(self) -> str:
        """JUnit XML with a test case for each evaluator, and one for the run. They fail exactly if a gate does."""
        failures: dict[str, list[str]] = {name: [] for name in (*self.scores, "the run")}
        for sentence in self.gate_failures:
            words = {word.rstrip(".,") for word in sentence.split()}
            for name in words.intersection(self.scores) or ["the run"]:
                failures[name].append(safe_text.one_line(sentence))
        title, failing = safe_text.one_line(self.title), sum(map(bool, failures.values()))
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(root, "testsuite", name=title, tests=str(len(failures)), failures=str(failing))
        for name, sentences in failures.items():
            case = ElementTree.SubElement(suite, "testcase", classname=title, name=name)
            if sentences:
                ElementTree.SubElement(case, "failure", message=" ".join(sentences)).text = self._summary()
        ElementTree.SubElement(suite, "system-out").text = str(self)
        ElementTree.indent(root)
        # XML has no form for these two characters.
        return re.sub("[\ufffe\uffff]", "\ufffd", ElementTree.tostring(root, "unicode", xml_declaration=True)) + "\n"

    def __str__(self) -> str:
        return "\n".join([self._summary(), *(f"Failed: {safe_text.one_line(text)}" for text in self.gate_failures)])

    def __repr__(self) -> str:
        means = ", ".join(f"{name} {_figure(score.mean)}" for name, score in self.scores.items())
        return f"<Evaluation of {self.title}: {means}>"

    def _summary(self) -> str:
        rows = self._score_rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [f"{self.title}: {self._counts()}", *self.warnings, ""]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if self.worst:
            lines += ["", "Worst examples:"]
        for prompt, response, expected, scores in map(_worst_row, self.worst):
            lines += [f"  {prompt}", f"     response  {response}"]
            lines += [f"     {label}  {text}" for label, text in (("expected", expected), ("scores  ", scores)) if text]
        return "\n".join(map(safe_text.one_line, lines + (["", self.url] if self.url else [])))

    def _counts(self) -> str:
        if self.run and self.run.withheld:
            return "The trials are held out."
        counts = [f"{self.total:,} trial{'s' * (self.total != 1)}"]
        if self.failed > self.unmeasured:
            counts.append(f"{self.failed - self.unmeasured:,} failed")
        if self.unmeasured:
            counts.append(f"{self.unmeasured:,} not measured")
        if self.usage:
            counts.append(f"{self.usage.input_tokens + self.usage.output_tokens:,} tokens")
        if self.run and self.run.cost is not None:
            counts.append(f"${self.run.cost:,.4f} at list price")
        return ", ".join(counts) + "."

    def _score_rows(self) -> list[Sequence[str]]:
        """A heading and a row for each evaluator, without the columns that have nothing to say."""
        rows = [("Evaluator", "Mean", "95% interval", "pass@k", "pass^k", "Change", "Scored", "Skipped", "Errors")]
        for name, score in self.scores.items():
            interval = "" if score.low is None else f"{_figure(score.low)} to {_figure(score.high)}"
            passes = ["" if share is None else _figure(share) for share in (score.pass_at_k, score.pass_hat_k)]
            change = ""
            if difference := self.differences.get(name):
                change = f"{difference.difference:+.3f}{' (regressed)' * difference.regressed}"
            scored, skipped, errors = (f"{n:,}" if n else "" for n in (score.scored, score.skipped, score.errors))
            figures = (_figure(score.mean), interval, passes[0], passes[1], change)
            rows.append((name, *figures, scored, skipped, errors))
        columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
        return list(zip(*columns, strict=True))


_COLUMNS = (
    *("sequence_number", "repeat", "example_id", "key", "prompt", "expected_response", "response", "tool_calls"),
    *("measured", "error", "latency_ms", "input_tokens", "output_tokens", "tags", "split", "metadata"),
    *("score_reasons", "score_errors", "scores"),
)


def mean_score(scores: Mapping[str, float | None]) -> float | None:
    return mean(list(scores.values()))


def _record(trial: Trial) -> list[object]:
    fields = vars(trial) | {
        "example_id": str(trial.example_id) if trial.example_id.int else None,
        "tool_calls": list(map(dict, trial.tool_calls)),
        "error": trial.error and trial.error.message,
        "input_tokens": trial.usage and trial.usage.input_tokens,
        "output_tokens": trial.usage and trial.usage.output_tokens,
        "score_errors": {name: error.message for name, error in trial.score_errors.items()},
    }
    return [fields[name] for name in _COLUMNS]


def _figure(score: float | None) -> str:
    return "-" if score is None else f"{score:.3f}"


def _worst_row(trial: Trial) -> tuple[str, str, str, str]:
    calls = [f"Calls {call.name}." for call in trial.tool_calls]
    said = trial.error.message.partition("\n")[0] if trial.error else " ".join([trial.response or "", *calls])
    scores = [f"{name} {score:.3g}" for name, score in trial.scores.items() if score is not None]
    scores += [f"{name}: {error.message.partition(chr(10))[0]}" for name, error in trial.score_errors.items()]
    return (
        f"#{trial.sequence_number} {safe_text.excerpt(trial.prompt, _EXCERPT)}",
        safe_text.excerpt(said, 2 * _EXCERPT if trial.error else _EXCERPT),
        safe_text.excerpt(trial.expected_response or "", _EXCERPT),
        safe_text.excerpt(", ".join(scores), 2 * _EXCERPT),
    )


def _plain(text: str) -> str:
    # The joiner keeps a forge from turning @name, #12 or an address into a mention or a link.
    unlinked = re.sub(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)", "\u2060", safe_text.one_line(text))
    return _MARKDOWN_MARK.sub(lambda mark: mark[0] if mark[0] in ".,;?%'\"/" else f"\\{mark[0]}", unlinked)


def _markdown_table(rows: Sequence[Sequence[str]]) -> list[str]:
    heading, *body = (f"| {' | '.join(map(_plain, row))} |" for row in rows)
    return ["", heading, "|" + "---|" * len(rows[0]), *body]
