"""Writes a server's datasets and agents as a config that, once applied, changes nothing."""

import filecmp
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from pydantic import Field

from evalstore.client import Client
from evalstore.config import _documents as documents
from evalstore.config._config import (
    AGENT,
    DATASET,
    FOLDER_OF,
    MANIFEST,
    AgentConfig,
    DatasetConfig,
    DatasetSpec,
    Declarations,
)
from evalstore.config._documents import read_documents
from evalstore.config._faults import ConfigInvalid, Place
from evalstore.config._folder import FILES_SUFFIX, YAML_SUFFIXES, Folder, Stems
from evalstore.config._plans import checksum_suffix
from evalstore.config._tables import Table, unbundle
from evalstore.errors import Conflict, Problem, ReadOnlyDataset
from evalstore.formats._folder import real
from evalstore.formats._local import sha256_of
from evalstore.models.agents import Agent, AgentSpec
from evalstore.models.base import MAX_PAGE_SIZE, Model
from evalstore.models.datasets import DatasetInfo
from evalstore.models.schemas import DatasetSchema

_RECORD_NAME = ".evalstore-pull.json"

_PullRecord = dict[str, dict[str, str]]
"""For each dataset or agent, the paths that were written for it, each with its SHA-256."""


class PulledDataset(Model):
    name: str
    version: int
    example_count: int
    file_count: int
    files_omitted: bool
    path: Path
    examples_file: Path


class PullResult(Model):
    datasets: list[PulledDataset] = Field(default_factory=list)
    agents: list[str] = Field(default_factory=list)
    written: list[Path] = Field(default_factory=list)
    """The files that are new or have changed."""
    removed: list[Path] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)


class WouldOverwrite(Conflict):
    """`config pull` would overwrite changes that are only in the folder. `--force` lets it."""

    code = "WOULD_OVERWRITE"


def pull(
    client: Client,
    declarations: Declarations,
    names: Sequence[str] = (),
    *,
    with_files: bool = False,
    force: bool = False,
    manifest_name: str | None = None,
) -> PullResult:
    """Pull the datasets of these names or, with none, all registered agents and all datasets but the bundled ones."""
    datasets = [client.get_dataset(name) for name in names] or [d for d in client.list_datasets() if not d.bundled]
    if bundled := next((dataset.name for dataset in datasets if dataset.bundled), None):
        raise ReadOnlyDataset(f"{bundled!r} is bundled, so no config can apply to it. Copy it, and pull the copy.")
    agents = [] if names else [agent for agent in client.list_agents() if not agent.discovered]
    (folder := declarations.folder.path).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".evalstore-", dir=folder) as scratch:
        run = _Pull(client, declarations, Path(scratch))
        for dataset in {dataset.name: dataset for dataset in datasets}.values():
            run.stage_dataset(dataset, with_files=with_files)
        for agent in agents:
            run.stage_agent(agent)
        if not names:
            run.drop_the_rest()
        run.stage_manifest(manifest_name, client.project)
        written, removed = run.checkout.commit(force=force)
    return run.result.model_copy(update={"written": written, "removed": removed})


