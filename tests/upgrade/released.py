"""The last release, installed from this repository's history with the dependencies that it locked."""

import os
import subprocess
import sys

from evalstore_local.install import cache_dir
from evalstore_local.processes import EvalstoreProcess
from tests.support.paths import ROOT

COMMIT = "95b7e1ab08278788f6e7fec3af6ab8efd13af423"
_FOLDER = cache_dir() / f"release-{COMMIT[:7]}"


def released_python():
    if not (_FOLDER / ".installed").exists():
        _FOLDER.mkdir(parents=True, exist_ok=True)
        source = subprocess.run(["git", "-C", ROOT, "archive", COMMIT], capture_output=True)
        assert source.returncode == 0, f"The last release is not in this clone. Run `git fetch origin {COMMIT}`."
        subprocess.run(["tar", "-x", "-C", _FOLDER], input=source.stdout, check=True)
        options = ["--quiet", "--locked", "--no-dev", "--no-editable", "--compile-bytecode", "--python", sys.executable]
        environment = os.environ | {"UV_PROJECT_ENVIRONMENT": ".venv", "VIRTUAL_ENV": ""}
        subprocess.run([ROOT / ".tools/bin/uv", "sync", *options], cwd=_FOLDER, env=environment, check=True)
        (_FOLDER / ".installed").touch()
    return _FOLDER / ".venv/bin/python"


class Process(EvalstoreProcess):
    """One of the three processes, of whichever version `python` has."""

    seconds_to_start = 3600.0
    seconds_to_stop = 30.0

    def __init__(self, kind, home, settings, python=sys.executable):
        super().__init__(kind, home, settings, home.ports.pick(kind))
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [python, *self._command[1:]]
