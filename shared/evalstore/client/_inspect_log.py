"""Reads an Inspect log as a run: what was tested, on which examples, and each trial's result."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from evalstore._internal.extras import needs_extra
from evalstore.client._inspect_trials import LoggedScore, evaluator_name, outcome_of, scores_of
from evalstore.client._labels import source_labels
from evalstore.dataset._files import first_fault
from evalstore.dataset._sample_source import SOURCE, SampleSource, asked_digest
from evalstore.errors import Invalid, NotFound
from evalstore.models.generations import JobError
from evalstore.models.trials import MOST_REPEATS, TrialResult

with needs_extra("inspect"):
    from inspect_ai.log import EvalLog, EvalSample, EvalSpec, read_eval_log

UNKNOWN_BRANCH = "unknown"


@dataclass(frozen=True)
class LoggedExample:
    sample_id: str
    digest: str
    """As the sample's source has it."""
    asked: str
    """The digest of the sample as it was run."""


@dataclass(frozen=True)
class LoggedRun:
    dataset_id: UUID
    version: int
    task: str
    model: str
    repeats: int
    labels: dict[str, str]
    evaluators: list[str]
    examples: dict[UUID, LoggedExample]
    unlogged: list[str]
    """The ids of the samples that were to be run, and of which the log has no epoch."""
    results: list[bytes]
    """Each is a TrialResult as JSON."""
    digest: str
    """The same for a log in either format, and another once its scores are edited."""


def read_log(path: Path, wanted: Collection[str]) -> LoggedRun:
    """`wanted` names the scores or scorers to keep, or is empty for all."""
    log = _read(path)
    spec, samples = log.eval, sorted(log.samples or (), key=lambda sample: (str(sample.id), sample.epoch))
    if not samples:
        raise Invalid(f"{path} has no samples. The eval ended before its first, or was run with log_samples=False.")
    if (repeats := max(spec.config.epochs or 1, *(sample.epoch for sample in samples))) > MOST_REPEATS:
        raise Invalid(f"{path} has {repeats} epochs, and a run has at most {MOST_REPEATS} repeats.")
    sources = [_source_of(sample) for sample in samples]
    if len({(source.dataset_id, source.version) for source in sources}) > 1:
        raise Invalid(f"{path} has samples of several datasets or versions, and a run is of one. Give each a task.")

    examples: dict[UUID, LoggedExample] = {}
    results, scorers = [], _scorers_by_evaluator(spec, samples, wanted)
    for sample, source in zip(samples, sources, strict=True):
        if source.example_id is None:
            raise edited(str(sample.id), "is not an example of the stored dataset")
        logged = LoggedExample(str(sample.id), source.digest, asked_digest(sample))
        if (first := examples.setdefault(source.example_id, logged)) != logged:
            raise edited(logged.sample_id, f"was made from the same example as sample {first.sample_id!r}")
        results.append(_result(sample, source.example_id, scorers))
    planned = {str(sample_id) for sample_id in spec.dataset.sample_ids or ()}
    digest = hashlib.sha256(spec.eval_id.encode())
    for result in results:
        digest.update(result)
    return LoggedRun(
        dataset_id=sources[0].dataset_id,
        version=sources[0].version,
        task=spec.task,
        model=spec.model,
        repeats=repeats,
        labels=_labels(spec),
        evaluators=list(scorers),
        examples=examples,
        unlogged=sorted(planned - {example.sample_id for example in examples.values()}),
        results=results,
        digest=digest.hexdigest()[:32],
    )


def edited(sample_id: str, fault: str) -> Invalid:
    return Invalid(
        f"Sample {sample_id!r} {fault}, so the dataset was edited after it was loaded. A run is of stored examples as "
        "they are. Push the edited dataset, load it again, and run the eval on that."
    )


def _read(path: Path) -> EvalLog:
    if not path.is_file():
        raise NotFound(f"There is no file {path}.")
    if path.suffix not in (".eval", ".json"):
        raise Invalid(f"{path} is not an Inspect log, whose name ends in .eval or .json.")
    try:
        return read_eval_log(path.resolve(), resolve_attachments="core")
    except OSError:
        raise
    except Exception as error:  # Inspect passes on whatever its zip, JSON and model libraries raise.
        cause = first_fault(error) if isinstance(error, ValidationError) else f"{type(error).__name__}: {error}"
        raise Invalid(f"{path} is not an Inspect log, or is damaged ({cause[:200]}).") from error


