/* The stores of core/values/ordering.h under C11's memory model, where a load may return an old
 * value. Relacy tries every interleaving of each scene, with every value that a load may see. */
#include <relacy/relacy.hpp>

/* Relacy makes each name of an ordering into two arguments. */
#define atomic_store_explicit(word, value, ...) (word)->store(value, rl::__VA_ARGS__)

#include "values/ordering.h"

using word = rl::atomic<unsigned>;

/* Weaker than the core's sequentially consistent accesses, which Relacy takes to be stronger than
 * C11 says. What holds with these holds with those. */
static unsigned load(const word &from)
{
    return from.load(rl::mo_acquire, $);
}

static void store(word &to, unsigned value)
{
    to.store(value, rl::mo_release, $);
}

/* A pool's table of turns: its stamp is odd while a thread writes, and a second writer gives way.
 * The broken variant writes the table as estimates. */
template <bool broken> struct table_of_turns : rl::test_suite<table_of_turns<broken>, 3> {
    word stamp, table[2];

    void before()
    {
        for (word *each : {&stamp, &table[0], &table[1]})
            store(*each, 0);
    }

    void thread(unsigned index)
    {
        unsigned seen = load(stamp);
        if (seen % 2)
            return;
        if (index == 0) {
            unsigned first = load(table[0]), second = load(table[1]);
            RL_ASSERT((first == seen && second == seen) || load(stamp) != seen);
        } else if (stamp.compare_exchange_strong(seen, seen + 1, rl::mo_acq_rel, $)) {
            for (word &each : table) {
                if (broken)
                    TC_STORE_ESTIMATE(&each, seen + 2);
                else
                    TC_STORE_VERSIONED(&each, seen + 2);
            }
            TC_STORE_VERSIONED(&stamp, seen + 2);
        }
    }
};

/* The run of brief calls in circuit/timing.h, which a call takes and its success puts back. Threads
 * that race lose counts but invent none, and one that goes on alone still times its share. The
 * other estimates, such as the self-tuning rule's figures, are each read alone and take any value.
 */
struct brief_run : rl::test_suite<brief_run, 2> {
    enum { SAMPLE = 3, CALLS = 2 };
    word run;

    bool is_timed()
    {
        unsigned length = load(run);
        if (length)
            TC_STORE_ESTIMATE(&run, 0U);
        TC_STORE_ESTIMATE(&run, length + 1);
        return length <= SAMPLE || length % SAMPLE == 0;
    }

    void before()
    {
        store(run, SAMPLE);
    }

    void thread(unsigned)
    {
        for (int call = 0; call < CALLS; call++)
            is_timed();
    }

    void after()
    {
        RL_ASSERT(load(run) <= SAMPLE + 2 * CALLS);
        for (int skipped = 1; !is_timed(); skipped++)
            RL_ASSERT(skipped < SAMPLE);
    }
};

template <typename scene> static bool check(const char *name, bool should_hold)
{
    std::ostream silent(nullptr);
    rl::test_params search;
    search.search_type = rl::sched_full;
    search.output_stream = search.progress_stream = &silent;
    rl::simulate<scene>(search);
    bool holds = search.test_result == rl::test_result_success;
    printf("%s: %s after %llu executions\n", name, holds ? "holds" : "fails",
           static_cast<unsigned long long>(search.stop_iteration));
    return holds == should_hold;
}

int main()
{
    bool as_expected = check<table_of_turns<false>>("table of turns", true);
    as_expected &= check<table_of_turns<true>>("table of turns, broken", false);
    as_expected &= check<brief_run>("brief run", true);
    return as_expected ? 0 : 1;
}
