# `make bench` uses the system's Python; `make bench-on-3.14t` and the like use another.

PARTS ?= python native
CHART ?= docs/images/benchmark.png

.PHONY: bench bench-decisions bench-traffic bench-fleet bench-pools bench-upstreams lint-bench

$(VENV)/.bench: bench/requirements.txt $(VENV)/.ready
	@$(call install_requirements,$<)
	@touch $@

# The core goes in a shared library, as in the bindings: thread-local data costs more there.
build/bench/core_calls: bench/core_calls.c bench/measure.h $(CORE_SOURCES) $(CORE_HEADERS) | system-packages
	@mkdir -p $(@D)
	$(CC) $(CORE_CFLAGS) -O2 -fPIC -shared $(filter %.c,$^) -lm -o $(CURDIR)/$@.so
	$(CC) $(CURDIR)/$@.so -o $@

bench: build-python build-lua $(VENV)/.bench build/bench/core_calls
	@$(ROCK_PATHS) $(VENV)/bin/python bench/report.py --core build/bench/core_calls \
		--chart $(CHART) $(PARTS)

bench-on-%: build/pythons/%/bin/python
	$(call with_python,$*) bench PARTS=python CHART=build/bench/chart-$*.png

bench-decisions: build-python $(VENV)/.bench
	$(VENV)/bin/python bench/decisions.py --chart docs/images/decisions.png

bench-traffic: build-python build-lua $(VENV)/.bench | system-packages
	$(VENV)/bin/python bench/real_traffic.py --chart docs/images/real-traffic.png

build/bench/pool_picks: bench/pool_picks.c bench/measure.h $(CORE_SOURCES) $(CORE_HEADERS) | system-packages
	@mkdir -p $(@D)
	$(CC) $(CORE_CFLAGS) -O2 $(filter %.c,$^) -lm -o $@

bench-pools: build/bench/pool_picks
	@$<

bench-fleet: build-python | system-packages
	$(VENV)/bin/python bench/fleet_load.py

bench-upstreams: build-lua $(VENV)/.ready | system-packages
	$(VENV)/bin/python bench/nginx_upstreams.py

lint-bench: build-python $(VENV)/.bench | system-packages
	$(VENV)/bin/mypy bench
	clang-format --dry-run --Werror bench/*.[ch]
	clang-tidy --quiet bench/*.c -- $(CORE_CFLAGS)
