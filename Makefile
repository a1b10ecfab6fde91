PYTHON ?= python3
ARGS ?=
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
CONSTRAINTS ?= constraints.txt
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS)
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal
RUNTIME := $(VENV)/.runtime-installed
TOOLS := $(VENV)/.tools-installed
BENCHMARKS := ml10 ml25 ml45 mt10 mt50 navigation corners momentum semicircle gridworld dark-room \
	bandit arms tabular cheetah-dir cheetah-vel ant-dir ant-vel walker-dir walker-vel \
	hopper-params walker-params

.PHONY: help install test test-quick test-long test-versions lint bench bench-defaults results rerun report reference animation

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z0-9%-]+:.*## / { sub(/%/, "<name>", $$1); printf "  make %-14s %s\n", $$1, $$2 }' Makefile
	@echo '  <name> is ml1-<class> or one of: $(BENCHMARKS)'

install: $(TOOLS) ## create .venv with the library and the test tools

run-ml10: ## train SG-MRL on Meta-World ML10; ARGS="--iterations 2" passes flags on
run-ml10: $(RUNTIME)
	$(BIN)/metarl train ml10 $(ARGS)

run-%: $(RUNTIME) ## train on any other benchmark
	$(BIN)/metarl train $* $(ARGS)

test: $(TOOLS) ## run all the tests
	$(PYTEST) $(ARGS)

test-quick: $(TOOLS) ## run those that start no process and take no seconds
	$(PYTEST) -m "not slow" $(ARGS)

test-versions: ## test the lowest versions in setup.cfg, and then the newest Python
	.ci/versions lowest $(ARGS)
	.ci/versions newest $(ARGS)

test-long: $(TOOLS) ## compare all 50 Meta-World classes with stock, over whole episodes
	METARL_LONG_TESTS=1 $(PYTEST) tests/envs/metaworld $(ARGS)

bench: $(TOOLS) ## measure speed and memory beside garage, stock Meta-World and peers (20 minutes)
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-defaults: $(RUNTIME) ## train every method with no flags, and fail if one collapses
	$(BIN)/python -m benchmarks.defaults $(ARGS)

results: $(RUNTIME) ## train the runs that results/ lacks, or those that start with ARGS
	$(BIN)/python -m benchmarks.learning run $(ARGS)

rerun: ## delete every run in results/, train them all again and report (hours)
	rm -rf results/*/*/seed-* runs/unfinished
	$(MAKE) results ARGS=
	$(MAKE) report animation

report: $(RUNTIME) ## rebuild the tables and figures in results/ from its runs
	$(BIN)/python -m benchmarks.learning report

reference: $(RUNTIME) ## write every run of results/ as a run folder in runs/reference
	$(BIN)/python -m benchmarks.learning unpack

animation: $(RUNTIME) ## film the README's animation
	$(BIN)/metarl video results/ml10/sgmrl/seed-1 --task door-close --out results/ml10/adapting.gif

lint: $(TOOLS) ## check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(RUNTIME): setup.cfg $(CONSTRAINTS)
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "metarl needs Python 3.11 or later: make PYTHON=python3.11")'
	@echo "Installing into $(VENV): a few minutes, the first time."
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) --editable .
	@touch $@

# garage is the reference in tests and benchmarks. Its own requirements pin a torch from 2020.
$(TOOLS): $(RUNTIME)
	$(PIP_INSTALL) --editable '.[dev,ray]'
	$(PIP_INSTALL) --no-deps garage
	@touch $@
