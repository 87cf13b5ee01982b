"""What one user of the load does. Users share datasets, with their locks and quotas, but each keeps to its examples."""

import hashlib
from dataclasses import dataclass, field

from tests.faults.calls import SUCCEEDED, UNKNOWN
from tests.support.api_client import jsonl

ROLES = ("inputArtifact", "expectedArtifact")


@dataclass
class Owned:
    """An example whose state its user knows. After an unknown outcome, the user leaves it alone."""

    id: str
    prompt: str
    roles: set = field(default_factory=set)


class User:
    def __init__(self, client, dataset_id):
        self.client, self.random, self.dataset_id = client, client.random, dataset_id
        self.split = client.new_id()
        self.examples = []
        self.releases = []

    async def act(self):
        weights = {self.add: 4, self.post: 1, self.batch: 2, self.import_: 2, self.generate: 2, self.read_digest: 2}
        if self.examples:
            weights |= {self.edit: 3, self.delete: 2, self.attach: 8, self.detach: 3, self.release: 2, self.run: 2}
        await self.random.choices(list(weights), list(weights.values()))[0]()

    async def add(self, **options):
        row = self._new_row()
        call = await self._write_dataset("examples.create", row, change=_adding([row]), **options)
        if call.reply:
            self.examples.append(Owned(call.reply["id"], row["prompt"]))

    async def post(self):
        await self.add(wants_reply=False)

    async def edit(self):
        edit = {"expectedResponse": self.client.new_id()}
        await self._write_example("examples.update", self.random.choice(self.examples), edit, edit)

    async def delete(self):
        example = self.random.choice(self.examples)
        if await self._write_example("examples.delete", example, {}, None):
            self.examples.remove(example)

    async def batch(self):
        rows = [self._new_row() for _ in range(2)]
        fields, change, touched = {"add": rows}, _adding(rows), []
        if len(self.examples) >= 2:
            edited, deleted = touched = self.random.sample(self.examples, 2)
            edit = {"expectedResponse": self.client.new_id()}
            fields |= {"update": [{"id": edited.id, **edit}], "delete": [deleted.id]}
            change |= {edited.prompt: edit, deleted.prompt: None}
        call = await self._write_dataset("examples.batch", fields, change=change)
        if call.reply:
            self._forget(touched[1:])
            self.examples += map(Owned, call.reply["createdIds"], [row["prompt"] for row in rows])
        elif call.outcome == UNKNOWN:
            self._forget(touched)

    async def import_(self):
        rows = [self._new_row() | {"split": "imported"} for _ in range(5)]
        options = {"format": "jsonl", "force": True}
        await self._write_dataset("examples.import", options, change=_adding(rows), file=jsonl(*rows).encode())

    async def attach(self):
        example, role = self.random.choice(self.examples), self.random.choice(ROLES)
        file = self.client.new_id().encode().ljust(self.random.randrange(500, 6000), b".")
        patch = {role: hashlib.sha256(file).hexdigest()}
        if await self._write_example("artifacts.attach", example, {"role": role}, patch, file=file):
            example.roles.add(role)

    async def detach(self):
        if held := [(example, role) for example in self.examples for role in sorted(example.roles)]:
            example, role = self.random.choice(held)
            if await self._write_example("artifacts.remove", example, {"role": role}, {role: None}):
                example.roles.remove(role)

    async def release(self):
        if self.releases:
            await self._write_dataset("releases.delete", {"name": self.releases.pop(), "force": True})
        else:
            name = self.client.new_id()
            if (await self._write_dataset("releases.create", {"name": name}, call_id=name)).reply:
                self.releases.append(name)

    async def generate(self):
        mark, review = self.client.new_id(), self.random.random() < 0.3
        fields = {"numExamples": 3, "focus": mark, "review": review, "wait": review}
        call = await self._write_dataset("generations.start", fields, call_id=mark)
        if call.reply and call.reply["status"] == "awaitingReview":
            await self.client.write("generations.accept", self.dataset_id, {"generationId": call.reply["id"]})

    async def run(self):
        mark = self.client.new_id()  # No example is in a split of this name. It only makes the run recognisable.
        fields = {"targetAgent": "Target", "split": [self.split, mark], "concurrency": 3, "timeout": 30}
        fields["repeats"] = self.random.choice([1, 2])
        await self._write_dataset("runs.start", fields, call_id=mark)

    async def read_digest(self):
        dataset = await self.client.read(f"/datasets/{self.dataset_id}")
        if version := dataset and await self.client.read(f"/datasets/{self.dataset_id}/versions/{dataset['version']}"):
            self.client.journal.digests.append((self.dataset_id, version["version"], version["digest"]))

    def _new_row(self):
        return {"prompt": f"Prompt {self.client.new_id()}", "expectedResponse": "An answer", "split": self.split}

    def _forget(self, examples):
        self.examples = [example for example in self.examples if example not in examples]

    async def _write_dataset(self, operation, fields, **options):
        return await self.client.write(operation, self.dataset_id, {"datasetId": self.dataset_id, **fields}, **options)

    async def _write_example(self, operation, example, fields, patch, **options):
        fields = {"exampleId": example.id, **fields}
        call = await self.client.write(operation, self.dataset_id, fields, change={example.prompt: patch}, **options)
        if call.outcome == UNKNOWN:
            self._forget([example])
        return call.outcome == SUCCEEDED


def _adding(rows):
    return {row["prompt"]: {"expectedResponse": row["expectedResponse"]} for row in rows}
