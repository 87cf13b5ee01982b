from contextlib import suppress

from evalstore.errors import NotFound
from evalstore.models.doctor import MOST_LISTED, Diagnose, Diagnosis, Repair, Repaired
from evalstore.models.tokens import Role
from evalstore_api.call import Call
from evalstore_api.datasets.locking import locked
from evalstore_api.doctor import connections, queries
from evalstore_api.doctor.objects import Comparison
from evalstore_api.operation import operation


@operation("doctor.diagnose", "GET /doctor", role=Role.ADMIN, slow=True)
async def diagnose(call: Call, request: Diagnose) -> Diagnosis:
    """Check each connection, and compare the bucket with the files that refer to it and with the quotas."""
    states = await connections.check_all(call.services)
    working = {state.name for state in states if not state.problem}
    storage = wrong_quotas = None
    if connections.DATABASE in working:
        async with call.connection() as connection:
            wrong_quotas = await queries.wrong_quotas(connection, most=MOST_LISTED)
        if connections.DATA_BUCKET in working:
            storage = await Comparison(call.services).report()
    return Diagnosis(connections=states, storage=storage, wrong_quotas=wrong_quotas)


@operation("doctor.repair", "POST /doctor/repair", role=Role.ADMIN, slow=True)
async def repair(call: Call, request: Repair) -> Repaired:
    """Delete the objects that nothing refers to, or recount the quotas that are wrong."""
    # A deletion cannot be rolled back, so a repeat must be known before it begins.
    await call.require_first_attempt()
    count, size = await Comparison(call.services).delete_unreferenced() if request.delete_unreferenced else (0, 0)
    recounted = await _recount_quotas(call) if request.recount_quotas else 0
    repaired = Repaired(deleted_objects=count, deleted_bytes=size, recounted_datasets=recounted)
    async with call.transaction() as tx:
        await call.remember(tx, repaired)
    return repaired


async def _recount_quotas(call: Call) -> int:
    async with call.connection() as connection:
        wrong = await queries.wrong_quotas(connection, most=None)
    for quota in wrong:
        with suppress(NotFound):
            async with locked(call, quota.dataset_id, even_bundled=True) as (tx, _):
                await queries.recount(tx, quota.dataset_id)
    return len(wrong)
