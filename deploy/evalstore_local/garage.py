"""The local S3 server, with a data bucket and a mesh bucket."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from evalstore_local.child import Child, Command, answers
from evalstore_local.data_dir import HOST, DataDir, guarding_first_start
from evalstore_local.install import server_environment
from evalstore_local.private_files import kept_secret, write_private

REGION = "us-east-1"
DATA_BUCKET = "evalstore-data"
MESH_BUCKET = "evalstore-mesh"

# Only a weight among nodes: nothing is reserved, and the disk is the limit.
CAPACITY_BYTES = 10**13

CONFIG = """\
metadata_dir = "data/meta"
data_dir = "data/blocks"
db_engine = "sqlite"
replication_factor = 1
metadata_fsync = true
data_fsync = true
rpc_bind_addr = "{host}:{rpc_port}"
rpc_public_addr = "{host}:{rpc_port}"
rpc_secret = "{rpc_secret}"

[s3_api]
s3_region = "{region}"
api_bind_addr = "{host}:{port}"
"""


@dataclass(frozen=True)
class AccessKey:
    id: str
    secret: str = field(repr=False)

    @classmethod
    def kept(cls, folder: Path, name: str) -> Self:
        return cls("GK" + kept_secret(folder / f"key-{name}", 12), kept_secret(folder / f"secret-{name}"))


class Garage(Child):
    # Garage would wait ten seconds for idle clients. Killing it is safe, since it syncs each write before answering.
    seconds_to_stop = 1.0

    def __init__(self, data_dir: DataDir, prefix: Path) -> None:
        self._folder = folder = data_dir.folder("s3")
        self._program = prefix / "bin" / "garage"
        self._rpc_port = data_dir.ports.pick("garage")
        self._setting_up = False
        self.port = data_dir.ports.pick("s3")
        self.url = f"http://{HOST}:{self.port}"
        self.key = AccessKey.kept(folder, "evalstore")
        self.mesh_key = AccessKey.kept(folder, "mesh")
        # At its usual level Garage logs every request's URL, signature and all.
        environment = {"GARAGE_CONFIG_FILE": "garage.toml", "RUST_LOG": "warn", "NO_COLOR": "1"}
        command: Command = [self._program, "server"]
        super().__init__("s3", "Garage", data_dir, command, server_environment(prefix) | environment, folder)

    @property
    def settings(self) -> dict[str, str]:
        return {
            "EVAL_S3_ENDPOINT_URL": self.url,
            "EVAL_DATA_BUCKET_NAME": DATA_BUCKET,
            "EVAL_MESH_BUCKET_NAME": MESH_BUCKET,
            "AWS_ACCESS_KEY_ID": self.key.id,
            "AWS_SECRET_ACCESS_KEY": self.key.secret,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    async def start(self) -> None:
        # A data directory from 0.1.0 lacks this mark, and its mesh key can only read.
        mark = self._folder / "data" / "mesh-key-writes"
        with guarding_first_start(self._folder / "data") as is_first:
            self._setting_up = not mark.exists()
            await super().start()
            if is_first:
                await self._assign_layout()
                await self._create_buckets()
            if self._setting_up:
                await self._allow_mesh_key()
                mark.touch(mode=0o600)

    async def launch(self) -> None:
        rpc_secret = kept_secret(self._folder / "secret-rpc")
        config = CONFIG.format(host=HOST, port=self.port, rpc_port=self._rpc_port, rpc_secret=rpc_secret, region=REGION)
        write_private(self._folder / "garage.toml", config)
        await super().launch()

    async def is_ready(self) -> bool:
        # Only the set-up needs the second port, and connecting to it leaves an error in the log.
        return await answers(self.port) and (not self._setting_up or await answers(self._rpc_port))

    async def _assign_layout(self) -> None:
        (node,) = (await self._call("GetClusterStatus"))["nodes"]
        role = {"id": node["id"], "zone": "local", "capacity": CAPACITY_BYTES, "tags": []}
        await self._call("UpdateClusterLayout", roles=[role])
        await self._call("ApplyClusterLayout", version=1)

    async def _create_buckets(self) -> None:
        for name, key in (("evalstore", self.key), ("mesh", self.mesh_key)):
            await self._call("ImportKey", name=name, accessKeyId=key.id, secretAccessKey=key.secret)
        await self._call("UpdateKey", id=self.key.id, body={"allow": {"createBucket": True}})
        data = await self._call("CreateBucket", globalAlias=DATA_BUCKET)
        mesh = await self._call("CreateBucket", globalAlias=MESH_BUCKET)
        await self._allow(self.key, data["id"], read=True, write=True, owner=True)
        await self._allow(self.key, mesh["id"], read=True, write=True, owner=True)

    async def _allow_mesh_key(self) -> None:
        """Agent Mesh copies each file that it is sent within the bucket, so reading is not enough."""
        mesh = await self._call("GetBucketInfo", globalAlias=MESH_BUCKET)
        await self._allow(self.mesh_key, mesh["id"], read=True, write=True)

    async def _allow(self, key: AccessKey, bucket_id: str, **permissions: bool) -> None:
        await self._call("AllowBucketKey", accessKeyId=key.id, bucketId=bucket_id, permissions=permissions)

    async def _call(self, endpoint: str, **request: object) -> Any:
        command: Command = [self._program, "json-api", endpoint, "-"]
        return json.loads(await self.run_tool(command, stdin=json.dumps(request or None)))
