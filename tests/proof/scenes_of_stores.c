/* Scenes of what is done under a store's lock, whose holder may die or be stopped. */
#include "scenes.h"

static size_t count_names(tc_name *list(const tc_store *, size_t *, tc_error *))
{
    tc_error error;
    size_t count;
    tc_name *names = list(world.thread[TESTER].store, &count, &error);
    REQUIRE(names);
    free(names);
    return count;
}

static void close_handle(unsigned thread)
{
    tc_breaker *handle = world.thread[thread].handle;
    world.thread[thread].handle = NULL;
    tc_breaker_release(handle);
}

static bool is_unshared(tc_breaker *handle)
{
    return stats_of(handle).value[TC_STAT_UNSHARED] == 1;
}

/* ---- Slots that are reused ---------------------------------------------------------------- */

static const char *const keys[] = {"forced", "1", "2", "3"};
static bool was_forced;

/* Even keys only ever succeed, and odd ones fail. */
static void use_key(unsigned thread, unsigned key)
{
    tc_breaker *handle = open_handle(thread, keys[key]);
    const tc_circuit *mine = tc_circuit_of(handle);
    for (unsigned other = 0; mine->store && other < world.threads; other++) {
        const tc_breaker *theirs = world.thread[other].handle;
        REQUIRE(!theirs || !theirs->circuit->store ||
                (theirs->name[0] == handle->name[0]) == (theirs->circuit->slot == mine->slot));
    }
    if (key == 0 && mine->store) {
        bool is_forced = was_forced;
        REQUIRE(!is_forced || stats_of(handle).state == TC_FORCED_OPEN);
        tc_force_open(handle);
        was_forced = true;
    }
    tc_permit permit;
    tc_admit(handle, &permit, 0, 0, TC_NOW);
    tc_record(handle, &permit, key % 2 ? TC_FAILURE : TC_SUCCESS, TC_NOW);
    REQUIRE(stats_of(handle).value[key % 2 ? TC_STAT_SUCCESSES : TC_STAT_FAILURES] == 0);
    close_handle(thread);
}

static void use_passing_keys(unsigned thread)
{
    may_halt(thread, 150);
    for (unsigned i = 0; i < 6; i++) {
        tc_error error;
        if (one_in(6))
            tc_store_remove(world.thread[thread].store, keys[between(1, 3)], 1, &error);
        use_key(thread, below(COUNT_OF(keys)));
    }
}

/* An operator's state is never lost, and afterwards all other room has come back. */
void a_name_has_one_slot_and_a_slot_one_name(void)
{
    was_forced = false;
    share_a_store(2, true);
    world.settings = settings_from(
        TC_FOR_GROUP, (double[TC_SETTINGS]){[TC_FAILURE_RATE] = -1, [TC_MAX_CONCURRENT] = 9});
    scheduler_run(world.threads, true, use_passing_keys, NULL);
    end_the_halted();
    scheduler_time += SECOND;
    REQUIRE(!is_unshared(open_handle(TESTER, "new")));
    close_handle(TESTER);
    use_key(TESTER, 0);
    REQUIRE(count_names(tc_store_unshared) == 0);
}

/* ---- A store that was full ---------------------------------------------------------------- */

/* Threads of one process share a handle. */
static void call_while_room_comes(unsigned thread)
{
    struct actor *self = &world.thread[thread];
    tc_breaker *handle = self->handle ? self->handle : open_handle(thread, "b");
    tc_error error;
    if (world.apart)
        may_halt(thread, 100);
    for (unsigned i = 0; i < world.calls_each; i++) {
        REQUIRE(!(tc_admit(handle, &self->calls->permit, 0, 0, TC_NOW) & TC_REJECTED));
        scheduler_time += (int64_t)below(2) * SECOND;
        if (thread == 1 && i == world.calls_each / 2)
            REQUIRE(tc_store_remove(self->store, "full", 4, &error));
        tc_record(handle, &self->calls->permit, TC_SUCCESS, TC_NOW);
    }
}

