from collections import Counter

import pytest

from tests.faults.calls import FAILED, SUCCEEDED, UNKNOWN
from tests.faults.campaign import campaign
from tests.faults.strikes import Fault

FAULTS = [
    Fault("kill", "replica", 0, "event committed, not published"),
    Fault("kill", "replica", 0, "file uploaded, not linked"),
    Fault("kill", "replica", 0, "file admitted, not acknowledged"),
    Fault("kill", "replica", 0, "queue write committed, not acknowledged"),
    Fault("kill", "replica", 0, "batch submitted, not acknowledged"),
    Fault("kill", "postgres"),
    Fault("kill", "rabbitmq", moment="work committed, not published"),
    Fault("kill", "s3"),
    Fault("pause", "worker"),
    Fault("pause", "postgres"),
    Fault("reset", "rabbitmq"),
    Fault("lose_commit_replies", "postgres"),
    # The lost session holds the dataset's lock.
    Fault("black_hole", "postgres", moment="write made, not committed"),
    Fault("black_hole", "rabbitmq", moment="trial submitted, not acknowledged"),
]


@pytest.mark.timeout(600)
async def test_every_promise_is_kept_under_faults_and_service_resumes_after_each(cluster):
    result = await campaign(cluster, FAULTS, seed=1)

    assert result.findings == []
    outcomes = Counter(call.outcome for call in result.journal.calls)
    assert outcomes[SUCCEEDED] > 50
    assert outcomes[FAILED] + outcomes[UNKNOWN] > 0
