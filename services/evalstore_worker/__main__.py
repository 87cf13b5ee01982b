from evalstore_runtime.process import run_process
from evalstore_worker.app import running
from evalstore_worker.settings import WorkerSettings

run_process("evalstore-worker", WorkerSettings, running)
