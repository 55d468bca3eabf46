/* Lets scheduler.c step a core that gcc built for coverage. gcc asks for another form of
 * compare-and-swap than clang does, and cannot be told to leave plain accesses alone. */
#include <stdbool.h>
#include <stdint.h>

#define SWAP_HOOK(bits, strength)                                                                  \
    bool __tsan_atomic##bits##_compare_exchange_##strength(                                        \
        uint##bits##_t *at, uint##bits##_t *expected, uint##bits##_t value)                        \
    {                                                                                              \
        uint##bits##_t wanted = *expected;                                                         \
        *expected = __tsan_atomic##bits##_compare_exchange_val(at, wanted, value);                 \
        return *expected == wanted;                                                                \
    }

#define SWAP_HOOKS(bits)                                                                           \
    uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(uint##bits##_t *, uint##bits##_t,    \
                                                              uint##bits##_t);                     \
    SWAP_HOOK(bits, strong)                                                                        \
    SWAP_HOOK(bits, weak)

#define IGNORE(name)                                                                               \
    void __tsan_##name(void)                                                                       \
    {                                                                                              \
    }

#define IGNORE_ACCESSES(size) IGNORE(read##size) IGNORE(write##size)

SWAP_HOOKS(32)
SWAP_HOOKS(64)
IGNORE(func_entry)
IGNORE(func_exit)
IGNORE_ACCESSES(1)
IGNORE_ACCESSES(2)
IGNORE_ACCESSES(4)
IGNORE_ACCESSES(8)
IGNORE_ACCESSES(16)
IGNORE_ACCESSES(_range)
