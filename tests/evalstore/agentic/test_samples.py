import base64

import pytest

from evalstore.agentic import AgenticEvalDataset, create_agentic_eval_dataset
from evalstore.dataset import Dataset, Origin
from evalstore.errors import Invalid, NotFound
from evalstore.models.artifacts import Artifact, ArtifactRole
from evalstore.models.examples import Example


def sample_of(root=None, **fields):
    (sample,) = Dataset([Example(**{"prompt": "Why?"} | fields)], name="support").to_inspect(root)
    return sample


def artifact(filename):
    return Artifact(filename=filename, mime_type="text/plain", size=1, version=0, content_hash="0", description=None)


def test_a_sample_has_the_input_file_and_never_the_expected_file():
    read = []

    def read_file(example, role):
        read.append(role)
        return b"/etc/hostname"

    example = Example(prompt="p", input_artifact=artifact("a:b.txt"), expected_artifact=artifact("secret.txt"))
    (sample,) = Dataset([example], name="d", origin=Origin(None, None, True, read_file)).to_inspect()

    assert read == [ArtifactRole.INPUT]
    assert sample.files == {
        "a_b.txt": f"data:application/octet-stream;base64,{base64.b64encode(b'/etc/hostname').decode()}"
    }
    assert "secret" not in sample.model_dump_json()


def test_a_sample_has_every_right_answer_and_the_names_to_group_by():
    sample = sample_of(expected_response="4", accepted_responses=["four"], split="test", sandbox={"type": "docker"})

    assert (sample.id, sample.input, sample.target, sample.sandbox.type) == (1, "Why?", ["4", "four"], "docker")
    assert sample.metadata == {"eval_name": "support", "variant_name": "1", "split": "test"}


def test_the_agent_is_given_the_whole_input_and_the_context():
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]

    assert sample_of(context=["One.", "Two."]).input == "One.\n\nTwo.\n\nWhy?"
    assert sample_of(input={"query": "Why?"}).input == "Why?"
    assert sample_of(input={"query": "Why?", "tier": 3}).input == '{"query":"Why?","tier":3}'
    assert sample_of(input={"tier": 3}).input == '{"tier":3}\n\nWhy?'
    assert [(message.role, message.text) for message in sample_of(input=chat, context="One.").input] == [
        ("system", "Be brief."),
        ("user", "One."),
        ("user", "Why?"),
    ]
    with pytest.raises(Invalid, match="cannot take example 1"):
        sample_of(input=[{"role": "narrator", "content": "Why?"}])


def test_sample_ids_are_unique():
    examples = [Example(prompt="p", key="2"), Example(prompt="p"), Example(prompt="p", sequence_number=2)]

    assert [sample.id for sample in Dataset(examples, name="d").to_inspect()] == ["2", "2-2", "2-3"]


def test_a_stored_path_cannot_reach_outside_the_root(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "private").write_text("private")
    (tmp_path / "root/link").symlink_to(tmp_path / "private")

    for path in ("../private", str(tmp_path / "private"), "link"):
        for metadata in ({"sandbox_files": {"a": path}}, {"sandbox_setup": path}):
            with pytest.raises(Invalid, match="not a path inside"):
                sample_of(tmp_path / "root", metadata=metadata)
    with pytest.raises(NotFound, match=r"to_inspect\(root="):
        sample_of(tmp_path, metadata={"sandbox_files": {"a": "gone.txt"}})


def test_mapping_and_shuffling_leave_the_source_as_it_was(tmp_path, write_eval):
    write_eval("a"), write_eval("b")
    dataset = create_agentic_eval_dataset(tmp_path, "ctf")

    def with_hint(sample):
        sample.metadata["hinted"] = True
        return [sample, sample]

    mapped = dataset.flat_map(with_hint)
    dataset.filter_by_metadata({}).sort(key=lambda sample: sample.id, reverse=True)

    assert [sample.id for sample in mapped] == ["a (easy)", "a (easy)-2", "b (easy)", "b (easy)-2"]
    assert list(dataset) == list(create_agentic_eval_dataset(tmp_path))
    assert (type(mapped[1:]), mapped[1:].name) == (AgenticEvalDataset, "ctf")
    with pytest.raises(TypeError, match="a bare Sample"):
        dataset.flat_map(lambda sample: sample)


def showing(source, kind="image"):
    return [{"role": "user", "content": [{"type": "text", "text": "Why?"}, {"type": kind, kind: source}]}]


@pytest.mark.parametrize("kind", ["image", "document"])
def test_a_message_cannot_show_the_model_a_file_from_outside_the_root(tmp_path, kind):
    (root := tmp_path / "root").mkdir()
    (secret := tmp_path / "secret.png").touch()
    (root / "chart.png").touch()

    for source in (str(secret), "../secret.png", secret.as_uri()):
        with pytest.raises((Invalid, NotFound), match=f"the {kind} file"):
            sample_of(root, input=showing(source, kind))
    for source, sent in [("chart.png", str(root / "chart.png")), ("data:image/png;base64,AA==",) * 2]:
        assert getattr(sample_of(root, input=showing(source, kind)).input[0].content[1], kind) == sent


def test_a_sample_never_asks_something_other_than_the_prompt():
    with pytest.raises(Invalid, match="differs"):
        sample_of(input={"query": "Something else"})


@pytest.mark.parametrize("config", ["../compose.yaml", "{folder}/compose.yaml", "link.yaml", "compose.yaml"])
def test_a_sandbox_config_outside_the_root_is_refused(tmp_path, monkeypatch, config):
    (root := tmp_path / "root").mkdir()
    (outside := tmp_path / "compose.yaml").write_text("services: {}")
    (root / "link.yaml").symlink_to(outside)
    monkeypatch.chdir(tmp_path)

    with pytest.raises((Invalid, NotFound), match="sandbox config file"):
        sample_of(root, sandbox={"type": "docker", "config": config.format(folder=tmp_path)})


def test_text_too_long_for_a_path_is_taken_for_no_file(tmp_path):
    text = "x" * 300

    assert sample_of(tmp_path, sandbox={"type": "remote", "config": text}).sandbox.config == text
    with pytest.raises(NotFound, match="needs the sandbox file"):
        sample_of(tmp_path, metadata={"sandbox_setup": text})
