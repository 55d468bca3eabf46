/* What the scenes of test_schedules.c have in common. Each must hold however threads interleave. */
#ifndef TRIPCOIL_PROOF_SCENES_H
#define TRIPCOIL_PROOF_SCENES_H

#include "breaker/handle.h"
#include "random.h"
#include "require.h"
#include "scheduler.h"
#include "scratch.h"

enum { SECOND = 1000000, PERMITS = 2, TESTER = THREADS_MAX };

typedef struct {
    tc_permit permit;
    bool running; /* from the return of its admit to the start of its record */
    int64_t asked;
} call;

/* A case begins with the numbers drawn, and the rest zero. */
extern struct world {
    unsigned threads, calls_each, failing;
    bool apart;        /* each thread is a process */
    bool halted, dead; /* the first thread; unless it is dead, it keeps what it has */
    tc_settings settings;
    struct actor {
        tc_store *store;
        tc_breaker *handle;
        tc_pool *pool;
        tc_result event; /* the transition that it was seen to make in its present call */
        call calls[PERMITS];
    } thread[THREADS_MAX + 1]; /* the last is the tester, before and after the run */
    const tc_shared *watched;
    uint64_t control;
    double counted[TC_STAT_OPENED + 1];
} world;

/* Gives everyone an empty store, as threads or as processes. */
void share_a_store(unsigned capacity, bool apart);

/* Half of the time, has the first thread halt within so many writes. A process may die there. */
void may_halt(unsigned thread, unsigned writes);

/* Kills the first thread's process, if it was only stopped. */
void end_the_halted(void);

/* Makes the thread's handle, with the world's settings. */
tc_breaker *open_handle(unsigned thread, const char *name);

/* Gives the thread's pool up to six hosts. Their weights, if any, tell how many there are. */
tc_pool *set_hosts(unsigned thread, unsigned count, bool weighted);

tc_stats stats_of(tc_breaker *handle);
tc_outcome some_outcome(void);

/* scenes_of_calls.c */
void limits_and_events_hold(void);
void the_self_tuning_rule_is_left_working(void);
void a_rate_is_exact(void);
void a_threshold_is_exact(void);
void stalls_are_exact(void);
void the_longest_delay_holds(void);
void a_pick_finds_the_host_that_is_up(void);

/* scenes_of_stores.c */
void a_name_has_one_slot_and_a_slot_one_name(void);
void unshared_handles_join_one_slot(void);
void changes_are_whole_and_none_is_lost(void);
void workers_get_whole_lists_and_end_with_the_same(void);

#endif
