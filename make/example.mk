# The slow-dependency example. `make example` takes four minutes, and redraws the docs' picture.

EXAMPLE := examples/slow_dependency

.PHONY: example test-example lint-examples

$(VENV)/.example: $(EXAMPLE)/requirements.txt $(VENV)/.ready
	@$(call install_requirements,$<)
	@touch $@

example: build-python $(VENV)/.example
	$(VENV)/bin/python $(EXAMPLE)/compare.py --picture docs/images/slow-dependency.png

test-example: build-python $(VENV)/.example
	$(VENV)/bin/pytest tests/slow_dependency

lint-examples: build-python $(VENV)/.example
	$(VENV)/bin/mypy examples
