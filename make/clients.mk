# The client integrations: their oldest declared versions, and what they cost.

# Extras of pyproject.toml. Each is tested by tests/integrations/test_EXTRA*.py, unless it has a list.
CLIENTS ?= requests urllib3 httpx httpx2 aiohttp openai anthropic botocore grpc sqlalchemy redis \
	psycopg asyncpg django

http_tests := $(patsubst %,tests/integrations/test_%.py,bodies keys outcomes rejections \
	retry_after transport_errors)
$(foreach extra,requests urllib3 httpx aiohttp,\
	$(eval tests_of_$(extra) := $(http_tests) tests/integrations/test_$(extra).py))
tests_of_httpx2 := $(tests_of_httpx)
$(foreach extra,sqlalchemy psycopg asyncpg django,$(eval tests_of_$(extra) := \
	tests/integrations/test_sql_clients.py tests/integrations/test_$(extra).py))
tests_of_openai := tests/integrations/test_model_sdks.py
tests_of_anthropic := $(tests_of_openai)

oldest_of = $(shell $(PYTHON) -c 'import tomllib; \
	extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]; \
	print(*(repr(each.replace(">=", "==")) for each in extras["$1"]))')

.PHONY: test-oldest-clients bench-clients bench-start-up
.PRECIOUS: build/oldest/%/.ready

# Each goes in a folder of its own, which is put before the newest versions on the path.
build/oldest/%/.ready: pyproject.toml | $(VENV)/.ready
	rm -rf $(@D)
	$(VENV)/bin/pip install --quiet --no-compile --no-warn-conflicts --target $(@D) \
		$(subst psycopg==,psycopg[binary]==,$(call oldest_of,$*))
	@touch $@

test-oldest-clients: $(CLIENTS:%=test-oldest-client-%)

test-oldest-client-%: build/oldest/%/.ready build-python | system-packages
	PYTHONPATH=$(abspath build/oldest/$*) $(VENV)/bin/pytest --quiet -k $* \
		$(or $(tests_of_$*),$(wildcard tests/integrations/test_$**.py))

bench-clients: build-python | system-packages
	$(VENV)/bin/python bench/clients.py $(ONLY)

bench-start-up: build-python
	$(VENV)/bin/python bench/start_up.py