def _source_of(sample: EvalSample) -> SampleSource:
    try:
        return SampleSource.model_validate(sample.metadata.get(SOURCE))
    except ValidationError:
        raise Invalid(
            f"Sample {str(sample.id)!r} does not say which stored example it came from, as its metadata has no "
            f"{SOURCE}. Import the dataset, and run the eval on Client().load(NAME).to_inspect()."
        ) from None


def _scorers_by_evaluator(spec: EvalSpec, samples: list[EvalSample], wanted: Collection[str]) -> dict[str, str]:
    """The name of each of the run's evaluators, to that of the scorer which gives it."""
    scores = [score for sample in samples for score in scores_of(sample)]
    # A scorer of dicts leaves a whole sample unscored with a single value, which is no evaluator of its own.
    with_keys = {score.scorer for score in scores if score.name != score.scorer}
    found = {s.name: s.scorer for s in scores if not (s.is_missing and s.name in with_keys)}
    if any(sample.error for sample in samples):
        # A scorer that never gave a value must show as unmeasured, and not be missing from the run.
        declared = [each.score_name or each.name.rpartition("/")[2] for each in spec.scorers or ()]
        found |= {name: name for name in declared if name not in found.values()}
    if unknown := set(wanted) - {*found, *found.values(), *map(evaluator_name, found)}:
        raise Invalid(f"The log has no score {min(unknown)!r}. It has {', '.join(found) or 'none'}.")
    kept: dict[str, str] = {}
    for name, scorer in found.items():
        if not wanted or not {name, scorer, evaluator_name(name)}.isdisjoint(wanted):
            if evaluator_name(name) in kept:
                raise Invalid(f"Two of the log's scores would be named {evaluator_name(name)}. Rename {name!r}.")
            kept[evaluator_name(name)] = scorer
    return kept


def _result(sample: EvalSample, example_id: UUID, scorers: dict[str, str]) -> bytes:
    fields, scorer_error = outcome_of(sample)
    label = f"Sample {str(sample.id)!r}"
    # A trial that failed scores 0, unless Inspect was told to score it all the same.
    if fields.get("measured", True) and (sample.scores or "error" not in fields):
        fields |= _score_fields(label, scores_of(sample), scorers, scorer_error)
    try:
        result = TrialResult(example_id=example_id, repeat=sample.epoch, **fields)
    except ValidationError as error:
        raise Invalid(f"{label} cannot be stored ({first_fault(error)}).") from None
    return result.model_dump_json(exclude_unset=True).encode()


def _score_fields(
    label: str, logged: Iterable[LoggedScore], scorers: dict[str, str], scorer_error: JobError | None
) -> dict[str, Any]:
    given = {evaluator_name(score.name): score for score in logged}
    scores: dict[str, float | None] = {}
    reasons, errors = {}, {}
    for name, scorer in scorers.items():
        score = given.get(name)
        if not score and (whole := given.get(evaluator_name(scorer))) and whole.is_missing:
            score = whole
        if fault := score.fault if score else scorer_error:
            errors[name] = fault
            continue
        scores[name] = score.number(label) if score and not score.is_missing else None
        if score and score.reason:
            reasons[name] = score.reason
    return {"scores": scores, "score_reasons": reasons or None, "score_errors": errors or None}


def _labels(spec: EvalSpec) -> dict[str, str]:
    """A log has a commit and no branch. With no branch, a run of any commit could become the main branch's baseline."""
    here, labels = source_labels(), {"inspect_eval": spec.eval_id, "inspect_task": spec.task[:250]}
    if not (revision := spec.revision):
        return labels | {name: value for name, value in here.items() if name == "branch"}
    if not here.get("commit", "").startswith(revision.commit):
        here = {"branch": UNKNOWN_BRANCH, "commit": revision.commit}
    return labels | here | ({"dirty": "true"} if revision.dirty else {})
