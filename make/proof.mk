# What docs/verification.md describes: spin models, seeded tests of the real core, and fuzzers.

PROOF_HEADERS := $(wildcard tests/proof/*.h)
FUZZERS := build/proof/fuzz_store build/proof/fuzz_api
FUZZ_SECONDS ?= 600

proof_cc_plain := $(core_cc_plain)
proof_cc_asan := $(core_cc_asan)
proof_cc_fuzz := $(core_cc_asan) -fsanitize=fuzzer-no-link

define proof_variant
build/proof/$1/%.o: %.c $(CORE_HEADERS) $(PROOF_HEADERS) | system-packages
	@mkdir -p $$(@D)
	@$(proof_cc_$1) $(CORE_CFLAGS) -c $$< -o $$@
endef
$(foreach variant,plain asan fuzz,$(eval $(call proof_variant,$(variant))))

# The core and the named files of tests/proof, as objects of one variant.
proof_objects = $(addprefix build/proof/$1/,$(CORE_SOURCES:.c=.o) $(2:%=tests/proof/%.o))

build/proof/plain/test_reference build/proof/asan/test_reference: build/proof/%/test_reference: \
		$(call proof_objects,%,test_reference reference random scratch)
	@$(proof_cc_$*) -pthread $^ -lm -o $@

proof_link_store := -Wl,--wrap=getentropy,--wrap=mmap64,--wrap=munmap

$(FUZZERS): build/proof/fuzz_%: $(call proof_objects,fuzz,fuzz_% fuzz_calls fuzz_input scratch)
	@$(core_cc_asan) -fsanitize=fuzzer -pthread $^ -lm $(proof_link_$*) -o $@

# Shows the end of a fuzzer's log, or all of its report if it fails.
fuzz_each = set -e; for fuzzer in $(FUZZERS); do \
	$$fuzzer -max_len=512 -len_control=20 -timeout=20 -artifact_prefix=$$fuzzer- $1 \
		2>$$fuzzer.log || { tail -n 80 $$fuzzer.log; exit 1; }; \
	echo "$$fuzzer: $$(tail -n 1 $$fuzzer.log)"; done

.PHONY: fuzz test-proof test-proof-fuzz lint-proof

test-proof: test-proof-reference test-proof-fuzz

test-proof-reference: build/proof/plain/test_reference build/proof/asan/test_reference
	@build/proof/plain/test_reference 5000
	@build/proof/asan/test_reference 1000 5001

test-proof-fuzz: $(FUZZERS)
	@$(call fuzz_each,-seed=1 -max_total_time=10)

fuzz: $(FUZZERS)
	@$(call fuzz_each,-max_total_time=$(FUZZ_SECONDS))

lint-proof: | system-packages
	clang-format --dry-run --Werror tests/proof/*.[ch]
	printf '%s\n' tests/proof/*.c | xargs -P2 -I{} clang-tidy --quiet {} -- $(CORE_CFLAGS)
