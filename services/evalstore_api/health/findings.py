"""Decides from the outcomes and answers of trials which examples have a finding. It holds no text and does no I/O.

A reference is suspect if the agents' votes make another answer likelier than it. Each agent's vote is the log of how
much likelier it is to give an answer because that is right than by sharing a mistake. So a strong agent counts for more
than a weak one, and agreeing on "yes" for less than agreeing on "1,284".
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalstore.models.health import HealthKind

Integers = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

KINDS = list(HealthKind)
UNREAD, NO_ANSWER, AS_EXPECTED = range(3)
"""Any other answer is a hash."""

_LEAST_AGENTS = 2
_LEAST_TRIALS = 2
# Odds of 55 to 1. Few references are wrong, and agents tend to fail together, which their votes do not allow for.
_LEAST_VOTES = 4
# A small dataset says little about its agents, so each estimate starts from ten examples at a usual rate.
_PRIOR_EXAMPLES = 10
_USUAL_SKILL = 0.8
_USUAL_COINCIDENCE = 0.3
_HIGHEST_SKILL = 0.95
_LEAST_FLAKY_SHARE = 0.2
_MOST_FLAKES_OF_STEADY_AGENT = 10


class Outcome(IntEnum):
    PASSED = 1
    FAILED = 2
    AGENT_FAILED = 3
    """The agent gave no answer, but an error."""


class Trials(NamedTuple):
    """One item in each array for each trial, sorted by the first four. All of those count from 0."""

    example: Integers
    agent: Integers
    series: Integers
    """The same for an agent's runs whose outcomes should be the same."""
    run: Integers
    """In order of time, within a series."""
    outcome: Integers

    def where(self, mask: Mask) -> "Trials":
        return Trials._make(column[mask] for column in self)

    @property
    def examples(self) -> int:
        return int(self.example[-1]) + 1 if len(self.example) else 0


class Findings(NamedTuple):
    """One item in each array for each finding, in the order in which they are listed."""

    example: Integers
    kind: Integers
    """A place in `KINDS`."""
    answer: Integers
    """For a suspect reference, the answer that the agents agree on."""


class _Groups:
    """The runs of equal values in sorted columns."""

    def __init__(self, *columns: Integers) -> None:
        is_first = np.zeros(len(columns[0]), bool)
        is_first[:1] = True
        for column in columns:
            is_first[1:] |= column[1:] != column[:-1]
        self.first = np.flatnonzero(is_first)
        self.of = np.cumsum(is_first) - 1
        self.size = np.diff(self.first, append=len(is_first))

    def sum(self, values: Mask | Floats | Integers) -> Floats:
        return _sums(self.of, values, len(self.first))


def disputed(trials: Trials) -> Mask:
    """The failed trials of the examples that several agents fail, and fewer pass. `find` needs only their answers."""
    by_agent = _Groups(trials.example, trials.agent)
    passes, fails = (by_agent.sum(trials.outcome == each) for each in (Outcome.PASSED, Outcome.FAILED))
    example = trials.example[by_agent.first]
    failing, passing = (_sums(example, mask, trials.examples) for mask in (fails > passes, passes > fails))
    is_disputed: Mask = (failing >= _LEAST_AGENTS) & (failing > passing)
    mask: Mask = is_disputed[trials.example] & (trials.outcome == Outcome.FAILED)
    return mask


def find(trials: Trials, answers: Integers) -> Findings:
    """`answers` has those of the disputed trials, and is UNREAD elsewhere."""
    count = np.bincount(trials.example, minlength=trials.examples)
    passes = _sums(trials.example, trials.outcome == Outcome.PASSED, trials.examples)
    # An agent's errors say nothing of a reference, and come and go with its server.
    has_answered = trials.outcome != Outcome.AGENT_FAILED
    answered = trials.where(has_answered)
    votes, agreed = _votes(answered, answers[has_answered], trials.examples)
    strengths = {
        HealthKind.SUSPECT_REFERENCE: np.where(votes > _LEAST_VOTES, votes, 0),
        HealthKind.ALWAYS_FAILS: np.where((passes == 0) & (count >= _LEAST_TRIALS), count, 0),
        HealthKind.FLAKY: _flakiness(answered, trials.examples),
    }
    by_kind = np.stack([strengths[kind] for kind in KINDS])
    example = np.flatnonzero(by_kind.any(axis=0))
    kind = (by_kind[:, example] > 0).argmax(axis=0)
    order = np.lexsort((-by_kind[kind, example], kind))
    return Findings(example[order], kind[order], agreed[example[order]])


