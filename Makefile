# `make test` and `make demo` install what they need, and say so. Everything built goes in build/.

.DEFAULT_GOAL := help
.PHONY: help check test install-python lint sanitize clean

CORE_SOURCES := $(wildcard core/*/*.c core/os/posix/*.c core/os/linux/*.c)
CORE_HEADERS := $(wildcard core/*.h core/*/*.h core/*/*/*.h)

include make/setup.mk
include $(filter-out make/setup.mk,$(wildcard make/*.mk))

# Checks run side by side, the longest first; `make test JOBS=1` runs them in turn.
JOBS ?= 3
side_by_side = $(MAKE) --no-print-directory --jobs=$(JOBS) --output-sync=target

help:
	@echo 'make demo     no breaker, fixed rules and no settings meet the same trouble'
	@echo 'make check    quick linters, and the tests of the core and both bindings; no servers'
	@echo 'make test     everything that CI runs'
	@echo 'make bench    the cost of a call, beside other breakers'
	@echo 'make clean    remove build/'
	@echo 'Each installs what it needs. docs/internals/architecture.md lists the other targets.'

# QUICK leaves out the few tests whose subject is their size, and one that needs Prometheus.
check: packages-check
	@$(side_by_side) VENV=build/venv-check REQUIREMENTS=tests/requirements-check.txt QUICK=1 \
		test-binding test-lua test-core ruff luacheck

# The first step has the checks that need no Python, which is being installed meanwhile.
test: system-packages
	@$(side_by_side) install-python lint-core build-lua test-proof test-core sanitize-core lint-proof
	@$(side_by_side) test-cross test-python test-lua test-nginx sanitize-lua sanitize-python \
		test-portable test-newest coverage-core test-example lint-python lint-lua lint-bench lint-examples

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
