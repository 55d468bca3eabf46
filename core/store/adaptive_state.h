/* What the self-tuning rule has learned of one dependency: see circuit/adaptive.c.
 *
 * The rule works on a plain copy, and writes back the figures that it has changed. No figure
 * depends on another being written, so a writer may die anywhere, and one that loses a race leaves
 * a stale figure, which later calls correct.
 */
#ifndef TRIPCOIL_ADAPTIVE_STATE_H
#define TRIPCOIL_ADAPTIVE_STATE_H

#include "values/ordering.h"

#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Times and durations are seconds. All zeros is a breaker that has had no call. */
typedef struct {
    double limit;                  /* on the calls that wait, or 0 for none */
    double recovering;             /* 1 if the limit dates from an opening */
    double since, harmed, refused; /* when the limit was set, last justified, and last used */

    /* Outcomes. */
    double doubt;         /* failures since the last success; 1 is a full run */
    double failing;       /* the recent share of failures */
    double usual_failing; /* the same before the present run */
    double cut;           /* 1 if the run's last call failed after its answer began */

    /* Answers: a call has one when it succeeds, or when its stream begins. */
    double answered;     /* the last one */
    double quiet;        /* time spent calling since then */
    double unanswered;   /* calls since then */
    double timed;        /* answers, up to HABIT */
    double recent;       /* their mean latency */
    double expected;     /* the mean latency when all was last well, or 0 */
    double usual;        /* the latency with no queue: the lowest that `recent` has lately been */
    double rated, merit; /* for a pool: calls, and their mean worth, which is 0 for a failure */

    /* The caller. */
    double asked; /* its last call, admitted or not */
    double gap;   /* the mean time between its calls */
    double pace;  /* `gap` when all was last well */
    double crowd; /* its mean calls in flight */

    /* The spell: a stretch of calls that timely answers have not made up for. */
    double sent;   /* its calls, or 0 if there is none; in an outage, the probes */
    double due;    /* the calls that the usual pace would have brought after the first */
    double behind; /* when it began; timely answers move that on */
    double peak;   /* the most in flight */
    double piled;  /* 1 if the peak is beyond the crowd, and was reached at the usual pace */
} tc_learned;

enum { TC_FIGURES = sizeof(tc_learned) / sizeof(double) };

typedef struct {
    _Atomic uint64_t epoch; /* goes up when the calls that are waiting are written off */
    _Atomic uint64_t figures[TC_FIGURES];
} tc_adaptive;

/* Any bits give finite figures. */
static inline tc_learned tc_learned_read(const tc_adaptive *state)
{
    tc_learned learned;
    for (size_t i = 0; i < TC_FIGURES; i++) {
        uint64_t bits = atomic_load(&state->figures[i]);
        double figure;
        memcpy(&figure, &bits, sizeof figure);
        figure = fabs(figure) <= 1e12 ? figure : 0;
        memcpy((char *)&learned + i * sizeof figure, &figure, sizeof figure);
    }
    return learned;
}

/* For a caller that needs no other figure. */
static inline bool tc_adaptive_has_limit(const tc_adaptive *state)
{
    return atomic_load(&state->figures[offsetof(tc_learned, limit) / sizeof(double)]) != 0;
}

static inline void tc_learned_write(tc_adaptive *state, const tc_learned *old,
                                    const tc_learned *new)
{
    for (size_t i = 0; i < TC_FIGURES; i++) {
        uint64_t was, is;
        memcpy(&was, (const char *)old + i * sizeof was, sizeof was);
        memcpy(&is, (const char *)new + i * sizeof is, sizeof is);
        if (is != was)
            TC_STORE_ESTIMATE(&state->figures[i], is);
    }
}

/* Successes that must be timed before the rule knows what to expect. */
enum { TC_RECENT = 16 };

/* For an import: starts from what an earlier rule took as usual. */
static inline void tc_adaptive_assume(tc_adaptive *state, double latency, double failure_rate)
{
    tc_learned learned = {.timed = TC_RECENT,
                          .recent = latency,
                          .expected = latency,
                          .usual = latency,
                          .failing = failure_rate,
                          .usual_failing = failure_rate};
    tc_learned_write(state, &(tc_learned){0}, &learned);
}

#endif
