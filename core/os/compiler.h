/* All that differs between compilers. The rest of the C is standard C11. */
#ifndef TRIPCOIL_COMPILER_H
#define TRIPCOIL_COMPILER_H

#include <stdint.h>

#ifdef _MSC_VER

#define TC_NOINLINE __declspec(noinline)
#define TC_THREAD_LOCAL __declspec(thread)
#define TC_UNLIKELY(condition) (condition)
#define TC_PRINTF(format_at, first_at)

/* MSVC's ATOMIC_LLONG_LOCK_FREE says "sometimes", though no built-in type of its takes a lock. */
#define TC_WORDS_ARE_LOCK_FREE 1

/* Its intrinsic needs an instruction that not every processor has. */
static inline unsigned tc_count_bits(uint64_t bits)
{
    unsigned count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

#else

#define TC_NOINLINE __attribute__((noinline))
#define TC_THREAD_LOCAL _Thread_local
#define TC_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define TC_WORDS_ARE_LOCK_FREE (ATOMIC_LLONG_LOCK_FREE == 2)

/* To MinGW's GCC, plain printf is that of a C library from before C99. */
#if defined(__MINGW32__) && !defined(__clang__)
#define TC_PRINTF(format_at, first_at) __attribute__((format(gnu_printf, format_at, first_at)))
#else
#define TC_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#endif

static inline unsigned tc_count_bits(uint64_t bits)
{
    return (unsigned)__builtin_popcountll(bits);
}

#endif

#endif
