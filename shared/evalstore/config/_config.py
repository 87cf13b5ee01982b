"""Finds a config's documents, and reads and checks all of them without a server."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic.alias_generators import to_snake

from evalstore._internal.text import near_miss
from evalstore.config._documents import Document, Variables, read_documents
from evalstore.config._faults import ConfigInvalid, Faults, Place
from evalstore.config._folder import YAML_SUFFIXES, Folder, yaml_files
from evalstore.config._tables import Table
from evalstore.errors import Problem
from evalstore.formats._folder import real
from evalstore.models.agents import AgentSpec, NewAgentSpec, Skill
from evalstore.models.base import NonBlank, Request, is_blank
from evalstore.models.imports import ReadOptions
from evalstore.models.schemas import WithSchema

DATASET, AGENT, MANIFEST = "dataset", "agent", "manifest"
FOLDER_OF = {DATASET: "datasets", AGENT: "agents"}

_MAY_BE_EMPTY = ("expected_field", "key_field")
# Fields that mark an agent as one that Agent Mesh runs itself.
_MESH_FIELDS = frozenset({"systemPrompt", "modelProvider", "toolsets", "connectors", "skillRefs", "deploy", "type"})


@dataclass(frozen=True)
class AgentConfig:
    document: Document
    name: str
    spec: AgentSpec
    has_address: bool
    """False for Agent Mesh's own agent files, which say what an agent does but not how to reach it."""


class DatasetSpec(WithSchema, ReadOptions):
    examples_file: NonBlank | None = None


@dataclass(frozen=True)
class DatasetConfig:
    document: Document
    name: str
    description: str | None
    spec: DatasetSpec


@dataclass
class Config:
    name: str | None = None
    """The manifest's name."""
    url: str | None = None
    project: str | None = None
    datasets: dict[str, DatasetConfig] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    """By dataset, for those that have an examples file."""
    agents: dict[str, AgentConfig] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_config(path: Path, environment: Mapping[str, str] = os.environ, *, url: str | None = None) -> Config:
    """Read a folder, a YAML file or a manifest. `url` stands in for the manifest's. Raises `ConfigInvalid`."""
    if not path.exists():
        raise Place(path).fault("There is no such file or folder.")
    if path.is_dir() and (manifest := _manifest_in(path)):
        path = manifest
    reader = _Reader(Folder(_root_of(path)), Variables(environment), Config(url=url))
    with reader.faults.gathered():
        if path.is_dir():
            reader.read_folder()
        else:
            reader.read_file(path)
    reader.faults.raise_any()
    return reader.config


@dataclass(frozen=True)
class Declaration:
    """A dataset or an agent that a folder declares."""

    document: Document
    config: DatasetConfig | AgentConfig | None
    """None if the document has a fault."""


class Declarations:
    """What a folder declares already, so that a pull updates each dataset where it is."""

    def __init__(self, path: Path, url: str | None = None) -> None:
        self.folder, variables = Folder(path), Variables(os.environ)
        self.manifest = _manifest_in(path)
        self.manifest_name: str | None = None
        self.url = url
        self.project: str | None = None
        self.found: dict[tuple[str, str], Declaration] = {}
        """By kind and name."""
        beside = read_documents(self.manifest) if self.manifest else []
        for document in (document for document in beside if _kind_of(document) == MANIFEST):
            manifest = _read_manifest(document, variables)
            self.manifest_name, self.url = manifest.name, url or _target_url(document, manifest, variables)
            self.project = _target_project(document, manifest, variables)
        for kind, home in FOLDER_OF.items():
            documents = _declared_under(self.folder, path / home if self.manifest else path, kind)
            for document in (*documents, *(other for other in beside if _kind_of(other) == kind)):
                name, config = document.peek("name") or "", None
                with suppress(ConfigInvalid):
                    config = (_read_dataset if kind == DATASET else _read_agent)(document, variables)
                    name = config.name
                self.found.setdefault((kind, name), Declaration(document, config))


def _root_of(path: Path) -> Path:
    """Manifests for several environments may sit in `manifests/`, beside `datasets/`."""
    if path.is_dir():
        return path
    is_apart = path.absolute().parent.name == "manifests" and not (path.parent / FOLDER_OF[DATASET]).is_dir()
    if is_apart and MANIFEST in map(_kind_of, read_documents(path)):
        return Path(os.path.normpath(path.parent / ".."))
    return path.parent


