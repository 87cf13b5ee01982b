"""Tagging and deleting all the examples of a selection, as one version."""

from pydantic.alias_generators import to_camel

from evalstore.errors import Conflict, Invalid, TooLarge, VersionConflict
from evalstore.models.examples import BulkResult, BulkWrite, DeleteExamples, TagExamples
from evalstore.models.selection import ALTERNATIVES
from evalstore.models.tokens import Role
from evalstore_api.core.operation import Call, operation
from evalstore_api.datasets import artifacts
from evalstore_api.datasets.locks import locked
from evalstore_api.datasets.queries.bulk import Selected
from evalstore_api.datasets.queries.datasets import snapshot_of
from evalstore_api.datasets.versions import Counts, record_version


@operation("examples.tag", "POST /datasets/{dataset_id}/examples/tag", role=Role.EDITOR, slow=True)
async def tag_examples(call: Call, request: TagExamples) -> BulkResult:
    """Add and remove tags on a selection. Whatever else was edited since the selection's version is kept."""
    _require_a_condition(request)
    if not (request.add or request.remove):
        raise Invalid("Name a tag to add or to remove.")
    if both := set(request.add) & set(request.remove):
        raise Invalid(f"The tag {min(both)!r} cannot be both added and removed.")
    async with locked(call, request.dataset_id, request.if_version) as (tx, dataset):
        selected = Selected(await snapshot_of(tx, dataset.id, request.version), request)
        retagged = await selected.retag(tx, dataset.version + 1, list(dict.fromkeys(request.add)), request.remove)
        if request.add and retagged.largest_bytes > (limit := call.settings.example_max_bytes):
            raise TooLarge(f"With these tags an example would be larger than EVAL_EXAMPLE_MAX_BYTES, {limit:,}.")
        version = await record_version(
            call,
            tx,
            dataset,
            Counts(changed=retagged.total),
            message=request.message,
            last_sequence_number=dataset.last_sequence_number,
            used_fields=["tags"],
        )
        result = BulkResult(count=retagged.total, version=version)
        await call.remember(tx, result)
    return result


@operation("examples.delete_many", "POST /datasets/{dataset_id}/examples/delete", role=Role.EDITOR, slow=True)
async def delete_examples(call: Call, request: DeleteExamples) -> BulkResult:
    """Delete a selection and destroy its files, unless one of its examples was edited since the selection's version.

    If any has a file, the request must give a version, or name the examples by number or key.
    """
    _require_a_condition(request)
    async with locked(call, request.dataset_id, request.if_version) as (tx, dataset):
        snapshot = await snapshot_of(tx, dataset.id, request.version)
        selected = Selected(snapshot, request)
        targets = await selected.targets(tx)
        if targets.changed_numbers:
            numbers = ", ".join(f"#{number}" for number in targets.changed_numbers)
            raise VersionConflict(
                f"Some of these examples were edited after version {snapshot.version} ({numbers}), "
                "so none was deleted. Look at them, and then try again."
            )
        result = BulkResult(count=targets.total, files=len(targets.artifact_ids), version=snapshot.version)
        if request.dry_run:
            return result
        if targets.artifact_ids and not _names_its_examples(request):
            raise Conflict(
                f"Some of the {targets.total:,} selected examples have files, which would be destroyed. "
                "Count them with dryRun=true, and then send the version that it gives."
            )
        await selected.close(tx, dataset.version + 1)
        version = await record_version(
            call,
            tx,
            dataset,
            Counts(removed=targets.total),
            message=request.message,
            last_sequence_number=dataset.last_sequence_number,
        )
        held_by = []
        if targets.artifact_ids:
            held_by = (await artifacts.settle(call, tx, dataset, targets.artifact_ids)).held_by_releases
        result = result.model_copy(update={"version": version, "held_by_releases": held_by})
        await call.remember(tx, result)
    return result


def _names_its_examples(request: DeleteExamples) -> bool:
    """Otherwise a filter could reach an example, and a file, that the caller has never seen."""
    is_pinned = request.version is not None or request.if_version is not None
    return is_pinned or bool(request.key or request.sequence_number or request.sequence_numbers)


def _require_a_condition(request: BulkWrite) -> None:
    for name in request.model_fields_set.intersection(ALTERNATIVES):
        if not getattr(request, name):
            raise Invalid(f"{to_camel(name)} is empty, so no example could match.")
    if not (request.all or request.conditions().keys() - {"except_sequence_numbers"}):
        raise Invalid("Select some examples, or pass all=true.")
