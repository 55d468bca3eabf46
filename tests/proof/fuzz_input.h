/* Turns a fuzzer's bytes into arguments. Past its end, the input reads as zeros. */
#ifndef TRIPCOIL_PROOF_FUZZ_INPUT_H
#define TRIPCOIL_PROOF_FUZZ_INPUT_H

#include "tripcoil.h"

typedef struct {
    const uint8_t *data;
    size_t left;
} input;

uint64_t take_bytes(input *in, size_t count);
unsigned take_below(input *in, unsigned limit);

/* Mostly small and round, sometimes at a limit, sometimes any bits. */
double take_number(input *in);

/* In a block of exactly `*length` bytes, so that ASan sees a read past it. The caller frees it. */
char *take_text(input *in, size_t *length);

/* Settings that the core accepted; what it refused on the way must have had a sound message. */
tc_settings take_changes(input *in, tc_scope scope);

/* The same, finished. */
tc_settings take_settings(input *in, tc_scope scope);

/* Requires UTF-8 without control characters. */
void require_printable(const char *text);

#endif
