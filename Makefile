PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

# A sample of every layer that takes under a minute on 2 cores.
FAST_TESTS := $(addprefix tests/,io/readers/test_delimited.py io/readers/test_local_formats.py \
	io/readers/test_non_records.py io/writers/test_files.py values/test_shared_rules.py features/test_roles.py \
	features/test_registration.py model sql/test_infer.py storage/test_typed_values.py training/test_counting.py \
	training/auto/test_fitting.py scoring/test_single_row.py api/test_estimator.py)

.PHONY: demo test test-fast lint bench accuracy clean

demo: export DUCKBAYES_DB := build/demo.duckdb
demo: $(VENV)/with-core
	mkdir -p build && rm -f $(DUCKBAYES_DB)
	$(BIN)/duckbayes load churn data/churn.csv
	$(BIN)/duckbayes train churn --label churn
	$(BIN)/duckbayes score churn data/churn_new.csv -o build/scored.csv
	head -n 4 build/scored.csv
	$(BIN)/duckbayes sql "select value, class, n, probability from nb_conditional where feature = 'contract'"
	$(BIN)/duckbayes infer data/animals.csv collar in_tree

test: $(VENV)/with-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup

test-fast: $(VENV)/with-dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow" $(FAST_TESTS)

lint: $(VENV)/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/sqlfluff lint sql --processes 0

bench: $(VENV)/with-bench
	$(BIN)/python bench/run.py $(SECTIONS)

accuracy: $(VENV)/with-bench
	$(BIN)/python bench/accuracy.py

clean:
	rm -rf $(VENV) build bench/work

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

# .venv/with-dev, say, marks that the package is installed with the extra `dev`.
$(VENV)/with-%: pyproject.toml | $(VENV)/bin/python
	$(BIN)/pip install --quiet --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