def _manifest_in(folder: Path) -> Path | None:
    """The folder's own manifest. Another tool's file of that name is none."""
    for path in (folder / f"{MANIFEST}{suffix}" for suffix in YAML_SUFFIXES):
        if not path.is_file():
            continue
        documents = read_documents(path)
        if MANIFEST in map(_kind_of, documents):
            return path
        # To pass over a damaged manifest would be to apply everything, and perhaps to another server.
        if not documents or any(documents[0].peek(name) is not None for name in ("target", "resources")):
            raise Place(path).fault("The manifest needs `kind: manifest`. If it is another tool's, rename it.")
    return None


class _Target(Request):
    url: NonBlank | None = None
    project: NonBlank | None = None
    name: Any = None
    auth: Any = None


class _ConfigManifest(Request):
    kind: str
    name: NonBlank | None = None
    description: Any = None
    target: _Target = Field(default_factory=_Target)
    variables: dict[str, Any] = Field(default_factory=dict)
    resources: dict[str, list[Any] | None] = Field(default_factory=dict)
    # These concern Agent Mesh alone.
    sources: Any = None
    platform: Any = None
    defaults: Any = None


def _read_manifest(document: Document, variables: Variables) -> _ConfigManifest:
    """Also defines the manifest's variables, which outrank the environment's."""
    manifest = document.validated(_ConfigManifest, document.fields)
    for name, value in manifest.variables.items():
        if not isinstance(value, str | None):
            raise document.place("variables", name).fault(f"variables.{name} must be text.")
        variables.define(name, value or "")
    for plural in manifest.resources:
        if (close := near_miss(plural, FOLDER_OF.values(), cutoff=0.85)) not in (None, plural):
            raise document.place("resources", plural).fault(f"resources.{plural} is unknown. Did you mean {close}?")
    name = document.substituted(manifest.name, variables, ("name",))
    return document.validated(_ConfigManifest, document.fields | {"name": name})


def _kind_of(document: Document) -> str | None:
    """The kind in lower case. What looks like a misspelling of one of ours is refused, as skipping would hide it."""
    kind = (document.peek("kind") or "").casefold()
    if not kind and document.peek("name") is not None and document.peek("spec") is not None:
        raise document.place().fault("kind is missing. Add `kind: dataset` or `kind: agent`.", "kind")
    if (close := near_miss(kind, (DATASET, AGENT, MANIFEST), cutoff=0.85)) not in (None, kind):
        raise document.place().fault(f"The kind {kind!r} is unknown. Did you mean {close}?", "kind")
    return kind or None


def _target_url(document: Document, manifest: _ConfigManifest, variables: Variables) -> str | None:
    url: str | None = document.substituted(manifest.target.url, variables, ("target", "url"))
    # Falling back on the usual server could change the wrong one.
    if url is not None and is_blank(url):
        raise document.place("target", "url").fault("target.url is empty once its variables are substituted.")
    if url is None and manifest.target.name:
        raise document.place("target").fault("target has a name but no url. Add one, or pass --url.")
    return url


def _target_project(document: Document, manifest: _ConfigManifest, variables: Variables) -> str | None:
    project: str | None = document.substituted(manifest.target.project, variables, ("target", "project"))
    if project is not None and is_blank(project):
        raise document.place("target", "project").fault("target.project is empty once its variables are substituted.")
    return project


def _declared_under(folder: Folder, top: Path, kind: str) -> list[Document]:
    """The documents of a kind under `top`. Files that cannot be read are passed over."""
    found = []
    for path in yaml_files(top):
        if folder.holds(path) and path.is_file():
            with suppress(ConfigInvalid):
                found += [document for document in read_documents(path) if _kind_of(document) == kind]
    return found


class _CommonFields(Request):
    """The fields that a dataset's document and an agent's have in common."""

    kind: str
    name: NonBlank
    description: str | None = None
    spec: dict[str, Any] = Field(default_factory=dict)


