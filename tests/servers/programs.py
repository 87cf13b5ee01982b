"""Servers that operators have and `evalstore up` does not. Each listens on loopback only, and reports to no one."""

import os
import secrets
import shutil
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
from botocore.exceptions import BotoCoreError, ClientError
from yarl import URL

from evalstore_local.child import Child, answers
from evalstore_local.data_dir import HOST, claim
from evalstore_local.garage import DATA_BUCKET, MESH_BUCKET, REGION, AccessKey, Garage
from evalstore_local.postgres import NOBODY
from tests.deploy.tools import installed
from tests.support.s3 import s3_client

SPECS = ("minio-server ==2025.01.20.14.49.07", "seaweedfs ==4.18")


class _S3Server(Child):
    """Has what tests use of `Garage`, so that it can take its place."""

    seconds_to_stop = 0.0

    def __init__(self, home, title, region):
        self.folder, self.port, self.region = home.folder(title.lower()), home.ports.pick("s3"), region
        self.url = f"http://{HOST}:{self.port}"
        self.key = self.mesh_key = AccessKey("evalstore", secrets.token_hex(16))
        program, *arguments = self.command(home.ports)
        command = [installed(SPECS) / "bin" / program, *arguments]
        super().__init__(title.lower(), title, home, command, self.environment() | {"HOME": "."}, self.folder)

    @property
    def settings(self):
        return Garage.settings.fget(self) | {"AWS_DEFAULT_REGION": self.region}

    def client(self):
        return s3_client(self.url, self.region, self.key.id, self.key.secret)

    async def is_ready(self):
        if await answers(self.port):
            with suppress(BotoCoreError, ClientError):
                async with self.client() as s3:
                    existing = {bucket["Name"] for bucket in (await s3.list_buckets()).get("Buckets", ())}
                    for bucket in {DATA_BUCKET, MESH_BUCKET} - existing:
                        await s3.create_bucket(Bucket=bucket)
                    # A new SeaweedFS 4.18 takes its first write at once, and then holds up the next for about 20 s.
                    for _ in range(2):
                        await s3.put_object(Bucket=DATA_BUCKET, Key="ready", Body=bytes(10_000))
                    await s3.delete_object(Bucket=DATA_BUCKET, Key="ready")
                return True
        return False


class MinIO(_S3Server):
    def __init__(self, home, region=REGION):
        super().__init__(home, "MinIO", region)

    def command(self, _):
        return ["minio", "server", "data", f"--address={HOST}:{self.port}", "--quiet"]

    def environment(self):
        return {
            "MINIO_ROOT_USER": self.key.id,
            "MINIO_ROOT_PASSWORD": self.key.secret,
            "MINIO_SITE_REGION": self.region,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }


class SeaweedFS(_S3Server):
    def __init__(self, home):
        super().__init__(home, "SeaweedFS", REGION)

    def command(self, ports):
        listeners = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        return [
            *("weed", "server", "-dir=.", "-s3", f"-ip={HOST}", f"-ip.bind={HOST}", f"-s3.port={self.port}"),
            *(f"-{listener}={ports.pick(listener)}" for listener in [*listeners, "s3.port.grpc"]),
            *("-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=200", "-volume.minFreeSpace=0"),
        ]

    def environment(self):
        return {"AWS_ACCESS_KEY_ID": self.key.id, "AWS_SECRET_ACCESS_KEY": self.key.secret}


class PgBouncer(Child):
    """With its default settings, but for the pool's mode and size."""

    seconds_to_stop = 0.0

    def __init__(self, home, postgres, mode, **settings):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "These tests need PgBouncer: apt install pgbouncer"
        self.port, server, folder = home.ports.pick("pgbouncer"), URL(postgres.url), home.folder("pgbouncer")
        settings = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users.txt",
            "admin_users": server.user,
            "pool_mode": mode,
            "default_pool_size": 30,
        } | settings
        lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
        (folder / "pgbouncer.ini").write_text(f"[databases]\n* = host={HOST} port={server.port}\n[pgbouncer]\n{lines}")
        (folder / "users.txt").write_text(f'"{server.user}" "{server.password}"\n')
        # It refuses to run as root.
        if user := NOBODY if os.geteuid() == 0 else None:
            for path in (folder, *folder.iterdir()):
                os.chown(path, user, user)
        super().__init__("pgbouncer", "PgBouncer", home, [program, "pgbouncer.ini"], {}, folder, user)

    def in_front_of(self, url):
        return str(URL(url).with_port(self.port))

    async def is_ready(self):
        return await answers(self.port)


@asynccontextmanager
async def running(kind, *arguments, under=None, **options):
    """Run a server in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="evalstore-", dir=under) as folder:
        async with claim(Path(folder)) as home:
            server = kind(home, *arguments, **options)
            try:
                await server.start()
                # MinIO always adds the loopback address of IPv6.
                sockets = psutil.Process(server.pid).net_connections()
                assert {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets} - {"::1"} == {HOST}
                yield server
            finally:
                await server.kill()
                if epmd := getattr(server, "epmd", None):
                    await epmd.kill()
