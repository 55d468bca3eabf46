# The slow-dependency example. `make example` takes two minutes, and redraws the docs' picture.

EXAMPLE := examples/slow_dependency

.PHONY: example test-example

test: test-example

$(VENV)/.example: $(EXAMPLE)/requirements.txt $(VENV)/.ready
	@echo "Installing the Python packages of $< into $(VENV)"
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

example: build-python $(VENV)/.example
	$(VENV)/bin/python $(EXAMPLE)/compare.py --picture docs/images/slow-dependency.png

test-example: build-python $(VENV)/.example
	$(VENV)/bin/pytest tests/slow_dependency