def _read_dataset(document: Document, variables: Variables) -> DatasetConfig:
    fields, schema = document.fields, {}
    if isinstance(written := fields.get("spec"), dict) and written.get("schema"):
        # A schema takes no variables, since `$` and `{` are common in its patterns.
        fields, schema = fields | {"spec": written | {"schema": None}}, {"schema": document.json_at("spec", "schema")}
    header = document.validated(_CommonFields, document.substituted(fields, variables))
    # "Leave keyField empty" is naturally written with nothing after the colon.
    empty: dict[str, Any] = {
        name: "" for name, value in header.spec.items() if value is None and to_snake(name) in _MAY_BE_EMPTY
    }
    if isinstance(mapped := header.spec.get("map"), dict):
        empty["map"] = {name: "" if path is None else path for name, path in mapped.items()}
    spec = document.validated(DatasetSpec, header.spec | empty | schema, ("spec",))
    if spec.examples_file is None and "examples_file" in map(to_snake, header.spec):
        fault = "spec.examples_file has no value. Name a file, or write `spec: {}` to leave the examples alone."
        raise document.place("spec", "examples_file").fault(fault)
    return DatasetConfig(document, header.name, header.description, spec)


def _read_agent(document: Document, variables: Variables) -> AgentConfig:
    fields = document.fields
    written = document.validated(_CommonFields, fields).spec
    has_address = bool(written.keys() & {"url", "protocol"})
    if not has_address and written.keys() & _MESH_FIELDS:
        fields = fields | {"spec": _what_it_does(written)}
    header = document.validated(_CommonFields, document.substituted(fields, variables))
    if header.description is not None and "description" in header.spec:
        raise document.place("spec", "description").fault("description is given both here and above spec.")
    defaults = {"protocol": "a2a" if has_address else "mesh", "description": header.description}
    spec = document.validated(NewAgentSpec, defaults | header.spec, ("spec",))
    return AgentConfig(document, header.name, spec, has_address)


def _what_it_does(spec: dict[str, Any]) -> dict[str, Any]:
    """The instructions and skills in an Agent Mesh file. Its other fields may need secrets that are not set here."""
    skills = spec.get("skills")
    if isinstance(skills, list):
        skills = [
            {name: skill[name] for name in Skill.model_fields if skill.get(name)} if isinstance(skill, dict) else skill
            for skill in skills
        ]
    return {"instructions": spec.get("systemPrompt"), "skills": skills}


