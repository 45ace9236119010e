PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
# A forced OpenBLAS kernel would slow the peers, so benchmarks run without one.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks

.PHONY: demo test test-slow test-arm test-arm-short lint docs charts bench bench-avx2 bench-approximate bench-estimators bench-accuracy bench-trust bench-scale bench-features bench-index bench-jobs

demo: .venv/.base
	$(BIN)/nearkin demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist loadgroup -m "not slow"

test-slow: .venv/.dev
	$(BIN)/pytest -q -n auto --dist loadgroup -m slow

# Under qemu, where compiling takes some minutes. The short test is as Graviton3 alone, which has SVE.
test-arm-short: .arm/ready
	NEARKIN_ARM=.arm $(BIN)/pytest -q tests/compiled/test_targets.py -k "short and graviton3"

test-arm: .arm/ready
	NEARKIN_ARM=.arm $(BIN)/pytest -q -n 2 tests/compiled/test_targets.py -k arm
	$(MAKE) -j 2 exact-on-graviton2 exact-on-graviton3

exact-on-%: .arm/ready
	tests/arm/run .arm $* -m pytest -q -p no:cacheprovider tests/search/test_exact.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A broken link is a warning, and so an error.
docs: .venv/.docs
	$(BIN)/sphinx-build -q -E --fail-on-warning docs site

bench: .venv/.bench
	$(BENCH).search --data $(DATA)/vectors $(ARGS)

bench-approximate: .venv/.bench
	$(BENCH).approximate $(DATA)/embeddings $(ARGS)

bench-avx2: .venv/.bench
	$(BENCH).search --data $(DATA)/vectors --avx2 $(ARGS)

bench-accuracy: .venv/.bench .venv/.catboost
	$(BENCH).accuracy $(DATA)/tabular $(ARGS)
	$(BENCH).working $(DATA)/working $(DATA)/dated $(ARGS)

charts: .venv/.base
	$(BENCH).charts docs

bench-jobs: .venv/.bench
	$(BENCH).jobs $(DATA) $(ARGS)

bench-trust: .venv/.bench
	$(BENCH).trust $(DATA)/tabular $(ARGS)

bench-estimators bench-scale bench-features bench-index: .venv/.bench
	$(BENCH).$(@:bench-%=%) $(ARGS)

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

# With its dependencies, imbalanced-learn would hold scikit-learn at an older release.
.venv/.dev: .venv/.base
	$(BIN)/pip install -q -e '.[dev]'
	$(BIN)/pip install -q --no-deps imbalanced-learn sklearn-compat
	touch $@

.venv/.docs: .venv/.base
	$(BIN)/pip install -q -e '.[cluster,docs]'
	touch $@

.arm/ready: .venv/.dev tests/arm/install
	tests/arm/install .arm $(BIN)/python
	touch $@

# CatBoost has no build for Python 3.15 yet.
.venv/.catboost: .venv/.base
	python3.14 -m venv .venv/catboost
	.venv/catboost/bin/pip install -q catboost pyarrow
	touch $@

# Peers are installed one by one: one that has no build for this machine is then reported as absent.
.venv/.bench: .venv/.base
	$(BIN)/pip install -q -e '.[bench]'
	for peer in $$($(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['peers'])"); \
	do $(BIN)/pip install -q $$peer || echo "$$peer is absent"; done
	$(BIN)/python -m compileall -q src
	touch $@