void unshared_handles_join_one_slot(void)
{
    share_a_store(1, one_in(2));
    world.settings =
        settings_from(TC_FOR_BREAKER, (double[TC_SETTINGS]){[TC_MAX_CONCURRENT] = world.threads});
    open_handle(TESTER, "full");
    if (one_in(2))
        close_handle(TESTER);
    REQUIRE(is_unshared(open_handle(1, "b")) && count_names(tc_store_unshared) == 1);
    for (unsigned i = 0; !world.apart && i < world.threads; i++)
        world.thread[i].handle =
            i == 1 ? world.thread[1].handle : tc_breaker_retain(world.thread[1].handle);
    scheduler_run(world.threads, world.apart, call_while_room_comes, NULL);

    end_the_halted();
    scheduler_time += (int64_t)2 * SECOND;
    tc_force_open(world.thread[1].handle);
    for (unsigned i = world.halted; i < world.threads; i++) {
        tc_stats stats = stats_of(world.thread[i].handle);
        REQUIRE(stats.state == TC_FORCED_OPEN && stats.value[TC_STAT_IN_FLIGHT] == 0);
    }
    REQUIRE(count_names(tc_store_names) == 1 && count_names(tc_store_unshared) == 0);
}

/* ---- Changes of settings ------------------------------------------------------------------ */

static unsigned rows_added;
static bool is_overridden;

/* Each gives the cool-down and the probes one number, and by that a bulkhead and a kind of window.
 */
static tc_override change_to(unsigned number)
{
    tc_override row = {.name = "b", .length = 1, .changes.scope = TC_FOR_BREAKER};
    tc_settings_put(&row.changes, TC_COOLDOWN, number);
    tc_settings_put(&row.changes, TC_PROBES, number);
    tc_settings_put(&row.changes, number % 3 ? TC_WINDOW : TC_WINDOW_CALLS, number * 10);
    tc_settings_put(&row.changes, TC_MAX_CONCURRENT, number % 2 * 50);
    return row;
}

static double whole_change(tc_breaker *handle)
{
    tc_settings settings;
    tc_settings_in_force(handle, &settings);
    const double *value = settings.value;
    REQUIRE(value[TC_COOLDOWN] == value[TC_PROBES]);
    REQUIRE(value[TC_WINDOW] + value[TC_WINDOW_CALLS] == value[TC_PROBES] * 10);
    REQUIRE(value[TC_MAX_CONCURRENT] == (unsigned)value[TC_PROBES] % 2 * 50);
    return value[TC_PROBES];
}

/* Only a holder of the lock that is stopped may make it fail. */
static bool override(unsigned thread, const tc_override *row)
{
    tc_error error;
    bool done = tc_store_override(world.thread[thread].store, row, 0, &error);
    REQUIRE(done || (world.halted && !world.dead && strstr(error.message, "try again")));
    return done;
}

static void call_and_change(unsigned thread)
{
    struct actor *self = &world.thread[thread];
    tc_error error;
    self->handle =
        world.apart ? open_handle(thread, "b") : tc_breaker_retain(world.thread[TESTER].handle);
    if (world.apart)
        may_halt(thread, 150);
    for (unsigned i = 0; i < world.calls_each && i < 4; i++) {
        tc_override row = change_to(between(20, 24)), stronger = change_to(between(31, 40));
        REQUIRE(!(tc_admit(self->handle, &self->calls->permit, 0, 0, TC_NOW) & TC_REJECTED));
        if (self->store && one_in(3))
            is_overridden = override(thread, &stronger) || is_overridden;
        else if (one_in(2))
            REQUIRE(tc_breaker_configure(self->handle, &row.changes, &error));
        /* A handle that another thread is updating stays as it is. */
        bool must_know = is_overridden && world.apart;
        REQUIRE(whole_change(self->handle) > 30 || !must_know);
        tc_record(self->handle, &self->calls->permit, TC_SUCCESS, TC_NOW);
    }
    tc_override own = change_to(1);
    own.name[0] = (char)('0' + thread);
    own.from_fleet = true;
    if (self->store && thread && override(thread, &own))
        rows_added++;
}

