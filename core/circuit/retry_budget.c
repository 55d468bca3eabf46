/* A budget is its floor plus a balance, which may be negative. Each call adds `retry_budget` to the
 * balance, each retry takes 1, and each second a tenth of it fades. So about ten seconds of calls
 * count, and the floor comes back at about one retry a second. From the top:
 *
 *     retry_balance  23 bits of the second it was last aged in, a 1, then 40 of signed balance
 *
 * Calls write nothing for it. They are read off the lifetime counts, from `retry_counted` on, when
 * a retry is asked for or a new second has begun. A process that dies between the two words loses
 * what some calls earned, and one that dies while asking loses one retry; both fade.
 */
#include "circuit/retry_budget.h"

#include "circuit/window.h"

enum {
    FLOOR = 10,
    ONE_RETRY = 10000,
    BALANCE_BITS = 40,
    SECOND_BITS = 23,
    SECOND = 1000000,
    FADED = 256 /* seconds that leave nothing of any balance */
};
#define BEGUN (UINT64_C(1) << BALANCE_BITS)
#define BALANCE_MAX ((double)((BEGUN >> 1) - 1))

static int64_t second_of(const tc_circuit *circuit, double now)
{
    return tc_tick(tc_call_time(circuit, now), SECOND);
}

/* A caller may be a second behind one that read the clock later. More is another clock. */
static int64_t age_of(uint64_t word, int64_t second)
{
    int64_t age = tc_signed((uint64_t)second - (word >> (BALANCE_BITS + 1)), SECOND_BITS);
    return age == -1 ? 0 : age < 0 || age > FADED ? FADED : age;
}

/* Adds `earned` as of the second that the word has, ages it, and adds `change`. Returns the sum. */
static int64_t update(tc_circuit *circuit, double earned, int64_t change, double now)
{
    tc_word *at = &circuit->shared->retry_balance;
    uint64_t old = atomic_load(at), new;
    double balance;
    do {
        int64_t second = second_of(circuit, now), age = old ? age_of(old, second) : FADED;
        balance = (double)tc_signed(old, BALANCE_BITS) + earned;
        balance = (age == FADED ? 0 : balance * pow(0.9, (double)age)) + (double)change;
        balance = fmax(-BALANCE_MAX, fmin(balance, BALANCE_MAX));
        new = (age ? (uint64_t)second << (BALANCE_BITS + 1) : old & ~(BEGUN - 1)) | BEGUN |
              ((uint64_t)(int64_t)balance & (BEGUN - 1));
    } while (new != old && !atomic_compare_exchange_weak(at, &old, new));
    return (int64_t)balance;
}

/* What the calls since the last look have earned. Retries that were allowed are counted ahead, so
 * that they earn nothing; with `forgive`, those that have not come by now are halved. */
static double take_earnings(tc_circuit *circuit, bool forgive)
{
    uint64_t counts[TC_LIFETIME_COUNTS], counted = atomic_load(&circuit->shared->retry_counted);
    int64_t calls;
    do {
        tc_lifetime_counts(circuit->shared, counts);
        calls = (int64_t)(counts[TC_STAT_SUCCESSES] + counts[TC_STAT_FAILURES] +
                          counts[TC_STAT_IGNORED] - counted);
        if (calls < 0)
            calls = forgive ? calls / 2 - (calls % 2 != 0) : 0;
    } while (calls && !atomic_compare_exchange_weak(&circuit->shared->retry_counted, &counted,
                                                    counted + (uint64_t)calls));
    double each = circuit->settings.value[TC_RETRY_BUDGET] * ONE_RETRY;
    return calls > 0 ? round((double)calls * each) : 0;
}

static bool is_stale(const tc_circuit *circuit, double now)
{
    uint64_t word = atomic_load(&circuit->shared->retry_balance);
    return word == 0 || age_of(word, second_of(circuit, now)) > 0;
}

int64_t tc_budget_balance(tc_circuit *circuit, double now)
{
    return update(circuit, take_earnings(circuit, is_stale(circuit, now)), 0, now);
}

void tc_budget_age(tc_circuit *circuit, double now)
{
    if (is_stale(circuit, now))
        tc_budget_balance(circuit, now);
}

void tc_budget_spend(tc_circuit *circuit, double now)
{
    update(circuit, take_earnings(circuit, is_stale(circuit, now)), -ONE_RETRY, now);
}

void tc_budget_refund(tc_circuit *circuit, double now)
{
    update(circuit, 0, ONE_RETRY, now);
}

bool tc_budget_covers(int64_t balance)
{
    return balance + (int64_t)FLOOR * ONE_RETRY >= 0;
}
