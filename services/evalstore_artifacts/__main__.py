from evalstore_artifacts.app import running
from evalstore_artifacts.settings import ArtifactSettings
from evalstore_runtime.process import run_process

run_process("evalstore-artifacts", ArtifactSettings, running)
