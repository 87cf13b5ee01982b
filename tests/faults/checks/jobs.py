"""Every job has ended, in a state that says what happened."""

from collections import defaultdict
from statistics import fmean

import pytest

_GENERATIONS = """
    select g.*, saved.examples, saved.versions, exists (select from drafts where generation_id = g.id) as has_drafts,
        exists (select from datasets where id = g.dataset_id) as has_dataset
    from generations g left join (
        select source::jsonb ->> 'generationId' as id, count(*) as examples, count(distinct valid_from) as versions
        from example_revisions group by 1
    ) saved on saved.id = g.id::text
"""


async def findings(cluster, _):
    for generation in await cluster.sql(_GENERATIONS):
        if fault := _fault_of_generation(generation):
            yield f"The {generation['status']} generation {generation['id']} {fault}."
    api = cluster.apis[0]
    for run in await api.everything("/runs"):
        if fault := _fault_of_run(run, await api.everything(f"/runs/{run['id']}/trials")):
            yield f"The {run['status']} run {run['id']} {fault}."
    for (run_id,) in await cluster.sql("select distinct run_id from run_slots"):
        yield f"The run {run_id} still has slots."


def _fault_of_generation(job):
    if not job["finished_at"] or job["has_drafts"]:
        return "has not ended"
    if job["has_dataset"] and (job["examples"] or 0, job["versions"] or 0) != (job["created"], min(job["created"], 1)):
        return f"reports {job['created']} examples, and saved {job['examples']} in {job['versions']} versions"
    # No outage here is as long as a generation's deadline, so only a full quota excuses a shortfall.
    is_excused = job["status"] == "cancelled" or job["error_code"] == "DATASET_ARTIFACT_TOTAL_BYTES_CAP_REACHED"
    if not is_excused and (job["status"], job["created"]) != ("succeeded", job["requested"]):
        return f"made {job['created']} of {job['requested']} examples: {job['error_message']}"
    return None


def _fault_of_run(run, trials):
    errors = [trial["error"] for trial in trials if trial["status"] == "failed"]
    if not run["status"].startswith("completed"):
        return f"did not complete: {run['error']}"
    if (run["total"], run["succeeded"], run["failed"]) != (len(trials), len(trials) - len(errors), len(errors)):
        return "has totals that differ from its trials"
    if run["unmeasured"] != sum(not trial["measured"] for trial in trials):
        return "has a count of unmeasured trials that differs from its trials"
    if len({(trial["exampleId"], trial["repeat"]) for trial in trials}) != len(trials):
        return "has a trial twice"
    for name, summary in run["scores"].items():
        if (summary["mean"], summary["scored"]) != pytest.approx(_mean_and_count(trials, name)):
            return f"has a mean for {name} that differs from its trials"
    # The load may remove a file that a run was about to use.
    if unexcused := [error for error in errors if error["code"] != "ARTIFACT_NO_LONGER_AVAILABLE"]:
        return f"lost a trial to a passing fault: {unexcused[0]}"
    return None


def _mean_and_count(trials, evaluator):
    by_example = defaultdict(list)
    for trial in trials:
        if (score := trial["scores"][evaluator]) is not None:
            by_example[trial["exampleId"]].append(score)
    return fmean(map(fmean, by_example.values())) if by_example else None, sum(map(len, by_example.values()))
