"""One pod of a rendered Deployment as a real container. This module does the kubelet's part, and podman the rest."""

import asyncio
import re
import secrets
from contextlib import suppress
from pathlib import Path

import httpx

from tests.containers.podman import inspect, podman
from tests.deploy.chart import container_of, environment_of, pod_of
from tests.support.api_client import eventually

_SECONDS_BETWEEN_SAMPLES = 0.1


def in_bytes(quantity):
    number, unit = re.fullmatch(r"(\d+)([MG]i)", quantity).groups()
    return int(number) * {"Mi": 2**20, "Gi": 2**30}[unit]


async def check_confinement(execute):
    """`await execute(*command)` gives the output of a command in the container."""
    lines = (await execute("cat", "/proc/1/status")).splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert status["Uid"] == status["Gid"] == ["10001"] * 4
    assert int(status["CapBnd"][0], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])

    writable = await execute("sh", "-c", "find / /tmp -xdev -type d -writable 2>/dev/null; true")
    assert {path for path in writable.split() if not path.startswith("/tmp/")} == {"/tmp"}


class Pod:
    """It shares the host's network, so that it can reach the servers on loopback, and so has a port of its own."""

    def __init__(self, deployment, cluster_secrets, folder, ports):
        self.component = deployment["metadata"]["labels"]["app.kubernetes.io/component"]
        self.name = f"{deployment['metadata']['name']}-{secrets.token_hex(4)}"
        self.port = ports.pick(self.name)
        self.spec, self.container = pod_of(deployment), container_of(deployment)
        self.memory_limit = in_bytes(self.container["resources"]["limits"]["memory"])
        self.memory_request = in_bytes(self.container["resources"]["requests"]["memory"])
        self.tmp_limit = in_bytes(self.spec["volumes"][0]["emptyDir"]["sizeLimit"])
        self.peak_memory = self.peak_tmp = 0
        self._environment = environment_of(deployment, cluster_secrets) | {"EVAL_PORT": self.port}
        self._folder = folder / self.name
        self._watching = None

    async def start(self):
        (self._folder / "tmp").mkdir(parents=True)
        (self._folder / "tmp").chmod(0o777)
        (self._folder / "env").write_text("".join(f"{name}={value}\n" for name, value in self._environment.items()))
        await podman("run", "--detach", *self._options(), self.container["image"], *self.container["command"])
        self._cgroup = _Cgroup((await inspect(self.name))["State"]["Pid"])
        self._watching = asyncio.create_task(self._watch())

        startup = self.container["startupProbe"]
        await self._until_passed(startup, startup["periodSeconds"] * startup["failureThreshold"])
        await self._until_passed(self.container["readinessProbe"], 120)

    async def stop(self):
        """As when a pod is deleted. It must end well, within its grace period and its limits."""
        pause = self.container.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)
        await asyncio.sleep(pause)
        self.check_limits()
        self._watching.cancel()
        await podman("stop", f"--time={self.spec['terminationGracePeriodSeconds'] - pause}", self.name)
        assert (await inspect(self.name))["State"]["ExitCode"] == 0, self.log

    async def remove(self):
        if self._watching:
            self._watching.cancel()
        await podman("rm", "--force", "--ignore", "--time=0", self.name)

    def check_limits(self):
        assert not self._watching.done(), f"{self.name} has ended: {self._watching.exception()!r}\n{self.log}"
        assert self._cgroup.kills() == 0, f"{self.name} ran out of memory"
        assert self.peak_tmp <= self.tmp_limit, f"{self.name} would have been evicted for the size of its /tmp"

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def _options(self):
        user, security = self.spec["securityContext"], self.container["securityContext"]
        assert security["seccompProfile"] == {"type": "RuntimeDefault"}
        return [
            f"--name={self.name}",
            "--pull=never",
            "--network=host",
            "--http-proxy=false",
            f"--env-file={self._folder / 'env'}",
            "--log-driver=k8s-file",
            f"--log-opt=path={self._folder / 'log'}",
            f"--user={user['runAsUser']}:{user['runAsGroup']}",
            f"--read-only={security['readOnlyRootFilesystem']}",
            # Left to itself, podman would also give a read-only container a writable /run and /var/tmp.
            "--read-only-tmpfs=false",
            *(f"--cap-drop={name}" for name in security["capabilities"]["drop"]),
            *([] if security["allowPrivilegeEscalation"] else ["--security-opt=no-new-privileges"]),
            f"--memory={self.memory_limit}",
            f"--memory-swap={self.memory_limit}",
            f"--volume={self._folder / 'tmp'}:/tmp:z",
        ]

    async def _until_passed(self, probe, seconds):
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=probe["timeoutSeconds"]) as http:

            async def passes():
                self.check_limits()
                await asyncio.sleep(0.2)
                with suppress(httpx.TransportError):
                    return (await http.get(f"http://127.0.0.1:{self.port}{probe['httpGet']['path']}")).is_success

            await eventually(passes, seconds)

    async def _watch(self):
        while True:
            self.peak_memory = max(self.peak_memory, self._cgroup.memory())
            self.peak_tmp = max(self.peak_tmp, await asyncio.to_thread(self._tmp_bytes))
            await asyncio.sleep(_SECONDS_BETWEEN_SAMPLES)

    def _tmp_bytes(self):
        """With the files that are open but have no name, which is how most temporary files are kept."""
        device, sizes = (self._folder / "tmp").stat().st_dev, {}
        for folder, pattern in [(self._folder, "tmp/**/*"), *((Path(f"/proc/{p}/fd"), "*") for p in self._cgroup.pids)]:
            with suppress(OSError):
                for path in folder.glob(pattern):
                    with suppress(OSError):
                        if (found := path.stat()).st_dev == device:
                            sizes[found.st_ino] = found.st_blocks * 512
        return sum(sizes.values())


class _Cgroup:
    """The kernel's account of a container's memory, in either version of cgroups."""

    def __init__(self, pid):
        paths = dict(line.split(":", 2)[1:] for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
        self._is_v1 = "memory" in paths
        self._folder = Path(f"/sys/fs/cgroup/memory{paths['memory']}" if self._is_v1 else f"/sys/fs/cgroup{paths['']}")

    @property
    def pids(self):
        return (self._folder / "cgroup.procs").read_text().split()

    def memory(self):
        """Without the page cache, which the kernel gives up before it kills."""
        counts = self._read("memory.stat")
        return counts["rss" if self._is_v1 else "anon"] + counts["shmem"]

    def kills(self):
        return self._read("memory.oom_control" if self._is_v1 else "memory.events")["oom_kill"]

    def _read(self, name):
        return {key: int(count) for key, count in map(str.split, (self._folder / name).read_text().splitlines())}
