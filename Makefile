PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint typecheck tree

demo: $(INSTALLED)
	$(BIN)/python examples/quickstart.py

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile

lint: tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/tree && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

typecheck: tree
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy darts_ext

# Neither mypy nor import-linter follows the package-dir mapping, so they read the installed layout.
tree: $(INSTALLED)
	rm -rf build/tree && mkdir -p build/tree
	cp -Rp darts_ext build/tree && cp -Rp adapters explain build/tree/darts_ext

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