@dataclass
class _Reader:
    """Reads documents into a `Config`, and gathers their faults."""

    folder: Folder
    variables: Variables
    config: Config
    faults: Faults = field(default_factory=Faults)
    data_files: set[Path] = field(default_factory=set)
    """Examples files and the files that they name, which may be YAML too."""
    _declarations: dict[str, list[Document]] = field(default_factory=dict)

    def read_file(self, path: Path) -> None:
        documents = read_documents(path)
        if not documents or not all(map(_kind_of, documents)):
            raise Place(path).fault("This is no config file: each document needs a kind, such as `kind: dataset`.")
        manifests = [document for document in documents if _kind_of(document) == MANIFEST]
        if len(manifests) > 1:
            raise manifests[1].place().fault("A file may hold one manifest only.")
        manifest = self._adopt(manifests[0]) if manifests else None
        self._add_all([document for document in documents if document not in manifests])
        for plural, entries in manifest.resources.items() if manifest else ():
            self._read_listed(manifests[0], plural, entries or [])
        if manifest:
            self._note_unlisted()

    def read_folder(self) -> None:
        # That a file is data shows only once the dataset that names it has been read.
        faults: dict[Path, tuple[Problem, ...]] = {}
        notes: dict[Path, list[str]] = {}
        for path in yaml_files(self.folder.path):
            if real(path) not in self.data_files:
                try:
                    self._add_all(self._documents(path))
                except ConfigInvalid as error:
                    faults[path] = error.problems
                notes[path], self.config.notes = self.config.notes, []
        for path in notes:
            if real(path) not in self.data_files:
                self.faults += faults.get(path, ())
                self.config.notes += notes[path]
        if not (self.config.datasets or self.config.agents or self.faults):
            raise Place(self.folder.path).fault("No YAML file here has `kind: dataset` or `kind: agent`.")

    def _documents(self, path: Path) -> list[Document]:
        return read_documents(self.folder.file(path.parent, path.name, Place(path)))

    def _adopt(self, document: Document) -> _ConfigManifest:
        manifest = _read_manifest(document, self.variables)
        self.config.name = manifest.name
        self.config.url = self.config.url or _target_url(document, manifest, self.variables)
        self.config.project = _target_project(document, manifest, self.variables)
        return manifest

    def _read_listed(self, manifest: Document, plural: str, entries: list[Any]) -> None:
        kind = next((kind for kind, folder in FOLDER_OF.items() if folder == plural), None)
        if kind is None:
            self.config.notes += [f"Skipped the manifest's {plural}, which evalstore does not keep."] * bool(entries)
            return
        for index, written in enumerate(entries):
            place = manifest.place("resources", plural, index)
            with self.faults.gathered():
                entry = manifest.substituted(written, self.variables, ("resources", plural, index))
                if written in entries[:index]:
                    raise place.fault(f"{entry!r} is listed twice.")
                if documents := self._documents_of(kind, entry, place):
                    self._add_all(documents)
                elif kind == AGENT and (isinstance(entry, dict) or "@" in str(entry)):
                    self.config.notes.append(f"Skipped the agent at {place}, which is in another repository.")
                else:
                    expected = self.folder.path / plural / f"{entry if isinstance(entry, str) else 'NAME'}.yaml"
                    raise place.fault(f"No {kind} is declared for this entry. Expected `kind: {kind}` in {expected}.")

    def _documents_of(self, kind: str, entry: object, place: Place) -> list[Document]:
        """An entry names a file or, failing that, what a file declares."""
        if not isinstance(entry, str):
            return []
        home = self.folder.path / FOLDER_OF[kind]
        for name in (*(entry + suffix for suffix in YAML_SUFFIXES), *[entry] * entry.endswith(YAML_SUFFIXES)):
            if os.path.lexists(home / name):
                documents = read_documents(self.folder.file(home, name, place))
                return documents if kind in map(_kind_of, documents) else []
        return [document for document in self._declared(kind) if document.peek("name") == entry]

    def _declared(self, kind: str) -> list[Document]:
        if kind not in self._declarations:
            self._declarations[kind] = _declared_under(self.folder, self.folder.path / FOLDER_OF[kind], kind)
        return self._declarations[kind]

    def _note_unlisted(self) -> None:
        listed = {dataset.document.place() for dataset in self.config.datasets.values()}
        for document in self._declared(DATASET):
            if document.place() not in listed and real(document.path) not in self.data_files:
                self.config.notes.append(f"Skipped {document.place()}, which the manifest does not list.")

    def _add_all(self, documents: list[Document]) -> None:
        faults = Faults()
        for document in documents:
            with faults.gathered():
                self._add(document)
        faults.raise_any()

    def _add(self, document: Document) -> None:
        kind = _kind_of(document)
        if kind == DATASET:
            self._add_dataset(_read_dataset(document, self.variables))
        elif kind == AGENT:
            agent = _read_agent(document, self.variables)
            _refuse_second(AGENT, agent, self.config.agents.setdefault(agent.name, agent))
        elif kind == MANIFEST:
            # Its target and variables would be passed over, and the datasets might land on the wrong server.
            raise document.place().fault(f"This is a manifest. Name it to use it: -m {document.path}")
        else:
            reason = f"evalstore does not keep the kind {kind!r}" if kind else "it has no kind"
            self.config.notes.append(f"Skipped {document.place()}: {reason}.")

    def _add_dataset(self, dataset: DatasetConfig) -> None:
        _refuse_second(DATASET, dataset, self.config.datasets.setdefault(dataset.name, dataset))
        if reference := dataset.spec.examples_file:
            place = dataset.document.place("spec", "examples_file")
            path = self.folder.file(dataset.document.path.parent, reference, place)
            self.data_files.add(real(path))
            options = ReadOptions(**dataset.spec.model_dump(exclude={"examples_file", "schema"}))
            table = self.config.tables[dataset.name] = Table.read(path, options, self.folder)
            self.data_files.update(table.named_paths, (real(file.path) for file in table.files))


def _refuse_second(kind: str, found: DatasetConfig | AgentConfig, first: DatasetConfig | AgentConfig) -> None:
    if found is not first:
        other = first.document.place("name")
        raise found.document.place("name").fault(f"The {kind} {found.name!r} is also declared at {other}. Keep one.")