class _Pull:
    """Stages the files of one pull."""

    def __init__(self, client: Client, declarations: Declarations, scratch: Path) -> None:
        self.client, self.declarations, self.scratch = client, declarations, scratch
        self.root = declarations.folder.path
        self.checkout, self.result = _Checkout(self.root, scratch), PullResult()
        self.stems = {
            kind: Stems(path.name for path in (self.root / home).glob("*")) for kind, home in FOLDER_OF.items()
        }
        self.paths: dict[tuple[str, str], Path] = {}
        self.dropped: dict[tuple[str, str], Path] = {}

    def stage_dataset(self, dataset: DatasetInfo, *, with_files: bool) -> None:
        owner, path, declared = self._begin(DATASET, dataset.name)
        old = declared if isinstance(declared, DatasetConfig) else None
        reference, description = _csv_reference(path, old), dataset.description or None
        if old and (old.description or None) == description and _says_only(old.spec, reference, dataset.schema):
            self.checkout.keep(owner, path)
        else:
            schema = dataset.schema and documents.Json(dataset.schema.model_dump())
            self._stage_document(DATASET, dataset.name, description, {"examples_file": reference, "schema": schema})
        if reference is None:
            self.result.warnings.append(f"{path} has no examples_file, so its examples stay on the server alone.")
            return

        table = path.parent / reference.replace("\\", "/")
        staged = self.checkout.stage(owner, table, is_expendable=self._was_applied(table, dataset))
        export, file_count = self.client.export(dataset, staged, format="csv"), 0
        if export.files_omitted and (with_files or self._names_files(table, old)):
            self.client.export(dataset, bundle := self.scratch / "bundle", format="bundle", version=export.version)
            files = table.stem + FILES_SUFFIX
            file_count = unbundle(bundle, staged, files, lambda name: self.checkout.stage(owner, table.parent / name))
        elif export.files_omitted:
            self.result.warnings.append(f"The files of {dataset.name!r} were left behind. --with-files pulls them too.")
        self.result.datasets.append(
            PulledDataset(
                name=dataset.name,
                version=export.version,
                example_count=export.example_count,
                file_count=file_count,
                files_omitted=export.files_omitted and not file_count,
                path=path,
                examples_file=table,
            )
        )

    def stage_agent(self, agent: Agent) -> None:
        owner, path, old = self._begin(AGENT, agent.name)
        spec = _spec_fields(agent)
        # Agent Mesh's own file holds much that the server never saw.
        if isinstance(old, AgentConfig) and (not old.has_address or _spec_fields(old.spec) == spec):
            self.checkout.keep(owner, path)
        else:
            self._stage_document(AGENT, agent.name, spec.pop("description", None), spec)
        self.result.agents.append(agent.name)

    def drop_the_rest(self) -> None:
        """Remove what an earlier pull wrote for datasets and agents that the server no longer has."""
        for (kind, name), declaration in self.declarations.found.items():
            owner, path = f"{kind} {name}", declaration.document.path
            if (kind, name) in self.paths or owner not in self.checkout.owners:
                continue
            if path in self.checkout.pulled_for(owner) and self.checkout.drop(owner):
                self.dropped[kind, name] = path
            else:
                self.result.warnings.append(
                    f"The server no longer has the {kind} {name!r}. {path} has edits, and stays."
                )

    def stage_manifest(self, name: str | None, project: str | None) -> None:
        declared = {key: declaration.document.path for key, declaration in self.declarations.found.items()}
        if manifest := self.declarations.manifest:
            self._relist(manifest, {key: path for key, path in self.paths.items() if key not in declared})
            if name not in (None, self.declarations.manifest_name):
                self.result.warnings.append(f"{manifest} keeps its name. Edit it there.")
        # A manifest would hide whatever is declared outside the folders that it can list.
        elif all(path.is_relative_to(self.root / FOLDER_OF[kind]) for (kind, _), path in declared.items()):
            listed = {key: path for key, path in (declared | self.paths).items() if key not in self.dropped}
            fields: dict[str, object] = {
                "kind": MANIFEST,
                "name": name,
                "resources": {"datasets": [], **self._entries(listed)},
            }
            if project:
                fields["target"] = {"project": project}
            self.checkout.stage(None, self.root / "manifest.yaml").write_bytes(documents.dump(fields))

    def _relist(self, manifest: Path, new: dict[tuple[str, str], Path]) -> None:
        if not (new or self.dropped):
            return
        added, removed = self._entries(new), self._entries(self.dropped)
        if (edited := documents.relisted(manifest.read_bytes(), added, removed)) is not None:
            self.checkout.stage(None, manifest, is_expendable=True).write_bytes(edited)
            return
        for verb, entries in (("Add {} to", added), ("Remove {} from", removed)):
            for plural, stems in entries.items():
                self.result.warnings.append(f"{verb.format(', '.join(stems))} resources.{plural} in {manifest}.")

    def _entries(self, paths: dict[tuple[str, str], Path]) -> dict[str, list[str]]:
        entries: dict[str, list[str]] = {}
        for (kind, _), path in paths.items():
            entry = path.relative_to(self.root / FOLDER_OF[kind]).with_suffix("").as_posix()
            entries.setdefault(FOLDER_OF[kind], []).append(entry)
        return {plural: sorted(set(stems)) for plural, stems in entries.items()}

    def _begin(self, kind: str, name: str) -> tuple[str, Path, DatasetConfig | AgentConfig | None]:
        owner, declared = f"{kind} {name}", self.declarations.found.get((kind, name))
        home = self.root / FOLDER_OF[kind]
        earlier = [path for path in self.checkout.pulled_for(owner) if path.parent == home]
        if declared:
            path = declared.document.path
        elif earlier := [path for path in earlier if path.suffix in YAML_SUFFIXES]:
            path = earlier[0]
        else:
            path = home / f"{self.stems[kind].take(name)}.yaml"
        self.checkout.begin(owner)
        self.paths[kind, name] = path
        return owner, path, declared.config if declared else None

    def _stage_document(self, kind: str, name: str, description: str | None, spec: dict[str, Any]) -> None:
        path, declared = self.paths[kind, name], self.declarations.found.get((kind, name))
        if declared and len(read_documents(path)) > 1:
            fault = f"The {kind} {name!r} differs on the server, and pull rewrites only a file with one document."
            raise declared.document.place().fault(f"{fault} Give it its own file, or pull into another folder.")
        fields = {"kind": kind, "name": name, "description": description, "spec": spec}
        self.checkout.stage(f"{kind} {name}", path).write_bytes(documents.dump(fields))

    def _was_applied(self, table: Path, dataset: DatasetInfo) -> bool:
        """Whether this very file was once applied. The dataset's history then has all that it holds."""
        if not table.is_file():
            return False
        suffix, versions = checksum_suffix(table), self.client.list_versions(dataset, limit=MAX_PAGE_SIZE)
        return any((version.message or "").endswith(suffix) for version in versions)

    def _names_files(self, table: Path, old: DatasetConfig | None) -> bool:
        """A table that has columns for files goes on having them."""
        with suppress(ConfigInvalid):
            return bool(old and table.is_file() and Table.survey(table, old.spec).roles)
        return False


