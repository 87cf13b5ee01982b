"""Scores a long response in a child process. It is apart from `scoring`, so that the child loads no agent client."""

import resource
from collections.abc import Sequence

from evalstore.evaluation.scoring import Check
from evalstore_runtime.subprocesses import Parent

# Ends the child even if the worker that would have ended it is killed.
_CPU_SECONDS = 60


def send_scores(parent: Parent, checks: Sequence[Check]) -> None:
    """Each score is sent as soon as it is known, so that it counts even if a later evaluator is cut off."""
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    for place, check in enumerate(checks):
        parent.send((place, check.result()))
