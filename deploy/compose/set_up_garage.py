"""Gives Garage its layout, buckets and keys. It runs at every `up`, and does only what is missing."""

from os import environ
from typing import Any

import httpx
import tenacity

# Only a weight among nodes: nothing is reserved, and the disk is the limit.
CAPACITY_BYTES = 10**13

admin = httpx.Client(
    base_url=f"{environ['GARAGE_ADMIN_URL']}/v2",
    headers={"Authorization": f"Bearer {environ['GARAGE_ADMIN_TOKEN']}"},
    trust_env=False,
)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(httpx.ConnectError),
    wait=tenacity.wait_fixed(0.2),
    stop=tenacity.stop_after_delay(60),
    reraise=True,
)
def call(method: str, endpoint: str, body: object = None, **query: str) -> Any:
    response = admin.request(method, endpoint, json=body, params=query)
    if response.is_error:
        raise SystemExit(f"Garage refused {endpoint}: {response.json()['message']}")
    return response.json() if response.content else None


def ensure_layout() -> None:
    status = call("GET", "GetClusterStatus")
    if status["layoutVersion"] == 0:
        role = {"id": status["nodes"][0]["id"], "zone": "local", "capacity": CAPACITY_BYTES, "tags": []}
        call("POST", "UpdateClusterLayout", {"roles": [role]})
        call("POST", "ApplyClusterLayout", {"version": 1})


def ensure_key(prefix: str) -> str:
    """Import the key that the variables with this prefix give, and revoke any that it replaces."""
    key_id, secret = environ[f"{prefix}_KEY_ID"], environ[f"{prefix}_SECRET"]
    earlier = {key["id"] for key in call("GET", "ListKeys") if key["name"] == prefix}
    if key_id not in earlier:
        call("POST", "ImportKey", {"name": prefix, "accessKeyId": key_id, "secretAccessKey": secret})
    elif call("GET", "GetKeyInfo", id=key_id, showSecretKey="true")["secretAccessKey"] != secret:
        raise SystemExit(f"Garage cannot change a key's secret. Change {prefix}_KEY_ID along with {prefix}_SECRET.")
    for replaced in earlier - {key_id}:
        call("POST", "DeleteKey", id=replaced)
    return key_id


def ensure_bucket(name: str) -> str:
    found = [bucket for bucket in call("GET", "ListBuckets") if name in bucket["globalAliases"]]
    return str((found[0] if found else call("POST", "CreateBucket", {"globalAlias": name}))["id"])


def allow(key_id: str, bucket_id: str, **permissions: bool) -> None:
    call("POST", "AllowBucketKey", {"accessKeyId": key_id, "bucketId": bucket_id, "permissions": permissions})


def main() -> None:
    ensure_layout()
    key, mesh_key = ensure_key("S3"), ensure_key("MESH_S3")
    data, mesh = ensure_bucket(environ["DATA_BUCKET"]), ensure_bucket(environ["MESH_BUCKET"])
    allow(key, data, read=True, write=True)
    allow(key, mesh, read=True, write=True)
    # Agent Mesh copies each file that it is sent within the bucket.
    allow(mesh_key, mesh, read=True, write=True)


if __name__ == "__main__":
    main()