/* What the store says of its workers' own settings. */
static void require_true_variants(tc_breaker *tester)
{
    tc_variant variants[TC_VARIANTS_MAX];
    for (size_t i = tc_breaker_variants(tester, variants); i-- > 0;) {
        unsigned processes = 0;
        for (unsigned thread = 0; thread <= TESTER; thread++) {
            tc_settings own = {0};
            if (world.thread[thread].handle)
                tc_settings_own(world.thread[thread].handle, &own);
            processes += tc_settings_equal(&own, &variants[i].settings);
        }
        REQUIRE(variants[i].processes <= processes);
    }
}

void changes_are_whole_and_none_is_lost(void)
{
    tc_error error;
    rows_added = 0;
    is_overridden = false;
    if (!one_in(3))
        share_a_store(1, one_in(2));
    world.settings = change_to(30).changes;
    REQUIRE(tc_settings_finish(&world.settings, &error));
    tc_breaker *tester = open_handle(TESTER, "b");
    scheduler_run(world.threads, world.apart, call_and_change, NULL);

    end_the_halted();
    scheduler_time += SECOND;
    require_true_variants(tester);
    for (unsigned i = world.halted; is_overridden && i < world.threads; i++)
        REQUIRE(whole_change(world.thread[i].handle) == whole_change(tester));
    tc_override last = change_to(41);
    tc_store *store = world.thread[TESTER].store;
    REQUIRE(store ? override(TESTER, &last) : tc_breaker_configure(tester, &last.changes, &error));
    for (unsigned i = world.halted; i < world.threads; i++)
        REQUIRE(whole_change(world.thread[i].handle) == 41);
    REQUIRE(stats_of(tester).value[TC_STAT_IN_FLIGHT] == 0);
    size_t rows = 1;
    free(store ? tc_store_overrides(store, &rows, &error) : NULL);
    REQUIRE(rows == rows_added + 1);
}

/* ---- Shared lists of hosts ---------------------------------------------------------------- */

static tc_parent parent_of(unsigned thread)
{
    return (tc_parent){"p", 1, &world.settings, world.thread[thread].store};
}

static tc_pool *replace_pool(unsigned thread, tc_pool *with)
{
    tc_pool *old = world.thread[thread].pool;
    world.thread[thread].pool = with;
    tc_pool_free(old);
    return with;
}

tc_pool *set_hosts(unsigned thread, unsigned count, bool weighted)
{
    tc_host hosts[6];
    for (unsigned i = 0; i < count; i++)
        hosts[i] = (tc_host){&"012345"[i], 1, weighted ? count + i : 1, false, 0};
    tc_error error;
    tc_parent parent = parent_of(thread);
    tc_pool *pool = tc_pool_of_hosts(&parent, world.thread[thread].pool, hosts, count, &error);
    REQUIRE(pool || (world.halted && !world.dead && strstr(error.message, "try again")));
    return pool ? replace_pool(thread, pool) : world.thread[thread].pool;
}

static size_t follow(unsigned thread)
{
    tc_error error;
    tc_parent parent = parent_of(thread);
    tc_pool *pool = world.thread[thread].pool;
    if (tc_pool_outdated(pool))
        pool = replace_pool(thread, tc_pool_follow(&parent, pool, &error));
    REQUIRE(pool);
    for (size_t i = 0; i < tc_pool_size(pool); i++)
        REQUIRE(tc_pool_host(pool, i).weight == (double)(tc_pool_size(pool) + i));
    return tc_pool_size(pool);
}

static void set_and_follow(unsigned thread)
{
    may_halt(thread, 300);
    for (unsigned i = 0; i < 3; i++) {
        if (i == 0 || one_in(2))
            set_hosts(thread, below(4), true);
        follow(thread);
    }
}

/* One that started while the lock was stuck has kept its own hosts, until the next change. */
void workers_get_whole_lists_and_end_with_the_same(void)
{
    share_a_store(8, true);
    world.settings =
        settings_from(TC_FOR_POOL, (double[TC_SETTINGS]){[TC_SHARE_HOSTS] = 1, [TC_STORE] = 1});
    scheduler_run(world.threads, true, set_and_follow, NULL);
    if (world.halted && !world.dead) {
        end_the_halted();
        set_hosts(1, 4, true);
    }
    for (unsigned i = world.halted; i < world.threads; i++)
        REQUIRE(follow(i) == follow(1));
}
