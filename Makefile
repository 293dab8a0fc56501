PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test docs pictures lint typecheck tree

demo: $(INSTALLED)
	$(BIN)/python examples/quickstart.py

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile

# Any warning, such as a broken link or a page that no menu lists, fails the build.
docs: $(INSTALLED)
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env docs build/docs
	@echo "The manual is in build/docs/index.html"

# Run the pages that show their own output at full size, and renew it. This takes minutes.
pictures: $(INSTALLED)
	$(BIN)/python docs/pages.py $$(grep --files-with-matches savefig README.md docs/*.md)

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
