"""The tools that an assistant gets. Each is one of the API's routes, and takes fields of that route's request."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, create_model

from evalstore.client._datasets import DatasetMethods
from evalstore.client._session import HttpCall, Session
from evalstore.models.base import Request
from evalstore.models.datasets import CreateDataset, DatasetRequest, ListDatasets
from evalstore.models.examples import ExampleBatch, GetExample, ListExamples
from evalstore.models.health import ListHealthFindings
from evalstore.models.insights import ListGroups
from evalstore.models.runs import CompareRuns, ListRuns, ListTrials, RunRequest

_USUAL_ITEMS = 10
_MOST_ITEMS = 50


@dataclass(frozen=True)
class Tool:
    name: str
    route: str
    request: type[Request]
    description: str
    withheld: tuple[str, ...] = ()
    """The request's fields that an assistant may not send."""

    @property
    def only_reads(self) -> bool:
        return self.route.startswith("GET")

    @cached_property
    def arguments(self) -> type[Request]:
        """The request's fields, with a dataset's name in place of its id, and with smaller pages."""
        fields: dict[str, Any] = {}
        for name, field in self.request.model_fields.items():
            if name == "dataset_id":
                default = ... if field.is_required() else None
                fields["dataset"] = (str, Field(default, min_length=1, description="A dataset's name or id."))
            elif name in ("page_size", "limit"):
                fields[name] = (int, Field(_USUAL_ITEMS, ge=1, le=_MOST_ITEMS, description=field.description))
            elif name not in self.withheld:
                # pydantic does not carry over a description that came from a docstring.
                fields[name] = (Annotated[field.annotation, Field(description=field.description)], field)
        return create_model(self.name, __base__=Request, **fields)

    async def call(self, session: Session, given: Mapping[str, Any]) -> bytes:
        """The server's reply as it is, which holds what the token's role may see."""
        arguments = self.arguments.model_validate(given)
        sent = arguments.model_fields_set | {"page_size", "limit"}
        fields = {name: value for name, value in arguments if name in sent}
        if dataset := fields.pop("dataset", None):
            fields["dataset_id"] = (await DatasetMethods(session).get_dataset(dataset)).id
        return await session.content(HttpCall(self.route, fields))


TOOLS = [
    Tool("list_datasets", "GET /datasets", ListDatasets, "Find datasets, by text in their names or descriptions."),
    Tool("get_dataset", "GET /datasets/{dataset_id}", DatasetRequest, "Read a dataset's version and size."),
    Tool(
        "list_examples",
        "GET /datasets/{dataset_id}/examples",
        ListExamples,
        "Read a dataset's examples, or those that meet all the given conditions.",
    ),
    Tool("get_example", "GET /examples/{example_id}", GetExample, "Read one example, with more of its long texts."),
    Tool(
        "count_examples",
        "GET /datasets/{dataset_id}/groups",
        ListGroups,
        "Count a dataset's examples by split, tag or a metadata field, to see what it covers.",
    ),
    Tool("create_dataset", "POST /datasets", CreateDataset, "Create an empty dataset.", withheld=("schema",)),
    Tool(
        "add_examples",
        "POST /datasets/{dataset_id}/examples/batch",
        ExampleBatch,
        "Add the examples in `add` to a dataset as one new version, all or none. No existing example changes.",
        withheld=("update", "delete"),
    ),
    Tool("list_runs", "GET /runs", ListRuns, "List runs with their scores, latest first."),
    Tool("get_run", "GET /runs/{run_id}", RunRequest, "Read a run's status, scores, failed gates and regressions."),
    Tool(
        "list_trials",
        "GET /runs/{run_id}/trials",
        ListTrials,
        "Read a run's responses, scores and errors. For its failures, pass sort=score and maxScore=0.99. For the "
        "trials that ended in an error, pass status=failed. For more of one trial's long texts, pass its exampleId.",
        withheld=("version",),
    ),
    Tool(
        "compare_runs",
        "GET /runs/{run_id}/compare",
        CompareRuns,
        "Compare a run with its baseline or another run, and list the examples that got worse.",
    ),
    Tool(
        "dataset_health",
        "GET /datasets/{dataset_id}/health",
        ListHealthFindings,
        "List the examples whose reference is probably wrong, that always fail or that are flaky, from their runs.",
    ),
]
