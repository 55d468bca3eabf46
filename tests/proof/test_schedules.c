/* Plays a random scene on the real core, under scheduler.c. */
#include "scenes.h"

struct world world;

void share_a_store(unsigned capacity, bool apart)
{
    tc_store *processes[TESTER + 1];
    scheduler_boot(capacity, processes, TESTER + 1);
    world.apart = apart;
    for (unsigned i = 0; i <= TESTER; i++)
        world.thread[i].store = processes[apart ? i : 0];
}

void end_the_halted(void)
{
    if (!world.halted || !world.apart)
        return;
    world.dead = true;
    scheduler_kill(world.thread[0].store);
    for (unsigned i = 0; i < PERMITS; i++)
        world.thread[0].calls[i].running = false;
    world.thread[0].handle = NULL;
    world.thread[0].pool = NULL;
}

static void halt(void)
{
    world.halted = true;
    if (one_in(2))
        end_the_halted();
}

void may_halt(unsigned thread, unsigned writes)
{
    if (thread == 0 && one_in(2))
        scheduler_halt_at(between(1, writes), halt);
}

tc_breaker *open_handle(unsigned thread, const char *name)
{
    tc_error error;
    tc_breaker *handle =
        tc_breaker_new(name, strlen(name), &world.settings, world.thread[thread].store, &error);
    REQUIRE(handle);
    return world.thread[thread].handle = handle;
}

tc_stats stats_of(tc_breaker *handle)
{
    tc_stats stats;
    tc_read_stats(handle, &stats, TC_NOW);
    return stats;
}

tc_outcome some_outcome(void)
{
    return below(100) < world.failing ? TC_FAILURE : TC_SUCCESS;
}

static void run_case(void)
{
    static void (*const scenes[])(void) = {limits_and_events_hold,
                                           limits_and_events_hold,
                                           the_self_tuning_rule_is_left_working,
                                           a_rate_is_exact,
                                           a_threshold_is_exact,
                                           stalls_are_exact,
                                           the_longest_delay_holds,
                                           a_pick_finds_the_host_that_is_up,
                                           a_name_has_one_slot_and_a_slot_one_name,
                                           unshared_handles_join_one_slot,
                                           changes_are_whole_and_none_is_lost,
                                           workers_get_whole_lists_and_end_with_the_same};
    memset(&world, 0, sizeof world);
    scheduler_time = below(100000) * (int64_t)1000;
    world.threads = between(2, THREADS_MAX);
    world.calls_each = between(1, 12);
    world.failing = below(100);
    scenes[below(COUNT_OF(scenes))]();
    end_the_halted();
    for (unsigned i = 0; i <= TESTER; i++) {
        tc_breaker_release(world.thread[i].handle);
        tc_pool_free(world.thread[i].pool);
    }
}

int main(int argc, char **argv)
{
    unsigned long cases = run_cases(argc, argv, run_case);
    printf("%s: %lu schedules hold, with %lu switches\n", argv[0], cases, scheduler_switches);
    return 0;
}
