PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Only the modules in use are compiled, at their first import. Without that cache, every process
# would take several times as long to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup servers demo test lint vendor mlflow-store

setup: $(VENV)/.compiled

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[cad,cluster,postgres,dev]"
	touch $@

# The kernels are compiled once, here, and not by every process that the first run starts.
$(VENV)/.compiled: $(VENV)/.installed
	$(BIN)/python -c "import adaptive_dd.study.coordinator, adaptive_dd.execution.worker as w; w.load_trainer()"
	$(BIN)/python -c "import numpy, adaptive_dd.recipes.packing as p; p.load_kernel(numpy.float32); p.load_kernel(numpy.float64)"
	touch $@

demo: setup
	rm -rf dd-demo
	$(BIN)/adaptive-dd search convection --minutes 1 --workspace dd-demo
	$(BIN)/adaptive-dd export convection --format xpinn --out dd-demo/result --workspace dd-demo

servers:
	tests/install-servers.sh

test: setup servers
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The page's libraries are committed as one file, with their licences, so that only this needs Node.
STATIC := ../adaptive_dd/service/static
vendor:
	cd vendor && npm install --no-package-lock && npx esbuild entry.js --bundle --minify --format=esm \
	  --banner:js="// Built by make vendor. The licences are in vendor-licences.txt." --outfile=$(STATIC)/vendor.js
	cd vendor && find node_modules -name 'LICEN?E*' -not -path '*esbuild*' | sort | xargs tail -n +1 > $(STATIC)/vendor-licences.txt

# A new workspace gets MLflow's tables ready-made. Write them again when its pinned version changes.
mlflow-store: $(VENV)/.installed
	$(BIN)/python tracking/empty_store.py > adaptive_dd/mirror/empty_store.sql
