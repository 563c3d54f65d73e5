PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint starter

run: .venv/installed
	$(BIN)/python app.py

test: .venv/installed-dev
	command -v "$${CORR_DEMO_CHROMIUM:-chromium}" || $(BIN)/playwright install chromium
	OMP_NUM_THREADS=1 THP_MEM_ALLOC_ENABLE=1 $(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

starter: .venv/installed
	CORR_DEMO_PRECISION=float32 $(BIN)/corr-demo build assets/starter --out precomputed/starter \
		--recipe dino-small --matcher bundled

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/installed-dev: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/installed
