/* Runs the real core as several threads on one, switching between them at atomic accesses by seeded
 * choice. The core is compiled as if for ThreadSanitizer, whose hooks scheduler.c supplies. */
#ifndef TRIPCOIL_PROOF_SCHEDULER_H
#define TRIPCOIL_PROOF_SCHEDULER_H

#include <stdint.h>

enum { THREADS_MAX = 5 };

/* The only clock that the core sees, in microseconds. */
extern int64_t scheduler_time;
extern unsigned long scheduler_switches;

/* Calls `body` in each thread, and `observe` after each of its atomic accesses. Returns when every
 * thread has ended or stopped. Aborts if that takes so long that one must be waiting. */
void scheduler_run(unsigned count, void (*body)(unsigned thread), void (*observe)(unsigned thread));

/* The calling thread will stop for good after that many more accesses. */
void scheduler_stop_after(unsigned accesses);

#endif
