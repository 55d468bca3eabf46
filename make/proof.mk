# Spin models, seeded tests of the real core, and fuzzers: see docs/internals/verification.md.

PROOF_HEADERS := $(wildcard tests/proof/*.h)
FUZZERS := build/proof/fuzz_store build/proof/fuzz_api
FUZZ_SECONDS ?= 600

proof_cc_plain := $(core_cc_plain)
proof_cc_asan := $(core_cc_asan)
proof_cc_fuzz := $(core_cc_asan) -fsanitize=fuzzer-no-link
# Turns each atomic access, and nothing else, into a call that tests/proof/scheduler.c receives.
proof_cc_stepped := $(core_cc_tsan) \
	$(foreach kind,memory-accesses func-entry-exit memintrinsics,-mllvm -tsan-instrument-$(kind)=0)
proof_cc_coverage := gcc -O0 --coverage -fprofile-update=single -fsanitize=thread

define proof_variant
build/proof/$1/%.o: %.c $(CORE_HEADERS) $(PROOF_HEADERS) | system-packages
	@mkdir -p $$(@D)
	@$(proof_cc_$1) $(CORE_CFLAGS) -c $$< -o $$@
endef
$(foreach variant,plain asan fuzz stepped coverage,$(eval $(call proof_variant,$(variant))))

proof_core = $(addprefix build/proof/$1/,$(CORE_SOURCES:.c=.o))
proof_wrap = $(patsubst %,-Xlinker --wrap=%,fsync tc_os_flush $1)
proof_files = $(addprefix build/proof/$1/tests/proof/,$(2:=.o))

# The core's own tests have built these objects already.
build/proof/plain/test_reference build/proof/asan/test_reference: build/proof/%/test_reference: \
		$(addprefix build/core/%/,$(CORE_SOURCES:.c=.o)) $(call proof_files,%,test_reference reference random scratch)
	@$(proof_cc_$*) -pthread $^ -lm $(call proof_wrap) -o $@

build/proof/test_schedules: $(call proof_core,stepped)
build/proof/coverage/test_schedules: $(call proof_core,coverage) $(call proof_files,plain,gcc_hooks)
build/proof/test_schedules build/proof/coverage/test_schedules: \
		$(call proof_files,plain,test_schedules scenes_of_calls scenes_of_stores scheduler \
		random scratch)
	@gcc --coverage -pthread $^ -lm -o $@ $(call proof_wrap,clock_gettime \
		$(addprefix tc_os_,sleep lock unlock life_lock_take life_locked))

proof_wrap_store := getentropy mmap64 munmap tc_os_sleep

$(FUZZERS): build/proof/fuzz_%: $(call proof_core,fuzz) \
		$(call proof_files,fuzz,fuzz_% fuzz_calls fuzz_input scratch)
	@$(core_cc_asan) -fsanitize=fuzzer -pthread $^ -lm $(call proof_wrap,$(proof_wrap_$*)) -o $@

build/proof/fuzz_store: | build/proof/version-1.store build/proof/version-2.store

build/proof/version-%.store: tests/core/version-%.store.gz
	@mkdir -p $(@D)
	@gzip -dc $< >$@

# An input spends many bytes before its first call, so the fuzzers start from long ones.
noise := BEGIN { for (i = 0; i < 64 * 512; i++) printf "%c", 256 * rand() ^ 2 >(to "/" i % 64) }

# Shows the last line of a fuzzer's log, or its report if it fails.
fuzz_each = set -e; for fuzzer in $(FUZZERS); do \
	rm -rf $$fuzzer.inputs; mkdir $$fuzzer.inputs; LC_ALL=C awk -v to=$$fuzzer.inputs '$(noise)'; \
	$$fuzzer -max_len=512 -timeout=20 -artifact_prefix=$$fuzzer- $1 $$fuzzer.inputs \
		2>$$fuzzer.log || { tail -n 80 $$fuzzer.log; exit 1; }; \
	echo "$$fuzzer: $$(tail -n 1 $$fuzzer.log)"; done

check_model := sh tests/proof/check-model

# Checks every fault that a model's source offers, within the bounds $2.
check_faults = set -e; for fault in $$(grep -o 'BROKEN_[a-z_]*' tests/proof/$1.pml | sort -u); do \
	$(check_model) $1 $2 $$fault; done

.PHONY: test-proof test-proof-models test-proof-memory test-proof-seeded test-proof-fuzz
.PHONY: proof-deep fuzz lint-proof

test-proof: test-proof-models test-proof-memory test-proof-seeded test-proof-fuzz

build/proof/weak_memory: tests/proof/weak_memory.cpp core/values/ordering.h | system-packages
	@mkdir -p $(@D)
	@g++ -O1 -Wall -Wextra -Werror -Icore $< -o $@

test-proof-memory: build/proof/weak_memory
	@$<

test-proof-models: | system-packages
	@$(check_model) control WORKERS=2 CALLS=2 PROBES=1 TOLERANCE=0 UPSETS=0
	@$(check_model) control WORKERS=2 CALLS=1 PROBES=1 TOLERANCE=0 UPSETS=2
	@$(check_model) control WORKERS=2 CALLS=1 PROBES=2 TOLERANCE=1 UPSETS=2
	@$(check_model) control WORKERS=2 CALLS=2 PROBES=1 TOLERANCE=0 UPSETS=0 NESTED=1
	@$(call check_faults,control,WORKERS=2 CALLS=2 PROBES=1 TOLERANCE=0 UPSETS=1)
	@$(check_model) bulkhead WORKERS=2 THREADS=1 CALLS=2 LIMIT=1 DEATHS=1 ORPHAN=1
	@$(check_model) bulkhead WORKERS=2 THREADS=1 CALLS=2 LIMIT=2 DEATHS=2 ORPHAN=1
	@$(check_model) bulkhead WORKERS=2 THREADS=2 CALLS=2 LIMIT=1 DEATHS=1 ORPHAN=1
	@$(call check_faults,bulkhead,WORKERS=2 THREADS=1 CALLS=2 LIMIT=1 DEATHS=1 ORPHAN=1)
	@$(check_model) directory WORKERS=2 ROUNDS=2 DEATHS=1
	@$(call check_faults,directory,WORKERS=2 ROUNDS=2 DEATHS=1)

test-proof-seeded: build/proof/plain/test_reference build/proof/asan/test_reference \
		build/proof/test_schedules
	@build/proof/plain/test_reference 5000
	@build/proof/asan/test_reference 1000 5001
	@build/proof/test_schedules 15000

test-proof-fuzz: $(FUZZERS)
	@$(call fuzz_each,-seed=1 -max_total_time=10)

proof-deep: export PAN_CFLAGS := -O2
proof-deep: build/proof/plain/test_reference build/proof/test_schedules
	@$(check_model) control WORKERS=2 CALLS=2 PROBES=1 TOLERANCE=0 UPSETS=1
	@$(check_model) control WORKERS=2 CALLS=2 PROBES=2 TOLERANCE=0 UPSETS=1
	@$(check_model) control WORKERS=3 CALLS=1 PROBES=2 TOLERANCE=1 UPSETS=0
	@$(check_model) bulkhead WORKERS=3 THREADS=1 CALLS=1 LIMIT=2 DEATHS=0 ORPHAN=0
	@$(check_model) directory WORKERS=3 ROUNDS=1 DEATHS=1
	@build/proof/plain/test_reference 100000
	@build/proof/test_schedules 500000

fuzz: $(FUZZERS)
	@$(call fuzz_each,-max_total_time=$(FUZZ_SECONDS))

# The path analysis would spend a minute inside Relacy.
lint-proof: | system-packages
	clang-format --dry-run --Werror tests/proof/*.[ch] tests/proof/*.cpp
	clang-tidy --quiet --checks='-clang-analyzer-*' tests/proof/*.cpp -- -Icore
	printf '%s\n' tests/proof/*.c | xargs -P2 -I{} clang-tidy --quiet {} -- $(CORE_CFLAGS)
