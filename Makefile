PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo gpu install lint pytest test
demo: install
	@$(BIN)/relayloop run demo

test:
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

# Each worker has one core. With cached bytecode, subprocesses do not compile the sources again.
pytest: install .venv/llama .venv/browser
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE= \
		PATH="$$PATH:$(CURDIR)/.venv/llama/bin" \
		$(BIN)/pytest -rs --numprocesses 2 --dist worksteal

# A real server for the tests. With neither it nor micromamba, that one test is skipped.
.venv/llama: | install
	if command -v micromamba && ! command -v llama-server; then \
		micromamba create --yes --quiet --prefix $(CURDIR)/$@ --channel conda-forge 'llama.cpp=*=cpu*'; \
	fi

# Chromium for the tests: the one on the PATH, else Debian's as root, else Playwright's own.
.venv/browser: | install
	command -v chromium \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qqy chromium; } \
		|| $(BIN)/playwright install chromium
	touch $@

gpu: install
	$(BIN)/pytest -rs -k accelerator
	$(BIN)/python -m perf.gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

# mypy finds the top-level folders as relayloop.* through the link.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	mkdir -p .venv/typing
	ln -sfn ../.. .venv/typing/relayloop
	touch $@
