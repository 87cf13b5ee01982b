"""The list of datasets, and the pages of a dataset's examples."""

import contextlib
from functools import partial
from typing import Any
from urllib.parse import urlencode

from aiohttp import web
from pydantic.alias_generators import to_camel

from evalstore._internal import exact_json, inputs
from evalstore._internal.parts import changed_parts, parts_of
from evalstore._internal.rows import CONTENT_FIELDS, REFERENCE_FIELDS, TASK_FIELDS
from evalstore.errors import NotFound
from evalstore.models.base import PageRequest
from evalstore.models.selection import Selection
from evalstore.models.tokens import Role
from evalstore_api.core.validation import validate
from evalstore_api.transports.web.example_columns import Columns
from evalstore_api.transports.web.filters import as_text
from evalstore_api.transports.web.generation_pages import progress_of, unfinished
from evalstore_api.transports.web.history_pages import mark_destroyed_files
from evalstore_api.transports.web.rendering import redirect
from evalstore_api.transports.web.visit import PAGE_SIZE, Json, Visit, view

_SINGLE = ("version", "search", "filter", "hasExpected", "sequenceNumber", "sequenceNumbers", "exceptSequenceNumbers")
_REPEATED = ("tag", "split", "key", "sandbox")
_SIDES = {
    "Given to the agent": TASK_FIELDS,
    "Withheld from the agent": [field for field in REFERENCE_FIELDS if field != "follow_ups"],
    "Later turns": ["follow_ups"],
    "Labels": ["tags", "split", "key", "metadata", "sandbox"],
}
_MOST_GROUPS = 200
_MOST_CHANGES = 10
_MOST_COUNTED_FIRST = 20_000
"""In a larger dataset the rows do not wait for the count of all matches, which takes a read of the whole version."""


@view("/datasets")
async def list_datasets(visit: Visit) -> web.Response:
    return visit.render(
        "datasets.html",
        page=await visit.page("datasets.list", search=visit.asked("search")),
        agents=await agents_of(visit),
        generations=await unfinished(visit),
    )


@view("/datasets/{dataset}")
async def table(visit: Visit) -> web.Response:
    """The table of a dataset's examples. Its address holds the whole view, in the API's own parameters."""
    if visit.role is Role.RUNNER:
        return redirect("/runs?" + urlencode({"dataset": visit.asked("dataset")}, errors="replace"))
    # First, so that a generation which is shown as ended has its examples in the table.
    progress = await progress_of(visit)
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    narrowing = Narrowing(visit)
    if field := visit.asked("field"):
        return redirect(visit.http.rel_url.raw_path + narrowing.as_typed(field, visit.asked("value")))
    selection, sort = selection_of(visit), visit.asked("sort")
    is_slow = dataset["exampleCount"] > _MOST_COUNTED_FIRST and (sort or selection.keys() - {"version"})
    first = _one_past_the_page(visit) if is_slow else None
    page = await visit.page("examples.list", datasetId=dataset["id"], sort=sort, first=first, **selection)
    last = max(page["meta"]["pagination"]["totalPages"], 1)
    if page["meta"]["pagination"]["pageNumber"] > last:
        return redirect(visit.http.rel_url.raw_path + visit.link(pageNumber=last))
    await mark_destroyed_files(visit, page["data"])
    opened = await _opened(visit, dataset)
    return visit.render(
        "examples.html",
        page=page,
        narrowing=narrowing,
        is_counted=page["meta"]["pagination"]["count"] != first,
        selection=urlencode(selection, doseq=True),
        conditions=urlencode({name: value for name, value in selection.items() if name != "version"}, doseq=True),
        columns=Columns(visit, dataset["id"], page["data"], can_attach=opened["editable"]),
        agents=await agents_of(visit),
        generations=await unfinished(visit, dataset["id"]),
        **progress,
        **opened,
    )


def _one_past_the_page(visit: Visit) -> int:
    paging = {"pageSize": visit.asked("pageSize") or PAGE_SIZE, "pageNumber": visit.asked("pageNumber")}
    asked = validate(PageRequest, paging, visit.services.settings)
    return min((asked.page_number or 1) * asked.page_size + 1, 2**31 - 1)


@view("/datasets/{dataset}/pager")
async def pager(visit: Visit) -> web.Response:
    """The table's pager with the count of all matches in the version on screen."""
    selection = selection_of(visit) | {"version": visit.asked("shown")}
    page = await visit.page("examples.list", datasetId=visit.asked("dataset"), **selection)
    return visit.render("parts/example_pager.html", page=page, link=partial(visit.link, shown=None))


@view("/datasets/{dataset}/panel")
async def panel(visit: Visit) -> web.Response:
    dataset = await visit.get("datasets.get", datasetId=visit.asked("dataset"))
    return visit.render("parts/example_panel.html", **await _opened(visit, dataset))


@view("/datasets/{dataset}/groups")
async def groups(visit: Visit) -> web.Response:
    by = visit.asked("by") or "tag"
    narrowing = Narrowing(visit)
    # The choice of a group is left out, so that the other groups stay in the list.
    selection = selection_of(visit) | ({by: None} if by in ("tag", "split") else {"filter": narrowing.without(by)})
    page = await visit.reply(
        "datasets.groups", datasetId=visit.asked("dataset"), by=by, sort="-count", pageSize=_MOST_GROUPS, **selection
    )
    return visit.render("parts/groups.html", page=page, by=by, narrowing=narrowing)


