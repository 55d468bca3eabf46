# The core's tests, built four ways: plain, under ASan and UBSan, under TSan, and for coverage.

CORE_TESTS := $(patsubst tests/core/%.c,%,$(wildcard tests/core/test_*.c))
CORE_CFLAGS := -std=c11 -g -pthread -Icore -Wall -Wextra -Wpedantic -Wshadow -Werror

core_cc_plain := $(CC) -O2
core_cc_asan := clang -O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
core_cc_tsan := clang -O1 -fsanitize=thread
core_cc_coverage := gcc -O0 --coverage -fprofile-update=atomic -DCOVERAGE

OLD_STORES := build/core/version-1.store build/core/version-2.store

$(OLD_STORES): build/core/%: tests/core/%.gz
	@mkdir -p $(@D)
	@gzip -dc $< >$@

define core_variant
build/core/$1/%.o: %.c $(CORE_HEADERS) $(wildcard tests/core/*.h) \
		| $(if $(filter plain,$1),packages-core-tests,system-packages)
	@mkdir -p $$(@D)
	@$(core_cc_$1) $(CORE_CFLAGS) -c $$< -o $$@

$(CORE_TESTS:%=build/core/$1/%): build/core/$1/%: build/core/$1/tests/core/%.o \
		build/core/$1/tests/core/support.o $(CORE_SOURCES:%.c=build/core/$1/%.o) | $(OLD_STORES)
	@$(core_cc_$1) -pthread $$^ -lcmocka -lm $$(core_link_$$*) -o $$@
endef
$(foreach variant,plain asan tsan coverage,$(eval $(call core_variant,$(variant))))

core_link_test_faults := $(patsubst %,-Xlinker --wrap=%,calloc fchmod fchown fsync \
	getentropy link fstat64 fallocate64 pread64 mmap64 fcntl64 open64 read write flock)

core_link_test_import := $(patsubst %,-Xlinker --wrap=%,write fsync rename)
core_link_test_lock := $(patsubst %,-Xlinker --wrap=%,tc_os_sleep tc_os_flush)
core_link_test_overtaking := $(patsubst %,-Xlinker --wrap=%,tc_holders tc_store_lock tc_allocate \
	tc_os_life_lock_take)

run_each = set -e; for program in $1; do echo $$program; $$program; done

.PHONY: test-core test-kills sanitize-core coverage-core lint-core

# test_room fills stores to their limits, with hundreds of processes.
test-core: $(addprefix build/core/plain/,$(filter-out $(if $(QUICK),test_room),$(CORE_TESTS)))
	@$(call run_each,$^)

# The long forms of the tests that kill busy processes: 1,000 rounds each, and 1,000,000 keys.
test-kills: build/core/plain/test_processes build/core/plain/test_reclaim build/core/plain/test_lock
	KILLS=500 build/core/plain/test_processes
	KILLS=1000 KEYS=1000000 build/core/plain/test_reclaim
	KILLS=1000 build/core/plain/test_lock

sanitize-core: $(CORE_TESTS:%=build/core/asan/%) build/core/tsan/test_threads \
		build/core/tsan/test_spread
	@$(call run_each,$^)

# The seeded schedules take the branches of a lost race, which real threads take only by luck. A thread
# that they stop halfway can leave gcov a negative count, which is taken for none.
COVERAGE_FOLDERS := build/core/coverage build/proof/coverage

coverage-core: $(CORE_TESTS:%=build/core/coverage/%) build/proof/coverage/test_schedules \
		| $(VENV)/.ready
	@find $(COVERAGE_FOLDERS) -name '*.gcda' -delete
	@($(call run_each,$(filter build/core/%,$^))) >build/core/coverage/log 2>&1 || \
		{ cat build/core/coverage/log; exit 1; }
	@build/proof/coverage/test_schedules 5000
	$(VENV)/bin/gcovr $(COVERAGE_FOLDERS) --filter core/ --txt-metric branch --fail-under-branch 95 \
		--gcov-ignore-parse-errors=negative_hits.warn_once_per_file

lint-core: | system-packages
	clang-format --dry-run --Werror $(CORE_SOURCES) $(CORE_HEADERS) tests/core/*.[ch]
	printf '%s\n' $(CORE_SOURCES) tests/core/*.c | xargs -P2 -I{} clang-tidy --quiet {} -- $(CORE_CFLAGS)
