PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest
# The pure rules, the SDK and the parsers.
FAST := $(addprefix tests/,rules engine partitions schedules definitions sdk reference test_docs.py \
	human_input/test_questions.py producers/test_any_input.py producers/test_patterns.py \
	secrets/test_connections.py secrets/test_masking.py)
NODE := requirements/console
CONSOLE := shared/stillair/console/static
BIOME := $(NODE)/node_modules/.bin/biome check --config-path $(NODE)

.PHONY: demo test-fast test test-long end-to-end lint sim sim-breakages kill-workers bench template docs scan rehearse migration vendor lint-console format-console screenshots

demo: .venv/.installed
	$(BIN)/stillair run examples/demo/dags --input examples/demo/input.json
	@$(BIN)/python examples/demo/tour.py

test-fast: .venv/.installed
	$(PYTEST) -n auto --dist worksteal -m "not long and not slow" --no-stack $(FAST)

test: .venv/.installed
	$(PYTEST) -n auto --dist worksteal -m "not long"

test-long: .venv/.installed
	$(PYTEST) -n auto --dist worksteal -m long

end-to-end: .venv/.installed
	$(PYTEST) tests/end_to_end -n 2 --dist loadfile --timeout 1200 $(END_TO_END)

sim: .venv/.installed
	@$(BIN)/python -m tests.simulation $(if $(SEED),replay $(SEED),seeds 2000)

sim-breakages: .venv/.installed
	@$(BIN)/python -m tests.simulation breakages

kill-workers: .venv/.installed
	@$(BIN)/python -m tests.kill_workers

bench: .venv/.installed
	@PYTHONDONTWRITEBYTECODE= $(BIN)/python -m benchmarks $(BENCH)

template: .venv/.installed
	$(BIN)/python infra/regenerate.py

docs: .venv/.installed
	@PYTHONDONTWRITEBYTECODE= $(BIN)/python -m docs.generator

scan: .venv/.installed .checkov/.installed
	$(PYTEST) tests/scanning

rehearse: .venv/.installed
	$(PYTEST) tests/rehearsal --timeout 900 $(REHEARSE)

migration: .venv/.installed
	$(PYTEST) tests/migration --timeout 3600 $(MIGRATION)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/cfn-lint template.yaml

screenshots: .venv/.installed
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m tests.showcase photograph .screenshots $(if $(LARGE),--large)
	$(if $(LARGE),,cp .screenshots/dag-grid-light.png docs/console.png)

lint-console: $(NODE)/node_modules/.package-lock.json
	$(BIOME) --error-on-warnings $(CONSOLE)
	$(NODE)/node_modules/.bin/tsc --project $(NODE)

format-console: $(NODE)/node_modules/.package-lock.json
	$(BIOME) --write $(or $(FILES),$(CONSOLE))

vendor: $(NODE)/node_modules/.package-lock.json
	cd $(NODE) && node vendor.js

$(NODE)/node_modules/.package-lock.json: $(NODE)/package-lock.json
	cd $(NODE) && npm ci

.checkov/.installed: requirements/checkov.txt | .venv/.installed
	$(PYTHON) -m venv --clear --without-pip .checkov
	$(BIN)/python -m pip --python .checkov/bin/python install --quiet --disable-pip-version-check --no-compile -r $<
	@touch $@

.venv/.installed: pyproject.toml requirements/dev.txt requirements/without-dependencies.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Stillair needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(PIP) -r requirements/dev.txt
	$(PIP) --no-deps -r requirements/without-dependencies.txt -e .
	@touch $@
