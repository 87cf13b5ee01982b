UV := .tools/bin/uv
BIN := .venv/bin
SYNC := $(UV) sync --quiet --locked --compile-bytecode --python .tools/bin/python
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
# These have targets of their own.
BROWSER_TESTS := tests/api/transports/browser
APART := $(addprefix --ignore=,$(BROWSER_TESTS) $(addprefix tests/,stress faults servers upgrade containers deploy interop))
SAM_VERSION := 1.28.8
SAM := .interop/$(SAM_VERSION)

# The ordinary tests that `test-servers` repeats on other S3 servers, and behind a pooler.
FILE_TESTS := $(addprefix tests/api/,datasets/test_files.py datasets/test_file_safety.py \
	datasets/test_declared_hashes.py admin/test_doctor.py)
DATABASE_TESTS := $(addprefix tests/api/,core/test_idempotency.py datasets/test_examples.py \
	datasets/test_editing_together.py datasets/test_paging.py history/test_history.py imports/test_imports.py \
	exports/test_exports.py runs/test_runs.py)

.PHONY: run quick test test-browser test-stress test-faults test-servers test-upgrade test-deploy containers failover interop
.PHONY: check reference docs benchmark peers lock bytecode

run: .venv/.runtime  ## Start evalstore and its servers. Pass options as ARGS="--port 3100".
	@exec $(BIN)/evalstore up $(ARGS)

quick: bytecode  ## Lint, and run the main job and the tests that need no server.
	$(BIN)/ruff check .
	$(PYTEST) $(APART) -m quick $(ARGS)

# These tests often wait for a server, so a third worker keeps two cores busy.
test: bytecode  ## Run the tests against real servers.
	$(PYTEST) --numprocesses 3 $(APART) $(ARGS)

test-browser: bytecode  ## Use the web app in Chromium.
	$(PYTEST) $(BROWSER_TESTS) $(ARGS)

test-stress: bytecode  ## Send the API bad requests, slow clients and too much at once, and take its servers away.
	$(PYTEST) tests/stress $(ARGS)

test-faults: bytecode  ## Kill, pause and cut off processes and servers under load.
	$(PYTEST) tests/faults $(ARGS)

test-servers: bytecode  ## Test on MinIO, SeaweedFS, PgBouncer, TLS, full disks and the oldest libraries.
	$(BIN)/pytest tests/servers $(ARGS)
	EVALSTORE_TEST_S3=minio EVALSTORE_TEST_POOLING=session $(BIN)/pytest $(FILE_TESTS) $(DATABASE_TESTS) $(ARGS)
	EVALSTORE_TEST_S3=seaweedfs EVALSTORE_TEST_POOLING=transaction $(BIN)/pytest $(FILE_TESTS) $(DATABASE_TESTS) $(ARGS)

test-upgrade: bytecode  ## Start the last release, stop it at work, and upgrade it in place.
	$(BIN)/pytest tests/upgrade $(ARGS)

failover: bytecode  ## Lose nodes of a RabbitMQ cluster and a PostgreSQL pair under load, and time the way back.
	$(BIN)/python -m tests.faults --failover $(ARGS)

containers: .venv/.development  ## Build the image with podman, and run the chart's workloads as containers.
	$(BIN)/pytest tests/containers --capture=no $(ARGS)

test-deploy: .venv/.development  ## Test the chart, the Compose file and the client's distribution.
	$(PYTEST) tests/deploy $(ARGS)

interop: .venv/.development $(SAM)/.installed  ## Generate and run through a real Solace Agent Mesh.
	EVALSTORE_TEST_SAM=$(CURDIR)/$(SAM)/bin/sam $(BIN)/pytest tests/interop $(ARGS)

check: .venv/.development  ## Lint, check types and check the layers.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.development  ## Write docs/reference from the code.
	$(BIN)/python -m scripts.reference

docs: .docs/venv/.installed  ## Build the manual in .docs/site. A broken link or anchor fails it.
	.docs/venv/bin/zensical build --strict --clean

benchmark: .venv/.development  ## Time a private stack.
	$(BIN)/python -m tests.benchmarks $(ARGS)

peers: .venv/.development  ## Install other tools, and time them beside evalstore.
	$(BIN)/python -m tests.benchmarks.peers $(ARGS)

lock: $(UV)  ## Bring uv.lock in line with pyproject.toml.
	$(UV) lock

# Where PYTHONDONTWRITEBYTECODE is set, as in many images, each process that a test starts would compile the source anew.
bytecode: .venv/.development
	@$(BIN)/python -m compileall -q shared services deploy

.venv/.runtime: pyproject.toml uv.lock | $(UV)
	$(SYNC) --no-dev --inexact
	@touch $@

.venv/.development: pyproject.toml uv.lock | $(UV)
	$(SYNC)
	@touch $@

# Building the site needs none of evalstore's own dependencies.
.docs/venv/.installed: pyproject.toml uv.lock | $(UV)
	UV_PROJECT_ENVIRONMENT=.docs/venv $(SYNC) --only-group docs
	@touch $@

# Agent Mesh pins libraries below the versions that evalstore needs, so it has an environment of its own.
$(SAM)/.installed: | $(UV)
	$(UV) venv --quiet --clear --python .tools/bin/python $(SAM)
	$(UV) pip install --quiet --python $(SAM) solace-agent-mesh==$(SAM_VERSION)
	@touch $@

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv
