UV := .tools/bin/uv
BIN := .venv/bin
SYNC := $(UV) sync --quiet --locked --compile-bytecode --python .tools/bin/python

.PHONY: run test check benchmark peers lock

run: .venv/.runtime  ## Start evalstore and its servers. Pass options as ARGS="--port 3100".
	@exec $(BIN)/evalstore up $(ARGS)

test: .venv/.development  ## Run the tests against real servers.
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

check: .venv/.development  ## Lint, check types and check the layers.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.development  ## Time a private stack.
	$(BIN)/python -m tests.benchmarks $(ARGS)

peers: .venv/.development  ## Install Phoenix and MLflow, and time them beside evalstore.
	$(BIN)/python -m tests.benchmarks.peers $(ARGS)

lock: $(UV)  ## Bring uv.lock in line with pyproject.toml.
	$(UV) lock

.venv/.runtime: pyproject.toml uv.lock | $(UV)
	$(SYNC) --no-dev --inexact
	@touch $@

.venv/.development: pyproject.toml uv.lock | $(UV)
	$(SYNC)
	@touch $@

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv
