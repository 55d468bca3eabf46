#define _GNU_SOURCE
#include "scheduler.h"

#include "circuit/window.h"
#include "random.h"
#include "require.h"
#include "scratch.h"

#include <time.h>
#include <ucontext.h>

enum { STACK = 1 << 18, ACCESSES_MAX = 1000000, PROCESSES = THREADS_MAX + 1, SLOTS = 32 };

int64_t scheduler_time;
unsigned long scheduler_switches;

static struct thread {
    ucontext_t context;
    bool over;
    unsigned shard; /* the core's one thread-local variable */
    unsigned wakes; /* in accesses by all threads */
    unsigned writes_left;
    unsigned loads; /* since its last write */
} threads[THREADS_MAX], *current;

static ucontext_t home;
static bool threads_apart;
static bool locked; /* a thread that holds a lock that the others share runs on until it lets go */
static unsigned accesses, switch_one_in;
static void (*thread_body)(unsigned), (*observer)(unsigned), (*on_halt)(void);

static struct {
    tc_store store;
    struct tc_hold *holds[SLOTS];
    uint64_t life_lock; /* the byte that it has locked, or 0 */
} living[PROCESSES];

/* Opening a file for each would take most of the time. */
void scheduler_boot(unsigned capacity, tc_store **processes, unsigned count)
{
    static tc_store *file;
    file = file ? file : scratch_store(1);
    REQUIRE(file->slot_count == SLOTS && count <= PROCESSES);
    memset((void *)file->header, 0, file->size);
    memset(living, 0, sizeof living);
    for (unsigned i = 0; i < count; i++) {
        tc_store *store = processes[i] = &living[i].store;
        memcpy(store, file, sizeof *file);
        store->capacity = capacity;
        store->seed = store->boot = 1;
        store->ticket = 0;
        store->own_holds = living[i].holds;
    }
}

void scheduler_kill(const tc_store *process)
{
    for (unsigned i = 0; i < PROCESSES; i++)
        living[i].life_lock = &living[i].store == process ? 0 : living[i].life_lock;
}

static void start_thread(void)
{
    thread_body((unsigned)(current - threads));
    current->over = true;
}

/* Any thread that is awake, or else the one that wakes first. */
static struct thread *choose(unsigned count)
{
    struct thread *chosen = NULL;
    for (unsigned i = 0, first = below(count); i < count; i++) {
        struct thread *thread = &threads[(first + i) % count];
        if (!thread->over &&
            (!chosen || (chosen->wakes > accesses && thread->wakes < chosen->wakes)))
            chosen = thread;
    }
    return chosen;
}

void scheduler_run(unsigned count, bool apart, void (*body)(unsigned), void (*observe)(unsigned))
{
    static char stacks[THREADS_MAX][STACK];
    thread_body = body;
    observer = observe;
    threads_apart = apart;
    accesses = 0;
    switch_one_in = 2U << below(6);
    for (unsigned i = 0; i < count; i++) {
        threads[i] = (struct thread){0};
        getcontext(&threads[i].context);
        threads[i].context.uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK};
        threads[i].context.uc_link = &home;
        makecontext(&threads[i].context, start_thread, 0);
    }
    while ((current = choose(count))) {
        tc_thread_shard = current->shard;
        swapcontext(&home, &current->context);
        current->shard = tc_thread_shard;
        scheduler_switches++;
    }
}

void scheduler_halt_at(unsigned write, void (*halted)(void))
{
    current->writes_left = write;
    on_halt = halted;
}

static void give_way(unsigned pause)
{
    current->wakes = accesses + pause;
    swapcontext(&current->context, &home);
}

/* Some switches are long pauses, in which the others can go through whole periods. Few are spent
 * on long scans. */
static void before_access(bool writes)
{
    if (!current || locked)
        return;
    REQUIRE(++accesses < ACCESSES_MAX);
    current->loads = writes ? 0 : current->loads + 1;
    current->over = writes && current->writes_left && --current->writes_left == 0;
    if (current->over)
        on_halt();
    if (current->over || one_in(switch_one_in + current->loads / 4))
        give_way(one_in(4) ? below(one_in(4) ? 6000 : 600) : 0);
}

static uint64_t after_access(uint64_t result)
{
    if (current && observer)
        observer((unsigned)(current - threads));
    return result;
}

#define UPDATE_HOOK(bits, name, update)                                                            \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *at, uint##bits##_t value)          \
    {                                                                                              \
        before_access(true);                                                                       \
        uint##bits##_t old = *at;                                                                  \
        *at = (update);                                                                            \
        return after_access(old);                                                                  \
    }

/* Callers also pass memory orders, which these ignore: every access is sequentially consistent. */
#define HOOKS(bits)                                                                                \
    UPDATE_HOOK(bits, store, value)                                                                \
    UPDATE_HOOK(bits, exchange, value)                                                             \
    UPDATE_HOOK(bits, fetch_add, old + value)                                                      \
    UPDATE_HOOK(bits, fetch_or, old | value)                                                       \
    UPDATE_HOOK(bits, fetch_and, old &value)                                                       \
    UPDATE_HOOK(bits, fetch_sub, old - value)                                                      \
    uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t *at)                            \
    {                                                                                              \
        before_access(false);                                                                      \
        return after_access(*at);                                                                  \
    }                                                                                              \
    uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(                                     \
        uint##bits##_t *at, uint##bits##_t expected, uint##bits##_t value)                         \
    {                                                                                              \
        before_access(true);                                                                       \
        uint##bits##_t old = *at;                                                                  \
        *at = old == expected ? value : old;                                                       \
        return after_access(old);                                                                  \
    }

HOOKS(8)
HOOKS(16)
HOOKS(32)
HOOKS(64)

void __tsan_init(void)
{
}

/* The linker sends the core's calls here. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = (struct timespec){scheduler_time / 1000000, scheduler_time % 1000000 * 1000};
    return 0;
}

void __wrap_tc_os_lock(void)
{
    before_access(false);
    locked = !threads_apart;
}

void __wrap_tc_os_unlock(void)
{
    locked = false;
}

/* The time stands still, so that a scene has the same times however long its threads wait. */
void __wrap_tc_os_sleep(int64_t micros)
{
    if (current)
        give_way((unsigned)micros * 10);
}

bool __wrap_tc_os_life_lock_take(tc_os_life_lock *lock, const tc_file *file, uint64_t byte)
{
    (void)lock;
    for (unsigned i = 0; i < PROCESSES; i++)
        living[i].life_lock = &living[i].store.file == file ? byte : living[i].life_lock;
    return true;
}

bool __wrap_tc_os_life_locked(const tc_file *file, uint64_t first, uint64_t count)
{
    (void)file;
    before_access(false);
    bool found = false;
    for (unsigned i = 0; i < PROCESSES; i++)
        found |= living[i].life_lock && living[i].life_lock - first < count;
    return found;
}
