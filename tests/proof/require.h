#ifndef TRIPCOIL_PROOF_REQUIRE_H
#define TRIPCOIL_PROOF_REQUIRE_H

#include <stdio.h>
#include <stdlib.h>

/* Aborts, which makes libFuzzer save the input and a seeded test print its case. */
#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#endif
