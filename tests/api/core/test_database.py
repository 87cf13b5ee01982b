from datetime import UTC, datetime

import pytest

from evalstore_api.core.database import open_database
from evalstore_api.core.settings import ApiSettings


@pytest.fixture(scope="module")
async def connection(servers):
    settings = ApiSettings.model_construct(database_url=servers.postgres.url)
    async with open_database(settings) as database, database.connection() as connection:
        yield connection


@pytest.mark.parametrize(
    "text", ["2027-01-02T03:04:05.678901+05:30", "1999-12-31T23:59:59.999999+00:00", "9999-12-31T23:59:59.999999+00:00"]
)
async def test_a_time_goes_to_postgresql_and_comes_back_to_the_microsecond(connection, text):
    time = datetime.fromisoformat(text)
    query = "select $1::text::timestamptz, $1::text::timestamptz = $2, $3::timestamptz[]"
    read, is_equal, listed = await connection.fetchrow(query, text, time, [time, None])

    assert (read, read.tzinfo, is_equal, listed) == (time, UTC, True, [time, None])


async def test_infinite_times_are_read_as_the_last_and_the_first(connection):
    last, first = await connection.fetchrow("select 'infinity'::timestamptz, '-infinity'::timestamptz")

    assert (last, first) == (datetime.max.replace(tzinfo=UTC), datetime.min.replace(tzinfo=UTC))
