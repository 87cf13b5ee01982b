"""A Kubernetes node: containerd and a kubelet, with the scheduler and the controllers.

It is for a process that has network, mount and process namespaces of its own, in which only loopback exists.
"""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

from tests.deploy.kubernetes import kubectl, running_kubernetes
from tests.deploy.programs import Programs
from tests.deploy.tools import installed, program

SPECS = ("kubernetes-node ==1.34.3",)
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
PAUSE_IMAGE = "localhost/evalstore-pause:test"

# A kubelet refuses a loopback address as its node's. Nothing listens on this one, which is reserved for examples.
_ADDRESS = "192.0.2.1"
_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}

# A kubelet would set these for the whole machine, unless it finds them as it wants them.
_KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}

_CONTAINERD = """
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "{folder}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
"""

_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    # The machine's own processes, memory and disk are not this kubelet's to manage.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"nodefs.available": "0%"},
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
}


@asynccontextmanager
async def running_node(folder, images):
    """Gives a kubeconfig. `images` is an archive of all the images that the node will need."""
    async with running_kubernetes(folder) as kubeconfig, Programs(folder) as programs:
        await _start_containerd(programs, images)
        for name in ("kube-scheduler", "kube-controller-manager"):
            options = [f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false"]
            await programs.start(name, [program(name), *options])
        await _start_kubelet(programs, kubeconfig)

        async def is_ready():
            return "KubeletReady" in await asyncio.to_thread(kubectl, kubeconfig, "get", "nodes", "--output=json")

        await programs.until(is_ready)
        yield kubeconfig


def isolate(folder):
    """Gives the namespaces their loopback, and hides what a kubelet would change."""
    assert os.getpid() == 1, "This would change the machine's own mounts. Run tests/containers/test_kubelet.py."

    def run(*command):
        subprocess.run(command, check=True, env=_PATH)

    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", f"{_ADDRESS}/32", "dev", "lo")
    for path in ("/run", "/var/lib", "/var/log"):
        (own := folder / Path(path).name).mkdir()
        run("mount", "--bind", own, path)
    for name, value in _KERNEL_SETTINGS.items():
        (stand_in := folder / Path(name).name).write_text(f"{value}\n")
        run("mount", "--bind", stand_in, f"/proc/sys/{name}")


async def _start_containerd(programs, images):
    folder = programs.folder
    (folder / "cni").mkdir()
    (folder / "cni/loopback.conf").write_text(json.dumps({"cniVersion": "0.3.1", "name": "lo", "type": "loopback"}))
    (folder / "containerd.toml").write_text(_CONTAINERD.format(folder=folder, pause=PAUSE_IMAGE))
    await programs.start("containerd", ["containerd", "--config=containerd.toml"], _PATH)
    importing = await programs.start("ctr", ["ctr", "--namespace=k8s.io", "images", "import", images])
    assert await importing.wait() == 0, programs.log("ctr")


async def _start_kubelet(programs, kubeconfig):
    (programs.folder / "kubelet.json").write_text(json.dumps(_KUBELET | {"volumePluginDir": "/var/lib/volumes"}))
    options = [
        "--config=kubelet.json",
        f"--kubeconfig={kubeconfig}",
        "--hostname-override=localhost",
        f"--node-ip={_ADDRESS}",
    ]
    await programs.start("kubelet", [installed(SPECS) / "bin/kubelet", *options], _PATH)