def _csv_reference(path: Path, old: DatasetConfig | None) -> str | None:
    """A dataset that is declared with `spec: {}` is kept out of Git on purpose."""
    reference = old.spec.examples_file if old else ""
    return reference if reference is None or reference.lower().endswith(".csv") else f"{path.stem}.csv"


def _says_only(spec: DatasetSpec, reference: str | None, schema: DatasetSchema | None) -> bool:
    has_schema = (spec.schema and spec.schema.text) == (schema and schema.text)
    return has_schema and spec == DatasetSpec(examples_file=reference, schema=spec.schema)


def _spec_fields(agent: AgentSpec) -> dict[str, Any]:
    fields = agent.model_dump(include=set(AgentSpec.model_fields), exclude_defaults=True, by_alias=False)
    return {"protocol": agent.protocol} | fields


class _Checkout:
    """The folder that a pull writes to.

    It replaces and removes only what an earlier pull wrote and nobody has edited. Files are staged in `scratch`, and
    nothing in the folder changes before `commit`. A file's owner is the dataset or agent that it was pulled for.
    """

    def __init__(self, path: Path, scratch: Path) -> None:
        self.path, self._folder, self._scratch = path, Folder(path), scratch
        self._staged: dict[Path, Path] = {}
        self._expendable: set[Path] = set()
        self._before = self._read_record()
        self._after = dict(self._before)

    @property
    def owners(self) -> list[str]:
        return list(self._before)

    def pulled_for(self, owner: str) -> list[Path]:
        return [self.path / name for name in self._before.get(owner, ())]

    def begin(self, owner: str) -> None:
        """What was pulled for the owner is stale from here on, unless it is staged or kept again."""
        self._after[owner] = {}

    def stage(self, owner: str | None, path: Path, *, is_expendable: bool = False) -> Path:
        """Where to write the path's new content. `is_expendable` says that its present content may be lost."""
        if not self._folder.holds(path):
            raise Place(path).fault("This path leads out of the folder through a link, so nothing was written.")
        if real(path) in self._staged:
            raise Place(path).fault("Two datasets share this file. Give each its own, and pull again.")
        if path.is_dir() or any(parent.is_file() for parent in path.parents):
            raise Place(path).fault("A file or folder of yours is in the way of this one, so nothing was written.")
        if owner:
            self._after[owner][self._name(path)] = ""
        if is_expendable:
            self._expendable.add(real(path))
        staged = self._staged[real(path)] = self._scratch / str(len(self._staged))
        return staged

    def keep(self, owner: str, path: Path) -> None:
        if digest := self._before.get(owner, {}).get(self._name(path)):
            self._after[owner][self._name(path)] = digest

    def drop(self, owner: str) -> bool:
        """Have all of the owner's files removed, unless one of them has been edited."""
        if is_intact := all(self._is_as_pulled(owner, path) or not path.exists() for path in self.pulled_for(owner)):
            del self._after[owner]
        return is_intact

    def commit(self, *, force: bool) -> tuple[list[Path], list[Path]]:
        """The files that were written, and those that were removed."""
        pulled = {real(p): p for owner in self._before for p in self.pulled_for(owner) if self._is_as_pulled(owner, p)}
        changed = [path for path, staged in self._staged.items() if not _are_equal(path, staged)]
        edited = [path for path in changed if path.exists() and path not in pulled and path not in self._expendable]
        if edited and not force:
            raise WouldOverwrite(
                "Pulling would overwrite changes that are only in this folder, so nothing was written. "
                "Commit them and pass --force, or pull into another folder.",
                [Problem(str(self._shown(path))) for path in edited],
            )
        for files in self._after.values():
            files |= {name: sha256_of(self._staged[real(self.path / name)]) for name in files if not files[name]}
        for path in changed:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._staged[path].replace(path)
        kept = {real(self.path / name) for files in self._after.values() for name in files}
        stale = [shown for path, shown in pulled.items() if path not in kept and path not in self._staged]
        for path in stale:
            self._remove(path)
        self._write_record()
        return [self._shown(path) for path in changed], stale

    def _is_as_pulled(self, owner: str, path: Path) -> bool:
        return path.is_file() and sha256_of(path) == self._before[owner].get(self._name(path))

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.path)).as_posix()

    def _shown(self, path: Path) -> Path:
        return self.path / path.relative_to(real(self.path))

    def _remove(self, path: Path) -> None:
        path.unlink()
        with suppress(OSError):
            for parent in Path(self._name(path)).parents[:-1]:
                (self.path / parent).rmdir()

    def _read_record(self) -> _PullRecord:
        """The record comes from Git like any other file. A damaged one only makes a pull more careful."""
        path = self.path / _RECORD_NAME
        try:
            record = msgspec.json.decode(path.read_bytes(), type=_PullRecord) if path.is_file() else {}
            return {
                owner: {name: digest for name, digest in files.items() if digest and self._is_inside(name)}
                for owner, files in record.items()
            }
        except (ValueError, RecursionError):
            return {}

    def _is_inside(self, name: str) -> bool:
        return not name.startswith((".", "/")) and self._folder.holds(self.path / name)

    def _write_record(self) -> None:
        staged = self._scratch / _RECORD_NAME
        staged.write_bytes(msgspec.json.format(msgspec.json.encode(self._after, order="sorted")) + b"\n")
        staged.replace(self.path / _RECORD_NAME)


def _are_equal(path: Path, staged: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, staged, shallow=False)
