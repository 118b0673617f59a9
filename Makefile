PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin

.PHONY: demo test test-slow lint install lock benchmark benchmark-demo benchmark-search benchmark-trading forge-real calibrate fuzz bound mutants gas serve screenshot benchmark-server

demo: install
	$(BIN)/assay demo

serve: install
	$(BIN)/assay demo --serve

test: install
	$(BIN)/pytest -n auto -m "not slow"

test-slow: install
	$(BIN)/pytest -n auto -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy benchmarks
	PYTHONPATH=.typing $(BIN)/lint-imports

benchmark: install
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/containment.py

fuzz: install
	FUZZ_EXAMPLES=10000 $(BIN)/pytest -n auto tests/sandbox/test_fuzz.py

bound: install
	$(BIN)/python benchmarks/loss_bound.py

mutants: install
	$(BIN)/python benchmarks/mutants.py

gas: install
	$(BIN)/python benchmarks/gas.py

benchmark-demo: install
	$(BIN)/python benchmarks/demo_seeds.py

benchmark-search: install
	$(BIN)/python benchmarks/evolve_scale.py
	$(BIN)/python benchmarks/evolution_or_random.py

benchmark-server: install
	$(BIN)/python benchmarks/front_door.py

screenshot: install
	$(BIN)/python benchmarks/screenshot.py

benchmark-trading: install
	$(BIN)/python benchmarks/large_files.py
	$(BIN)/python benchmarks/many_seats.py

# The model's server needs PyTorch, so it gets an environment of its own.
forge-real: install .model/bin/transformers
	$(BIN)/python benchmarks/real_model.py .model/bin/transformers

.model/bin/transformers:
	$(PYTHON) -m venv .model
	.model/bin/python -m pip install --quiet "torch==2.13.0" "transformers[serving]"

calibrate: install
	$(BIN)/assay calibrate --prices ../shared/data/prices/ETHUSDT-1h.csv.gz

install: $(UV)
	$(UV) sync --frozen --all-extras --all-groups --compile-bytecode

lock: $(UV)
	$(UV) lock

# uv gets an environment of its own, so that nothing is installed outside the checkout.
$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet "uv>=0.9,<1"
