# The Python suites on every supported CPython, each from conda-forge.

PYTHONS := 3.11 3.12 3.13 3.14 3.14t

conda_package = $(if $(filter %t,$1),python-freethreading=$(1:t=),python=$1)

.PHONY: test-all

.PRECIOUS: build/pythons/%/bin/python
build/pythons/%/bin/python:
	@echo "Installing CPython $* into build/pythons/$*, with micromamba"
	micromamba create --quiet --yes --prefix $(CURDIR)/build/pythons/$* --override-channels \
		--channel conda-forge $(call conda_package,$*)

# Runs make again with one of them in place of the system's.
with_python = $(MAKE) PYTHON=build/pythons/$1/bin/python VENV=build/venv-$1

test-all: $(PYTHONS:%=test-on-%)

test-on-%: build/pythons/%/bin/python
	$(call with_python,$*) test-python test-cross