def _votes(trials: Trials, answers: Integers, examples: int) -> tuple[Floats, Integers]:
    """For each example, the best other answer's votes less the reference's, and that answer."""
    votes, agreed = np.zeros(examples), np.zeros(examples, np.int64)
    is_other = (answers < UNREAD) | (answers > AS_EXPECTED)
    if not is_other.any():
        return votes, agreed
    # An agent has one voice on an example, which its trials share.
    voices = _Groups(trials.example, trials.agent)
    example_of, agent_of = trials.example[voices.first], trials.agent[voices.first]
    right = voices.sum((trials.outcome == Outcome.PASSED) | (answers == AS_EXPECTED)) / voices.size
    other = np.flatnonzero(is_other)
    other = other[np.lexsort((answers[other], trials.example[other]))]

    # A claim is one agent's giving one other answer to one example.
    claims = _Groups(voices.of[other], answers[other])
    voice, answer = voices.of[other][claims.first], answers[other][claims.first]
    share, example, agent = claims.size / voices.size[voice], example_of[voice], agent_of[voice]
    rivals = _Groups(example, answer)
    rival_example, support = example[rivals.first], rivals.sum(share)

    habit = _habits(agent, answer, share)
    is_unanimous = (support >= _LEAST_AGENTS) & np.isclose(support, np.bincount(example_of)[rival_example])
    # Where all agree against the reference, it is not known who erred, so that is not held against their skill.
    undecided = _sums(agent, is_unanimous[rivals.of] * (1 - habit), int(agent_of.max()) + 1)
    skill = _estimate(_sums(agent_of, right, len(undecided)), np.bincount(agent_of) - undecided, _USUAL_SKILL)
    odds = 1 / (1 / np.minimum(skill, _HIGHEST_SKILL) - 1)
    coincidence = _coincidence(example, share, rivals, _sums(voice, share, len(right)), example_of)

    in_favour = rivals.sum(share * np.log(np.maximum(odds[agent] / np.maximum(coincidence, habit), 1)))
    against = _sums(example_of, right * np.log(np.maximum(odds[agent_of] / coincidence, 1)), examples)
    net = np.where(rivals.sum(share > 0.5) >= _LEAST_AGENTS, in_favour - against[rival_example], 0)
    by_votes = np.lexsort((-net, rival_example))
    best = by_votes[_Groups(rival_example[by_votes]).first]
    votes[rival_example[best]], agreed[rival_example[best]] = net[best], answer[rivals.first][best]
    return votes, agreed


def _habits(agent: Integers, answer: Integers, share: Floats) -> Floats:
    """For each claim, the share of its agent's other claims that have the same answer."""
    order = np.lexsort((answer, agent))
    same = _Groups(agent[order], answer[order])
    times = np.empty(len(order))
    times[order] = same.sum(share[order])[same.of]
    habits: Floats = (times - share) / (np.bincount(agent, share)[agent] + 3)
    return habits


def _coincidence(example: Integers, share: Floats, rivals: _Groups, by_voice: Floats, example_of: Integers) -> float:
    """How often two agents that both contradict a reference give the same answer."""
    examples = int(example_of[-1]) + 1
    pairs = _sums(example, share, examples) ** 2 - _sums(example_of, by_voice**2, examples)
    alike = _sums(example[rivals.first], rivals.sum(share) ** 2 - rivals.sum(share**2), examples)
    has_pairs = pairs > 1e-9
    return float(_estimate((alike[has_pairs] / pairs[has_pairs]).sum(), has_pairs.sum(), _USUAL_COINCIDENCE))


def _flakiness(trials: Trials, examples: int) -> Floats:
    """For each example, the sum of the rarer outcome's shares in the series in which it is flaky.

    It is flaky where it both passes and fails in one run, or changes between runs and changes back. One lasting change
    is the agent's progress or regression.
    """
    in_run = _Groups(trials.example, trials.run)
    passes = in_run.sum(trials.outcome == Outcome.PASSED)
    example = trials.example[in_run.first]
    in_series = _Groups(example, trials.series[in_run.first])
    is_mixed = (passes > 0) & (passes < in_run.size)
    has_changed = np.diff(passes > 0, prepend=False)
    has_changed[in_series.first] = False
    passed = in_series.sum(passes) / in_series.sum(in_run.size)
    rarer = np.minimum(passed, 1 - passed).round(9)
    could_vary = (in_series.sum(in_run.size > 1) > 0) | (in_series.size > 2)
    is_flaky = ((in_series.sum(is_mixed) > 0) | (in_series.sum(has_changed) > 1)) & (rarer >= _LEAST_FLAKY_SHARE)
    example, series = example[in_series.first], trials.series[in_run.first][in_series.first]
    # An agent that varies on many examples says little of one on which all the others are steady.
    is_lone = (_sums(example, is_flaky, examples) == 1) & (_sums(example, could_vary, examples) > 2)
    is_noisy = np.bincount(series, is_flaky) > _MOST_FLAKES_OF_STEADY_AGENT
    return _sums(example, (is_flaky & ~(is_lone[example] & is_noisy[series])) * rarer, examples)


def _estimate(hits: Any, examples: Any, usual: float) -> Any:
    return (hits + usual * _PRIOR_EXAMPLES) / (examples + _PRIOR_EXAMPLES)


def _sums(groups: Integers, values: Mask | Floats | Integers, count: int) -> Floats:
    return np.bincount(groups, values, count).astype(np.float64, copy=False)
