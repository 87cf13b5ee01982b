"""`evalstore up` of the last release is stopped or killed at work, and today's starts on the same folder."""

import asyncio
import json
import signal
import sys
from contextlib import asynccontextmanager, closing, suppress
from unittest.mock import patch

import psutil
import pytest

from evalstore.models.admin import Diagnosis
from tests.support.api_client import Api, data, eventually
from tests.support.runs import adding, finished, start, sums, trials_of
from tests.support.scripted_agents import drafting
from tests.support.stored_data import as_recorded, with_history, with_jobs, without_additions
from tests.support.up import Up
from tests.upgrade.agents import LocalAgents, holding_back
from tests.upgrade.released import released_python

pytestmark = pytest.mark.timeout(600)


@asynccontextmanager
async def started(folder, python=sys.executable, **options):
    with patch.object(sys, "executable", str(python)):
        up = Up(folder, **options)
    with closing(up):
        await asyncio.to_thread(up.ready)
        async with Api(up.connection["url"], up.connection["token"]) as up.api:
            yield up


def errors_in(folder):
    lines = [line for name in ("api", "artifacts", "worker") for line in (folder / f"logs/{name}.log").open()]
    return [line for line in lines if line.startswith("{") and json.loads(line)["level"] == "ERROR"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
async def test_all_that_was_stored_opens_and_the_jobs_in_flight_end_well(tmp_path, ending):
    upgraded = asyncio.Event()
    async with LocalAgents() as agents:
        async with started(tmp_path, released_python()) as old:
            api = agents.api = old.api
            paths = [*await with_history(api), *await with_jobs(api, agents)]
            (in_review,) = await api.everything("/generations")
            token = data(await api.post("/tokens", json={"name": "reader", "role": "reader"}))["token"]
            replies = {path: as_recorded(await api.get(path)) for path in paths}
            once = {"url": "/datasets", "json": {"name": "once"}, "headers": {"Idempotency-Key": "once"}}
            made_once = data(await api.post(**once))

            dataset = await api.dataset(*sums(20))
            adder = await agents(holding_back(adding(), after=8, until=upgraded), name="Slow")
            run = await start(api, dataset, adder, concurrency=4)
            drafter = await agents(holding_back(drafting(), after=1, until=upgraded), name="Orchestrator")
            generation = data(await api.post("/datasets/generate", json={"focus": "Sums", "numExamples": 60}))

            async def are_half_done():
                drafted = data(await api.get(f"/generations/{generation['id']}"))["drafted"]
                return drafted and len(await trials_of(api, run)) == 8 and len(adder.requests) == 12

            await eventually(are_half_done, 60)
            await drafter.until_asked(2)
            earlier_trials = await trials_of(api, run)
            if ending == signal.SIGKILL:
                for process in old.descendants():
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            await asyncio.to_thread(old.end, ending)

        upgraded.set()
        async with started(tmp_path) as new, Api(new.connection["url"], token) as reader:
            for path, then in replies.items():
                assert without_additions(as_recorded(await reader.get(path)), then) == then, path
            assert data(await new.api.post(**once))["id"] == made_once["id"]

            run = await finished(new.api, run)
            assert (run["status"], run["succeeded"], run["scores"]["exact_match"]["mean"]) == ("completed", 20, 1)
            trials = await trials_of(new.api, run)
            assert all(any(without_additions(now, then) == then for now in trials) for then in earlier_trials)
            assert len(adder.requests) == 20 + 4, "Only the trials that were open are asked again."

            generation = data(await new.api.get(f"/generations/{generation['id']}?wait=true"))
            assert (generation["status"], generation["created"]) == ("succeeded", 60)
            assert len(set(await new.api.prompts({"id": generation["datasetId"]}))) == 60
            assert data(await new.api.post(f"/generations/{in_review['id']}/accept"))["created"] == 2
            diagnosis = Diagnosis.model_validate(data(await new.api.get("/doctor")))
            assert (diagnosis.storage.missing, diagnosis.storage.unreferenced, diagnosis.wrong_quotas) == ([], [], [])
    assert errors_in(tmp_path) == []
