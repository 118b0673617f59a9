PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin

.PHONY: demo test lint install lock benchmark benchmark-demo fuzz

demo: install
	$(BIN)/assay demo

test: install
	$(BIN)/pytest -n auto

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

benchmark-demo: install
	$(BIN)/python benchmarks/demo_seeds.py

install: $(UV)
	$(UV) sync --frozen --all-extras --all-groups

lock: $(UV)
	$(UV) lock

# uv gets an environment of its own, so that nothing is installed outside the checkout.
$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet "uv>=0.9,<1"
