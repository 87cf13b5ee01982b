import json

import pandas as pd
import pytest

from evalstore.dataset import Dataset, load
from evalstore.errors import Invalid
from evalstore.models.examples import Example, used_fields

WHOLE = Example(
    prompt="Which door?",
    choices=["North", "South"],
    expected_response="B",
    tools=[{"name": "unlock", "description": "Opens a door"}],
    follow_ups=[{"prompt": "And then?", "expected_response": "secret one", "expected_tool_calls": [{"name": "lock"}]}],
    expected_tool_calls=[{"name": "unlock", "arguments": {"code": "secret two"}}],
    reference_context=["secret three"],
    assertions=[{"evaluator": "contains", "value": "secret four"}],
)


def test_a_whole_task_comes_back_from_a_frame():
    dataset = Dataset([WHOLE, Example(prompt="Hi")])

    assert [each.to_row() for each in Dataset.from_pandas(dataset.to_pandas())] == [each.to_row() for each in dataset]


def test_whole_numbers_in_a_column_with_a_gap_stay_whole():
    frame = pd.DataFrame({"prompt": ["a", "b"], "answer": [4, None], "gap": [0.5, None], "full": [1.0, 2.0]})

    first, second = Dataset.from_pandas(frame)

    assert (first.expected_response, second.expected_response) == ("4", None)
    assert first.to_row().metadata == '{"gap":0.5,"full":1.0}'


@pytest.mark.parametrize("text", ["south", "opens a", "and then", "secret one", "secret two", "three", "four"])
def test_search_covers_the_whole_example(text):
    assert list(Dataset([WHOLE, Example(prompt="Hi")]).select(search=text)) == [WHOLE]


def test_any_reference_counts_as_expected():
    turns = [{"prompt": "More?"}, {"prompt": "More?", "expected_response": "No"}]
    examples = [
        *(Example(prompt="Hi", follow_ups=[turn]) for turn in turns),
        Example(prompt="Hi", reference_context=["c"]),
    ]

    assert list(Dataset(examples).select(has_expected=True)) == examples[1:]


def test_inspect_shows_the_model_the_choices_and_no_reference(tmp_path):
    from inspect_ai import Task, eval
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import choice
    from inspect_ai.solver import multiple_choice

    reply = ModelOutput.from_content("mockllm/model", "ANSWER: B")
    reply.usage = ModelUsage()  # Or else Inspect downloads a tokenizer to count with.
    task = Task(dataset=Dataset([WHOLE]).to_inspect(), solver=multiple_choice(), scorer=choice())

    (log,) = eval(task, model=get_model("mockllm/model", custom_outputs=[reply]), log_dir=str(tmp_path), display="none")

    (sample,) = log.samples
    assert "B) South" in sample.messages[0].text
    assert "secret" not in sample.messages[0].text
    assert sample.scores["choice"].value == "C"
    assert sample.metadata["reference_context"] == ["secret three"]


def test_load_attaches_the_files_that_rows_name(tmp_path):
    (tmp_path / "a.csv").write_text("x,y")
    case = {
        "test_case_id": "c",
        "target_agent": "A",
        "query": "Sum it.",
        "artifacts": [{"type": "file", "path": "a.csv"}],
    }
    (tmp_path / "c.test.json").write_text(json.dumps(case | {"evaluation": {"expected_response": "3"}}))

    dataset = load(tmp_path / "c.test.json", layout="agent-mesh")

    assert (dataset[0].input_artifact.mime_type, dataset.read_file(dataset[0])) == ("text/csv", b"x,y")
    (tmp_path / "a.csv").write_text("other")
    with pytest.raises(Invalid, match="has changed"):
        dataset.read_file(dataset[0])


def test_a_whole_task_comes_back_from_saved_inspect_samples(tmp_path):
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"floor":2}'}}
    chat = [
        {"role": "user", "content": "Look around."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "Two doors", "tool_call_id": "c1"},
        {"role": "user", "content": "Which one?"},
    ]
    labels = {"tags": ["doors"], "split": "test", "metadata": {"floor": 1.5}}
    second = Example(
        key="b", prompt="Which one?", input=chat, expected_response="x", accepted_responses=["y"], **labels
    )
    dataset = Dataset([WHOLE.model_copy(update={"key": "a"}), second], "doors")
    samples = dataset.to_inspect()
    (path := tmp_path / "samples.jsonl").write_text("".join(f"{sample.model_dump_json()}\n" for sample in samples))

    assert "secret" not in repr([sample.input for sample in samples])
    for before, after in zip(dataset, load(path), strict=True):
        metadata = before.metadata | {"eval_name": "doors", "variant_name": before.key}
        assert used_fields(after) == used_fields(before) | {"metadata": metadata}


def test_another_samples_metadata_stays_metadata(tmp_path):
    metadata = {"assertions": [{"evaluator": "contains"}], "split": "dev"}
    (path := tmp_path / "samples.jsonl").write_text(json.dumps({"input": "Hi", "target": "Ho", "metadata": metadata}))

    assert used_fields(load(path)[0]) == {"prompt": "Hi", "expected_response": "Ho", "metadata": metadata}


def test_a_field_is_never_lost_behind_a_samples_metadata():
    with pytest.raises(Invalid, match="tools both as a field and in its metadata"):
        Dataset([WHOLE.model_copy(update={"metadata": {"tools": ["saw"]}})]).to_inspect()
