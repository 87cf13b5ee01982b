"""Drafts a dataset with a real model. docs/contributing.md says how to run it."""

import os

import pytest

from tests.support.api_client import data

MODEL_URL = os.environ.get("EVALSTORE_TEST_MODEL_URL")
COUNT = 5


@pytest.mark.skipif(not MODEL_URL, reason="EVALSTORE_TEST_MODEL_URL names no OpenAI-compatible endpoint")
@pytest.mark.timeout(240)
async def test_a_real_model_drafts_a_dataset_from_a_focus(custom_stack, monkeypatch):
    model = {"protocol": "openai", "url": MODEL_URL, "model": os.environ.get("EVALSTORE_TEST_MODEL", "default")}
    if key := os.environ.get("EVALSTORE_TEST_MODEL_KEY"):
        model["keyEnv"] = "EVAL_AGENT_KEY_MODEL"
        monkeypatch.setenv(model["keyEnv"], key)
    request = {"focus": "Questions about returning shoes to an online shop", "numExamples": COUNT}

    async with custom_stack() as stack:
        data(await stack.api.put("/agents/Orchestrator", json=model))
        response = await stack.api.post("/datasets/generate?wait=true", json=request, timeout=200)
        generation = data(response, 200)
        # A small model may do nothing but repeat itself, so a shortfall passes if the job owns up to it.
        assert generation["status"] in ("succeeded", "partial"), generation["error"]
        examples = await stack.api.examples({"id": generation["datasetId"]})

    print(generation["status"], generation["error"], *(example["prompt"] for example in examples), sep="\n")
    assert len({example["prompt"] for example in examples}) == len(examples) == generation["created"] > 0
    assert (generation["status"] == "succeeded") == (len(examples) == COUNT) == (generation["error"] is None)
    assert {example["source"]["agent"] for example in examples} == {"Orchestrator"}
