/* Runs the real core as several threads on one, switching between them at atomic accesses by seeded
 * choice. The core is compiled as if for ThreadSanitizer, whose hooks scheduler.c supplies. It also
 * stands in for the kernel, so that each thread can be a process of its own. */
#ifndef TRIPCOIL_PROOF_SCHEDULER_H
#define TRIPCOIL_PROOF_SCHEDULER_H

#include "tripcoil.h"

enum { THREADS_MAX = 5 };

/* The only clock that the core sees, in microseconds. */
extern int64_t scheduler_time;
extern unsigned long scheduler_switches;

/* Empties the one store file, and returns it as each of `count` new processes has it open. */
void scheduler_boot(unsigned capacity, tc_store **processes, unsigned count);

/* The kernel drops its lock. */
void scheduler_kill(const tc_store *process);

/* Calls `body` in each thread, and `observe`, if given, after each of its atomic accesses. The
 * threads are of one process unless they are `apart`. Returns when every thread has ended or
 * halted. Aborts if that takes so long that one must be waiting. */
void scheduler_run(unsigned count, bool apart, void (*body)(unsigned thread),
                   void (*observe)(unsigned thread));

/* The calling thread will halt for good in place of its write of that number, from now. Then
 * `halted` is called. */
void scheduler_halt_at(unsigned write, void (*halted)(void));

#endif
