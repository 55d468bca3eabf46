# `make test` and `make demo` install what they need, and say so. Everything built goes in build/.

.DEFAULT_GOAL := help
.PHONY: help check test install-python lint sanitize clean

CORE_SOURCES := $(wildcard core/*/*.c core/os/posix/*.c core/os/linux/*.c)
CORE_HEADERS := $(wildcard core/*.h core/*/*.h core/*/*/*.h)

include make/setup.mk
include $(filter-out make/setup.mk,$(wildcard make/*.mk))

# Checks run side by side, the longest first; `make test JOBS=1` runs them in turn. The first step
# has those that need no Python, which is being installed meanwhile.
JOBS ?= 3
side_by_side = $(MAKE) --no-print-directory --jobs=$(JOBS) --output-sync=target

help:
	@echo 'make demo     three clients meet the same trouble, on this machine'
	@echo 'make check    quick linters, and the tests of the core and both bindings; no servers'
	@echo 'make test     everything that CI runs'
	@echo 'make bench    the cost of a call, beside other breakers'
	@echo 'make clean    remove build/'
	@echo 'Each installs what it needs. docs/architecture.md lists the other targets.'

check: build-python build-lua
	$(VENV)/bin/ruff check --cache-dir build/ruff .
	$(VENV)/bin/ruff format --cache-dir build/ruff --check .
	luacheck --quiet .
	@$(side_by_side) VENV=$(VENV) SMALL=1 test-lua test-binding test-core

test: system-packages
	@$(side_by_side) install-python lint-core build-lua test-proof test-core sanitize-core lint-proof
	@$(side_by_side) test-cross test-python test-lua test-nginx sanitize-lua sanitize-python \
		test-portable test-newest coverage-core test-portable test-example lint-python lint-lua lint-bench lint-examples

# In turn, since two runs of pip would write to the same folders.
install-python:
	@$(MAKE) --no-print-directory build-python
	@$(MAKE) --no-print-directory $(VENV)/.example
	@$(MAKE) --no-print-directory $(VENV)/.bench
	@$(MAKE) --no-print-directory build-release

lint: lint-core lint-python lint-lua lint-proof lint-bench lint-examples

sanitize: sanitize-core sanitize-python sanitize-lua

clean:
	rm -rf build
