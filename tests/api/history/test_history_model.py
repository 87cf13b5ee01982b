"""Random edits, imports, releases and restores agree with a list of snapshots, at every version."""

import random
from typing import NamedTuple

import pytest

from tests.support.api_client import data, jsonl


class Item(NamedTuple):
    key: str
    prompt: str
    answer: str
    file: str | None = None


class Model:
    def __init__(self):
        self.versions, self.releases, self.destroyed = [[]], {}, set()

    @property
    def now(self):
        return self.versions[-1]

    def held(self, items):
        kept = [items, *(self.versions[version] for version in self.releases.values())]
        return {item.file for version in kept for item in version if item.file}

    def become(self, items, server_version):
        # Renumbering without reordering makes a version too, which this model does not foresee.
        if items != self.now or server_version == len(self.versions):
            self.versions.append(items)
        assert server_version == len(self.versions) - 1
        self.destroyed |= {item.file for version in self.versions for item in version if item.file} - self.held(items)


class Driver:
    def __init__(self, api, dataset, rng):
        self.api, self.dataset, self.rng, self.model = api, dataset, rng, Model()
        self.path = f"/datasets/{dataset['id']}"

    def word(self):
        return f"{self.rng.getrandbits(64):x}"

    def fresh(self):
        return Item(self.word(), self.word(), self.word())

    async def pick(self):
        position = self.rng.randrange(len(self.model.now))
        return position, (await self.api.examples(self.dataset))[position], list(self.model.now)

    async def send(self, items, mode):
        rows = ({"key": item.key, "prompt": item.prompt, "expected_response": item.answer} for item in items)
        data(await self.api.import_(self.dataset, jsonl(*rows), mode=mode, force=True))

    async def add(self):
        item = self.fresh()
        await self.api.add(self.dataset, item.prompt, key=item.key, expectedResponse=item.answer)
        return [*self.model.now, item]

    async def edit(self):
        position, example, items = await self.pick()
        items[position] = items[position]._replace(answer=self.rng.choice("ab"))
        await self.api.edit(example, expectedResponse=items[position].answer)
        return items

    async def delete(self):
        position, example, items = await self.pick()
        assert (await self.api.delete(f"/examples/{example['id']}")).is_success
        return items[:position] + items[position + 1 :]

    async def attach(self):
        position, example, items = await self.pick()
        items[position] = items[position]._replace(file=self.word())
        data(await self.api.attach(example, items[position].file[:5].encode(), items[position].file))
        return items

    async def append(self):
        edited = {
            item.key: item._replace(answer=self.rng.choice("ab")) for item in self.model.now if self.rng.random() < 0.3
        }
        new = [self.fresh(), self.fresh()]
        await self.send([new[0], *edited.values(), new[1]], "append")
        return [edited.get(item.key, item) for item in self.model.now] + new

    async def replace(self):
        items = [
            i._replace(prompt=self.word()) if self.rng.random() < 0.2 else i
            for i in self.model.now
            if self.rng.random() < 0.8
        ]
        items.insert(self.rng.randint(0, len(items)), self.fresh())
        if self.rng.random() < 0.5:
            self.rng.shuffle(items)
        await self.send(items, "replace")
        return items

    async def restore(self):
        version = self.rng.randrange(len(self.model.versions))
        wanted = self.model.versions[version]
        response = await self.api.post(f"{self.path}/restore", json={"version": version})
        destroys = bool(self.model.held(self.model.now) - self.model.held(wanted))
        assert response.status_code == (409 if destroys else 200)
        if destroys:
            response = await self.api.post(f"{self.path}/restore", json={"version": version, "force": True})
        result = data(response)
        assert {file["filename"] for file in result["missingFiles"]} == {
            item.file for item in wanted
        } & self.model.destroyed
        return [item._replace(file=None) if item.file in self.model.destroyed else item for item in wanted]

    async def release(self):
        name, version = f"v{self.word()}", self.rng.randrange(len(self.model.versions))
        is_whole = not {item.file for item in self.model.versions[version]} & self.model.destroyed
        assert (await self.api.release(self.dataset, name, version=version)).status_code == (200 if is_whole else 409)
        if is_whole:
            self.model.releases[name] = version
        return self.model.now

    async def unrelease(self):
        if self.model.releases:
            name, _ = self.model.releases.popitem()
            assert (await self.api.delete(f"{self.path}/releases/{name}?force=true")).status_code == 204
        return self.model.now


def as_item(example):
    file = example["inputArtifact"] and example["inputArtifact"]["filename"]
    return Item(example["key"], example["prompt"], example["expectedResponse"], file)


@pytest.mark.parametrize("seed", range(4))
async def test_history_agrees_with_a_simple_model(stack, api, dataset, seed):
    rng = random.Random(seed)
    driver = Driver(api, dataset, rng)
    model = driver.model
    steps = [driver.add, driver.append, driver.replace, driver.restore, driver.release, driver.unrelease]
    for _ in range(70):
        items = await rng.choice(
            steps + ([driver.edit, driver.delete, driver.attach, driver.attach] if model.now else [])
        )()
        stored = await api.refresh(dataset)
        model.become(items, stored["version"])
        assert (stored["exampleCount"], stored["artifactBytes"]) == (len(items), 5 * len(model.held(items)))

    snapshots = [await api.examples(dataset, version=version, pageSize=4) for version in range(len(model.versions))]
    assert [list(map(as_item, examples)) for examples in snapshots] == model.versions
    for name, version in model.releases.items():
        assert await api.examples(dataset, version=name) == snapshots[version]
    for _ in range(25):
        versions = rng.randrange(len(snapshots)), rng.randrange(len(snapshots))
        before, after = ({e["id"]: (e["sequenceNumber"], as_item(e)) for e in snapshots[v]} for v in versions)
        diff = await api.everything(f"{driver.path}/diff", pageSize=3, **{"from": versions[0], "to": versions[1]})
        assert sorted(change["exampleId"] for change in diff) == sorted(
            i for i in before | after if before.get(i) != after.get(i)
        )
    await stack.until_storage_is_exact()
