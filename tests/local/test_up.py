"""The promises of `evalstore up`, checked on the real command."""

import asyncio
import json
import os
import shlex
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import aio_pika
import asyncpg
import httpx
import psutil
import pytest
from aio_pika.exceptions import AMQPError
from botocore.exceptions import ClientError

from evalstore_local.data_dir import claim
from evalstore_local.garage import MESH_BUCKET, REGION, Garage
from evalstore_local.install import INSTALLED_MARK, cache_dir, installed_servers
from evalstore_local.servers import running_servers
from tests.support.s3 import s3_client, s3_client_for
from tests.support.up import Up, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads other processes' sockets and variables")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can do this")

DATASETS = "/api/v1/platform/evaluations/datasets"
PROCESSES = ("api", "artifacts", "worker")
NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"}
pytestmark = pytest.mark.slow


def passes_every_check(port):
    with suppress(httpx.TransportError):
        return all(httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).json()["checks"].values())
    return False


@contextmanager
def refusing_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture(autouse=True)
def no_instance_metadata(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def up():
    runs = []

    def start(*args, **options):
        runs.append(Up(*args, **options))
        return runs[-1]

    yield start
    for run in reversed(runs):
        run.close()


@pytest.fixture
def public_dir():
    """Unlike `tmp_path`, a folder that another user can enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """A stack in awkward surroundings: a private parent folder, an odd name and a busy shell."""
    parent = tmp_path_factory.mktemp("up")
    (parent / "evalstore_api").mkdir()
    (parent / "evalstore_api" / "__init__.py").write_text("raise SystemExit('shadowed')")
    shell = {
        "AWS_PROFILE": "no-such-profile",
        "AWS_SESSION_TOKEN": "for-another-account",
        "AWS_REGION": "eu-north-1",
        "PGSSLMODE": "require",
        "RABBITMQ_NODE_PORT": "1",
        "EVALSTORE_TOKEN": "from-evalstore-env",
        "EVAL_AGENT_KEY_SUPPORT": "agent-key",
        "EVAL_DATASET_GEN_TIMEOUT": "77",
    }
    run = Up(parent / "my dätä 日本", env=shell, cwd=parent)
    try:
        yield run.ready()
    finally:
        run.close()


@pytest.fixture
def own_servers(stack):
    """Settings that make the shared stack's servers a user's own."""
    names = ("EVAL_DATABASE_URL", "EVAL_AMQP_URL", "EVAL_S3_", "EVAL_DATA_BUCKET_NAME", "AWS_")
    settings = stack.environment("api") | stack.environment("artifacts")
    return {name: value for name, value in settings.items() if name.startswith(names)}


@pytest.fixture
def own_database_and_broker(own_servers):
    return {name: own_servers[name] for name in ("EVAL_DATABASE_URL", "EVAL_AMQP_URL")}


def test_connection_file_describes_the_running_stack(stack):
    connection = stack.connection

    assert stat.S_IMODE((stack.data_dir / "connection.json").stat().st_mode) == 0o600
    assert list(connection) == ["url", "token", "databaseUrl", "meshAmqpUrl", "s3", "meshS3", "pids"]
    s3_fields = ["endpointUrl", "region", "bucket", "accessKeyId", "secretAccessKey"]
    assert list(connection["s3"]) == list(connection["meshS3"]) == s3_fields
    assert list(connection["pids"]) == [*PROCESSES, "postgres", "rabbitmq", "s3"]
    programs = [psutil.Process(connection["pids"][name]).name() for name in ("postgres", "rabbitmq", "s3")]
    assert programs == ["postgres", "beam.smp", "garage"]
    assert all((stack.data_dir / "logs" / f"{name}.log").exists() for name in connection["pids"])
    assert stack.request("GET", DATASETS).status_code == 200
    assert httpx.get(connection["url"] + DATASETS, trust_env=False).status_code == 401


def test_the_suggested_commands_work_as_printed(stack):
    steps = [line for line in stack.output.splitlines() if line.startswith("  ") and "MB" not in line]
    assert steps[0] == f"  export EVALSTORE_DATA_DIR={shlex.quote(str(stack.data_dir))}"
    assert steps[1].endswith("evalstore import FILE --dataset NAME")
    folder = stack.data_dir.parent
    (folder / "FILE").write_text("prompt,expected_response\nTwo and two?,Four\n")
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")

    done = subprocess.run(["sh", "-ec", "\n".join(steps)], cwd=folder, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "NAME" in [dataset["name"] for dataset in json.loads(done.stdout.splitlines()[-1])["data"]]


def test_secrets_stay_out_of_output_command_lines_logs_and_readable_files(stack):
    connection = stack.connection
    urls = [connection["databaseUrl"], connection["meshAmqpUrl"], stack.environment("api")["EVAL_AMQP_URL"]]
    secrets = [
        connection["token"],
        *(urlsplit(url).password for url in urls),
        *(connection[key]["secretAccessKey"] for key in ("s3", "meshS3")),
    ]
    files = [*stack.data_dir.iterdir(), *stack.data_dir.glob("*/*")]
    visible = [
        stack.output + stack.errors,
        *(" ".join(process.cmdline()) for process in stack.descendants()),
        *(log.read_text() for log in (stack.data_dir / "logs").iterdir()),
    ]

    assert not [secret for secret in secrets if secret in "".join(visible)]
    assert [path for path in [stack.data_dir, *files] if path.stat().st_mode & 0o077] == []


def test_each_process_gets_the_settings_but_only_its_own_secrets(stack):
    environments = {name: stack.environment(name) for name in PROCESSES}

    def holders(variable):
        return [name for name, environment in environments.items() if variable in environment]

    assert holders("EVAL_DATASET_GEN_TIMEOUT") == list(PROCESSES)
    assert holders("EVAL_DATABASE_URL") == holders("EVAL_ADMIN_TOKEN") == ["api"]
    assert holders("AWS_SECRET_ACCESS_KEY") == ["artifacts"]
    assert holders("EVAL_AGENT_KEY_SUPPORT") == ["worker"]
    assert holders("EVALSTORE_TOKEN") == holders("AWS_PROFILE") == holders("AWS_SESSION_TOKEN") == []


def test_everything_listens_on_loopback_only(stack):
    sockets = [each for process in stack.descendants() for each in process.net_connections()]
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]

    assert len(listening) >= 9
    assert {address.ip for address in listening} <= {"127.0.0.1", "::1"}


async def test_a_mesh_service_can_send_commands_and_subscribe_but_nothing_else(stack):
    url = stack.connection["meshAmqpUrl"]

    async def bind_to(exchange):
        async with await aio_pika.connect(url) as connection:
            queue = await (await connection.channel()).declare_queue(f"client.{exchange}", exclusive=True)
            await queue.bind(exchange, "#")

    async def publish_to(name):
        async with await aio_pika.connect(url) as connection:
            exchange = await (await connection.channel()).get_exchange(name, ensure=False)
            await exchange.publish(aio_pika.Message(b"{}"), "datasets.get", mandatory=False)

    await bind_to("evalstore.events")
    await publish_to("evalstore.commands")
    with pytest.raises(AMQPError, match="ACCESS_REFUSED"):
        await bind_to("evalstore.commands")
    with pytest.raises(AMQPError, match="ACCESS_REFUSED"):
        await publish_to("evalstore.events")
    private_vhost = urlsplit(stack.environment("api")["EVAL_AMQP_URL"]).path
    with pytest.raises(AMQPError):
        await aio_pika.connect(urlsplit(url)._replace(path=private_vhost).geturl())


async def test_the_mesh_key_works_in_the_mesh_bucket_and_has_no_way_into_the_data_bucket(stack):
    ours, theirs = stack.connection["s3"], stack.connection["meshS3"]
    async with s3_client_for(ours) as s3:
        for bucket in (ours["bucket"], theirs["bucket"]):
            await s3.put_object(Bucket=bucket, Key="probe", Body=b"bytes")

    async with s3_client_for(theirs) as s3:
        assert await (await s3.get_object(Bucket=theirs["bucket"], Key="probe"))["Body"].read() == b"bytes"
        await s3.put_object(Bucket=theirs["bucket"], Key="copy", Body=b"bytes")
        for attempt in (
            s3.get_object(Bucket=ours["bucket"], Key="probe"),
            s3.list_objects_v2(Bucket=ours["bucket"]),
            s3.put_object(Bucket=ours["bucket"], Key="probe", Body=b"forged"),
            s3.delete_object(Bucket=ours["bucket"], Key="probe"),
            s3.copy_object(Bucket=theirs["bucket"], Key="taken", CopySource=f"{ours['bucket']}/probe"),
            s3.create_bucket(Bucket="another"),
            s3.delete_bucket(Bucket=theirs["bucket"]),
        ):
            with pytest.raises(ClientError, match="AccessDenied"):
                await attempt


async def test_a_mesh_key_that_could_only_read_can_write_after_the_next_start(tmp_path):
    async with claim(tmp_path / "stack") as home:
        garage = Garage(home, await installed_servers())
        try:
            await garage.start()
            bucket = await garage._call("GetBucketInfo", globalAlias=MESH_BUCKET)
            key = garage.mesh_key
            await garage._call("DenyBucketKey", accessKeyId=key.id, bucketId=bucket["id"], permissions={"write": True})
            (tmp_path / "stack/s3/data/mesh-key-writes").unlink()
            async with s3_client(garage.url, REGION, key.id, key.secret) as s3:
                with pytest.raises(ClientError, match="AccessDenied"):
                    await s3.put_object(Bucket=MESH_BUCKET, Key="copy", Body=b"bytes")
            await garage.stop()

            await garage.start()
            async with s3_client(garage.url, REGION, key.id, key.secret) as s3:
                await s3.put_object(Bucket=MESH_BUCKET, Key="copy", Body=b"bytes")
        finally:
            await garage.stop()


async def test_postgresql_is_durable_folds_any_script_and_logs_no_values(stack):
    database = await asyncpg.connect(stack.connection["databaseUrl"])
    try:
        for setting in ("fsync", "synchronous_commit", "full_page_writes"):
            assert await database.fetchval(f"SHOW {setting}") == "on"
        assert await database.fetchval("SELECT 'ÉCOLE ЖУК ΟΔΟΣ' ILIKE 'école жук οδος'")
        await database.execute("CREATE TEMPORARY TABLE once (prompt text UNIQUE)")
        with pytest.raises(asyncpg.UniqueViolationError):
            await database.execute("INSERT INTO once VALUES ('a secret prompt'), ('a secret prompt')")
    finally:
        await database.close()

    log = (stack.data_dir / "logs" / "postgres.log").read_text()
    assert "duplicate key" in log
    assert "a secret prompt" not in log


def test_a_second_start_on_one_data_directory_is_refused(stack, up):
    before = stack.connection

    assert f"already running on {stack.data_dir} (pid {stack.process.pid})" in up(stack.data_dir).refusal()
    assert stack.connection == before
    assert stack.request("GET", DATASETS).status_code == 200


def test_every_child_that_dies_is_restarted(stack):
    before = stack.connection
    ports = [stack.environment(name)["EVAL_PORT"] for name in PROCESSES]
    dataset = stack.request("POST", DATASETS, json={"name": "before the crash"}).json()["data"]

    for child in psutil.Process(stack.process.pid).children():
        child.kill()

    stack.until(lambda: not set(stack.connection["pids"].values()) & set(before["pids"].values()))
    stack.until(lambda: all(passes_every_check(port) for port in ports))
    assert all(psutil.Process(pid).ppid() == stack.process.pid for pid in stack.connection["pids"].values())
    assert stack.connection | {"pids": None} == before | {"pids": None}
    assert stack.request("GET", f"{DATASETS}/{dataset['id']}").json()["data"] == dataset
    assert "PostgreSQL ended with signal 9; restarting" in stack.output


async def test_data_outlives_an_interrupted_first_start_a_kill_and_a_clean_stop(up, tmp_path):
    cut_short = up(tmp_path).until((tmp_path / "postgres" / "data" / "PG_VERSION").exists)
    cut_short.end(signal.SIGKILL)

    first = up(tmp_path).ready()
    assert cut_short.survivors() == []
    connection = first.connection | {"pids": None}
    dataset = first.request("POST", DATASETS, json={"name": "kept"}).json()["data"]
    async with s3_client_for(connection["s3"]) as s3:
        await s3.put_object(Bucket=connection["s3"]["bucket"], Key="kept", Body=b"kept" * 10_000)
    async with await aio_pika.connect(connection["meshAmqpUrl"]) as broker:
        await (await broker.channel()).declare_queue("client.kept", durable=True)

    async def assert_all_is_kept(run):
        assert run.connection | {"pids": None} == connection
        assert [d for d in run.request("GET", DATASETS).json()["data"] if not d["bundled"]] == [dataset]
        async with s3_client_for(connection["s3"]) as s3:
            stored = await s3.get_object(Bucket=connection["s3"]["bucket"], Key="kept")
            assert await stored["Body"].read() == b"kept" * 10_000
        async with await aio_pika.connect(connection["meshAmqpUrl"]) as broker:
            await (await broker.channel()).declare_queue("client.kept", passive=True)

    first.end(signal.SIGKILL)
    assert first.survivors()
    second = up(tmp_path).ready()
    assert first.survivors() == []
    await assert_all_is_kept(second)

    assert second.end(signal.SIGINT) == 0
    assert (second.survivors(), second.errors) == ([], "")
    assert not (tmp_path / "connection.json").exists()
    await assert_all_is_kept(up(tmp_path).ready())


async def test_new_work_queues_outlive_a_broker_crash(tmp_path):
    quorum = {"durable": True, "arguments": {"x-queue-type": "quorum"}}
    async with running_servers(tmp_path) as servers:
        async with await aio_pika.connect(servers.rabbitmq.url()) as connection:
            channel = await connection.channel()
            await channel.declare_queue("young", **quorum)
            await channel.default_exchange.publish(aio_pika.Message(b"young"), "young")
            await asyncio.sleep(0.5)
            await channel.declare_queue("newborn", **quorum)
            await servers.rabbitmq.kill()
        await servers.rabbitmq.start()

        async with asyncio.timeout(30), await aio_pika.connect(servers.rabbitmq.url()) as connection:
            channel = await connection.channel()
            await channel.default_exchange.publish(aio_pika.Message(b"newborn"), "newborn")
            for name in ("young", "newborn"):
                message = await (await channel.declare_queue(name, **quorum)).get()
                assert message.body == name.encode()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_during_the_start_stops_everything(up, tmp_path, number):
    run = up(tmp_path, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    run.until((tmp_path / "logs" / "rabbitmq.log").exists)

    assert run.end(number) == 0
    eventually(lambda: not run.survivors(), seconds=5)
    assert run.errors == ""


def test_settings_replace_the_local_servers_and_no_auth_needs_no_token(up, tmp_path, own_servers):
    cache = tmp_path / "cache"
    run = up(tmp_path, "--no-auth", env=own_servers | {"EVALSTORE_CACHE_DIR": str(cache)}).ready()
    connection = run.connection

    assert [name for name, pid in connection["pids"].items() if pid] == list(PROCESSES)
    assert not cache.exists()
    assert connection["databaseUrl"] == own_servers["EVAL_DATABASE_URL"]
    assert connection["s3"]["secretAccessKey"] == own_servers["AWS_SECRET_ACCESS_KEY"]
    assert connection["meshAmqpUrl"] is connection["meshS3"] is None
    assert httpx.get(connection["url"] + DATASETS, trust_env=False).status_code == 200


def test_racing_installs_repair_an_interrupted_one(up, tmp_path, public_dir, own_database_and_broker):
    (public_dir / "packages").symlink_to(cache_dir() / "packages")
    env = own_database_and_broker | {"EVALSTORE_CACHE_DIR": str(public_dir)}
    interrupted = up(tmp_path / "a", env=env).until(lambda: any(public_dir.glob("servers-*/*")))
    assert interrupted.end(signal.SIGINT) == 0
    assert not any(public_dir.glob(f"servers-*/{INSTALLED_MARK}"))

    racers = [up(tmp_path / "a", env=env), up(tmp_path / "b", env=env)]

    outputs = "".join(run.ready().output for run in racers)
    assert outputs.count("Installing PostgreSQL, RabbitMQ and Garage") == 1
    assert " MB\n" in outputs
    for run in racers:
        assert Path(psutil.Process(run.connection["pids"]["s3"]).exe()).is_relative_to(public_dir)
        assert run.connection["pids"]["postgres"] is None


def test_a_mistyped_setting_is_pointed_out_once(up, tmp_path, own_servers):
    started = up(tmp_path, env=own_servers | {"EVAL_DRAIN_TIMOUT": "5"}).ready()

    assert (
        started.output.count("EVAL_DRAIN_TIMOUT is not a setting, and is ignored. Did you mean EVAL_DRAIN_TIMEOUT?")
        == 1
    )


def test_a_taken_port_gets_one_sentence(up, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]

        assert up(tmp_path, "--port", str(port)).refusal().startswith(f"Port {port} is already in use;")


def test_a_failed_download_gets_one_sentence(up, tmp_path):
    with refusing_port() as port:
        proxy = dict.fromkeys(["HTTPS_PROXY", "https_proxy"], f"http://127.0.0.1:{port}")
        env = proxy | {"NO_PROXY": "", "no_proxy": "", "EVALSTORE_CACHE_DIR": str(tmp_path / "cache")}

        sentence = up(tmp_path / "data", env=env).refusal()

    assert sentence.startswith("Could not install the servers from conda.anaconda.org")


def test_a_bad_setting_gets_one_sentence_and_leaves_nothing_running(up, tmp_path):
    run = up(tmp_path, env={"EVAL_DATASET_ARTIFACT_MAX_TOTAL_BYTES": "plenty"})

    assert "EVAL_DATASET_ARTIFACT_MAX_TOTAL_BYTES" in run.refusal()
    eventually(lambda: not run.survivors(), seconds=5)


def test_a_server_that_cannot_start_is_named_with_its_cause_and_keeps_its_data(up, tmp_path):
    version = tmp_path / "postgres" / "data" / "PG_VERSION"
    version.parent.mkdir(parents=True)
    version.write_text("12\n")
    version.with_name("postgresql.conf").touch()

    sentence = up(tmp_path).refusal()

    assert sentence.startswith("PostgreSQL did not start: database files are incompatible with server")
    assert version.read_text() == "12\n"


def test_an_unusable_folder_gets_one_sentence(up, tmp_path):
    (tmp_path / "file").touch()

    assert "it is not a folder" in up(tmp_path / "file").refusal()
    assert "contains ' '" in up(tmp_path, env={"EVALSTORE_CACHE_DIR": str(tmp_path / "a b")}).refusal()


@as_root
def test_under_root_postgresql_has_no_privilege_and_no_parent_folder_is_opened_up(stack):
    pid = stack.connection["pids"]["postgres"]

    assert psutil.Process(pid).uids() == (NOBODY, NOBODY, NOBODY)
    assert "CapEff:\t0000000000000000" in Path(f"/proc/{pid}/status").read_text()
    assert stat.S_IMODE(stack.data_dir.parent.stat().st_mode) == 0o700


@as_root
@pytest.mark.usefixtures("stack")
def test_an_ordinary_user_can_run_it_too(up, public_dir):
    try:
        subprocess.run([sys.executable, "-c", "import evalstore_local"], check=True, **AS_NOBODY)
    except (PermissionError, subprocess.CalledProcessError):
        pytest.skip("no other user can reach this interpreter")
    shutil.copytree(cache_dir() / "packages", public_dir / ".cache/evalstore/packages", symlinks=True)
    for path in [public_dir, *public_dir.rglob("*")]:
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
    home = {"HOME": str(public_dir), "XDG_CACHE_HOME": "", "EVALSTORE_CACHE_DIR": ""}

    run = up(public_dir / "data", env=home, **AS_NOBODY).ready()

    assert run.request("POST", DATASETS, json={"name": "mine"}).status_code == 201
    assert {process.uids().real for process in run.descendants()} == {NOBODY}
    assert run.end(signal.SIGTERM) == 0
    assert "holds another user's evalstore" in up(public_dir / "data").refusal()