def selection_of(visit: Visit) -> Json:
    single = {name: visit.asked(name) for name in _SINGLE}
    repeated = {name: [value for value in visit.http.query.getall(name, ()) if value] for name in _REPEATED}
    return {name: value for name, value in (single | repeated).items() if value}


async def _opened(visit: Visit, dataset: Json) -> Json:
    """The example that the address has open, if any, and whether this view can be edited."""
    version, example_id = visit.asked("version"), visit.asked("example")
    context: Json = {"dataset": dataset, "editable": visit.may("editor") and not version and not dataset.get("bundled")}
    if example_id and example_id != "new":
        with contextlib.suppress(NotFound):
            example = await visit.get("examples.get", exampleId=example_id, version=version)
            if example["datasetId"] == dataset["id"]:
                await mark_destroyed_files(visit, [example])
                context["example"] = example
    if context["editable"]:
        context |= _for_the_editor(context.get("example", {}))
    elif "example" in context:
        context["sides"] = [(title, parts_of(example, map(to_camel, fields))) for title, fields in _SIDES.items()]
    if "example" in context and visit.may("reader"):
        context["history"] = await visit.reply("examples.history", exampleId=example_id, pageSize=_MOST_CHANGES)
        context["changed_parts"] = changed_parts
    return context


def _for_the_editor(example: Json) -> Json:
    """The example's content, and where its prompt is in its input. An empty path means that it is the whole input."""
    structured, path = example.get("input"), None
    if structured:
        is_whole = example["prompt"] == exact_json.dumps(structured)
        path = () if is_whole else inputs.locate(structured, example["prompt"])
    content = {name: example[name] for name in map(to_camel, CONTENT_FIELDS) if example.get(name)}
    return {"content": exact_json.dumps(content), "prompt_path": exact_json.dumps(path)}


class Narrowing:
    """The view's conditions, and links that add or drop one."""

    def __init__(self, visit: Visit) -> None:
        self._link = visit.link
        self._selection = validate(Selection, selection_of(visit), visit.services.settings)
        self._filter: Json = self._selection.filter or {}

    def conditions(self) -> list[tuple[str, object, str]]:
        """The name and value of each, with a link to the view without it."""
        listed: list[tuple[str, object, str]] = []
        for name in _REPEATED:
            values = getattr(self._selection, name)
            listed += [(name, value, self._link(**{name: [v for v in values if v != value]})) for value in values]
        for path in self._filter:
            for text in dict.fromkeys(map(_shown, self._values(path))):
                rest = [value for value in self._values(path) if _shown(value) != text]
                listed.append((path, text, self.to(path, rest) if rest else self._link(filter=self.without(path))))
        if (has_expected := self._selection.has_expected) is not None:
            listed.append(("expected response", "yes" if has_expected else "none", self._link(hasExpected=None)))
        if number := self._selection.sequence_number:
            listed.append(("number", number, self._link(sequenceNumber=None)))
        if numbers := self._selection.sequence_numbers:
            listed.append(("numbers", ", ".join(map(str, numbers)), self._link(sequenceNumbers=None)))
        if numbers := self._selection.except_sequence_numbers:
            listed.append(("except", ", ".join(map(str, numbers)), self._link(exceptSequenceNumbers=None)))
        return listed

    def _values(self, path: str) -> list[Any]:
        wanted = self._filter.get(path, [])
        return wanted if isinstance(wanted, list) else [wanted]

    def to(self, field: str, value: Any) -> str:
        return self._link(filter=exact_json.dumps(self._filter | {field: value}), field=None, value=None)

    def to_group(self, by: str, value: Any) -> str | None:
        """None for a group that no selection can name."""
        if by in ("tag", "split"):
            return self._link(**{by: value}) if value else None
        return None if by in ("eval", "variant") or isinstance(value, dict | list) else self.to(by, value)

    def is_in_group(self, by: str, value: Any) -> bool:
        if by in ("tag", "split"):
            return value in getattr(self._selection, by)
        return as_text(value) in map(as_text, self._values(by))

    def as_typed(self, field: str, text: str | None) -> str:
        """The view with a further value for the field. A typed 3 or true may be stored as text, so both match."""
        typed: list[Any] = [text]
        with contextlib.suppress(ValueError):
            if isinstance(value := exact_json.loads(text or ""), int | float):
                typed.append(value)
        return self.to(
            field, [*(value for value in self._values(field) if _shown(value) not in map(_shown, typed)), *typed]
        )

    def without(self, path: str) -> str | None:
        rest = {name: value for name, value in self._filter.items() if name != path}
        return exact_json.dumps(rest) if rest else None


def _shown(value: Any) -> str:
    return "none" if value is None else as_text(value)


async def agents_of(visit: Visit) -> list[str]:
    """The names to offer in the forms that start jobs."""
    return [agent["name"] for agent in await visit.every("agents.list")] if visit.may("editor") else []
