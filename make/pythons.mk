# The Python suites on every supported CPython, each from conda-forge. Needs micromamba.

PYTHONS := 3.11 3.12 3.13 3.14 3.14t 3.15

conda_package = $(if $(filter %t,$1),python-freethreading=$(1:t=),python=$1)
conda_install = echo "Installing $1 into $2, with micromamba" && \
	micromamba create --quiet --yes --prefix $(CURDIR)/$2 --override-channels --channel conda-forge $1

.PHONY: test-all test-newest test-binding lint-workflow

.PRECIOUS: build/pythons/%/bin/python
build/pythons/%/bin/python:
	@$(call conda_install,$(call conda_package,$*),build/pythons/$*)

build/actionlint/bin/actionlint:
	@$(call conda_install,actionlint,build/actionlint)

lint-workflow: build/actionlint/bin/actionlint
	$< .github/workflows/*.yml

# Runs make again with one of them in place of the system's.
with_python = $(MAKE) PYTHON=build/pythons/$1/bin/python VENV=build/venv-$1

test-all: lint-workflow $(PYTHONS:%=test-on-%)

test-on-%: build/pythons/%/bin/python
	$(call with_python,$*) test-python test-cross

# Part of `make test`: the extension alone on the newest free-threaded one, without the frameworks
# and so quickly.
NEWEST := $(lastword $(filter %t,$(PYTHONS)))

ifeq ($(shell command -v micromamba),)
test-newest:
	@echo "Skipping CPython $(NEWEST): installing it needs micromamba"
else
test-newest: build/pythons/$(NEWEST)/bin/python
	$(MAKE) PYTHON=$< VENV=build/venv-newest REQUIREMENTS=tests/python/binding/requirements.txt \
		test-binding
endif

test-binding: build-python
	$(VENV)/bin/pytest tests/python/binding
