/* The tripcoil core: every decision a circuit breaker makes, for the bindings to translate.
 *
 * A binding guards a call with two verbs:
 *
 *     tc_permit permit;
 *     tc_result result = tc_admit(breaker, &permit, 0, 0, TC_NOW);
 *     if (result & TC_CHANGED) announce(result);
 *     if (tc_refused(result)) return rejection(permit.retry_after);
 *     outcome = run_the_call();
 *     result = tc_record(breaker, &permit, outcome, TC_NOW);
 *     if (result & TC_CHANGED) announce(result);
 *
 * Threads and processes. Any thread may use a handle, a pool or a store at any time. A permit
 * belongs to one thread at a time. Functions that take a `tc_error` may allocate and make system
 * calls, and some wait for a store's lock, for a second if its holder is stopped. The others never
 * wait for another process. They allocate only on meeting changed settings or for a warning, and
 * make a system call only in a store, to look for dead processes or for room.
 *
 * Time. `now` is TC_NOW, and the core reads the monotonic clock if a rule needs it, or the seconds
 * that a user's clock returned. One breaker uses one kind throughout. Times are kept in whole
 * microseconds.
 *
 * Text. Names are UTF-8 with a length, and may hold any character.
 *
 * This header is the contract between the core and the bindings in this tree. It is not installed.
 */
#ifndef TRIPCOIL_H
#define TRIPCOIL_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Python and Lua may load their own copies of the core into one process. */
#pragma GCC visibility push(hidden)

#define TC_VERSION "0.3.0"
#define TC_NOW ((double)NAN)
#define TC_NAME_MAX 255
#define TC_SECONDS_MAX 1e9

typedef struct tc_breaker tc_breaker;
typedef struct tc_store tc_store;
typedef struct tc_group tc_group;
typedef struct tc_pool tc_pool;

/* Keeps this library in memory even if the program unloads it, as a Lua state does when it closes.
 * nginx and fork may still hold its handlers. */
void tc_os_stay_loaded(void);

/* ---- Errors and text ---------------------------------------------------------------------- */

typedef enum {
    TC_ERROR_TYPE = 1, /* a setting of the wrong type, or an unknown one */
    TC_ERROR_VALUE,    /* a setting or a name out of range */
    TC_ERROR_MEMORY,
    TC_ERROR_SYSTEM, /* see `number` */
    TC_ERROR_FORMAT, /* the file is not a store that this version can use */
    TC_ERROR_FULL,   /* the store has no room */
    TC_ERROR_MISSING /* the store has no breaker of that name */
} tc_error_kind;

typedef struct {
    tc_error_kind kind;
    int number;         /* errno, for TC_ERROR_SYSTEM */
    char message[2048]; /* complete, printable UTF-8: names the setting or path, and the cause */
} tc_error;

/* Writes `text` in double quotes, with control characters and invalid bytes escaped, so that it
 * is safe in a log or a terminal. Ends in `..."` if it does not fit. `size` is at least 8. */
char *tc_quote(char *out, size_t size, const char *text, size_t length);

/* Refuses a name that is empty, not UTF-8 or longer than TC_NAME_MAX bytes. */
bool tc_name_check(const char *name, size_t length, tc_error *error);

/* Writes `parent[key]`, the name of a group's or a pool's member, and returns its length, or 0. */
size_t tc_member_name(char out[TC_NAME_MAX], const char *parent, size_t parent_length,
                      const char *key, size_t key_length, tc_error *error);

/* ---- Settings ----------------------------------------------------------------------------- */

enum { TC_PROBES_MAX = 64, TC_WINDOW_CALLS_MAX = 10000 };

typedef enum {
    /* A breaker's own. Store files keep them in this order. */
    TC_FAILURE_THRESHOLD,
    TC_FAILURE_RATE,
    TC_MIN_CALLS,
    TC_WINDOW_CALLS,
    TC_WINDOW,
    TC_SLOW_CALL,
    TC_SLOW_RATE,
    TC_STALL_THRESHOLD,
    TC_COOLDOWN,
    TC_COOLDOWN_FACTOR,
    TC_COOLDOWN_MAX,
    TC_JITTER,
    TC_PROBES,
    TC_PROBE_TOLERANCE,
    TC_PROBE_TIMEOUT,
    TC_MAX_CONCURRENT,
    TC_SHADOW,
    TC_ADAPTIVE,
    TC_FAILURE_COUNT,
    TC_RAMP,
    TC_RETRY_BUDGET,
    TC_TIMED,
    TC_BREAKER_SETTINGS,
    /* A group's. */
    TC_MAX_SIZE = TC_BREAKER_SETTINGS,
    /* A pool's. */
    TC_MAX_EJECTED,
    TC_OUTLIER_STDEV,
    TC_OUTLIER_MIN_HOSTS,
    TC_OUTLIER_MIN_CALLS,
    TC_SHARE_HOSTS,
    TC_POLICY, /* a tc_policy: see tc_settings_set_policy */
    /* A store's. */
    TC_CAPACITY,
    TC_MODE,
    /* Arguments of one wrapper or one trip, checked with tc_setting_check. */
    TC_TIMEOUT,
    TC_SECONDS,
    /* Objects that the binding keeps. The core only notes that they were given. */
    TC_ERRORS,
    TC_IGNORE,
    TC_IS_FAILURE,
    TC_STORE,
    TC_CLOCK,
    TC_UNIX_GROUP,
    TC_SETTINGS
} tc_setting;

/* What is being built, which decides the settings it takes. Groups and pools take a breaker's. */
typedef enum { TC_FOR_BREAKER = 1, TC_FOR_GROUP = 2, TC_FOR_POOL = 4, TC_FOR_STORE = 8 } tc_scope;

typedef enum {
    TC_VALUE_OFF,     /* None in Python, false in Lua; for a statistic, "does not apply" */
    TC_VALUE_BOOLEAN, /* `number` is 0 or 1 */
    TC_VALUE_INTEGER, /* on the way in, the same as TC_VALUE_NUMBER */
    TC_VALUE_NUMBER,
    TC_VALUE_DURATION, /* a timedelta, in seconds: only durations take it */
    TC_VALUE_TEXT,     /* only a statistic: `shown` is the text */
    TC_VALUE_OBJECT    /* anything else */
} tc_value_type;

typedef struct {
    tc_value_type type;
    double number;
    const char *shown; /* how the user's language prints it, for messages; NULL prints `number` */
} tc_value;

typedef struct {
    double value[TC_SETTINGS]; /* 0 is off */
    uint64_t given;            /* a bit for each setting that the user named */
    tc_scope scope;
    bool all_in_shadow, all_disabled; /* see tc_settings_switch */
} tc_settings;

static inline bool tc_given(const tc_settings *settings, tc_setting setting)
{
    return settings->given >> setting & 1;
}

/* Settings are built in three steps: init, one set for each name the user gave, and finish, which
 * fills in the defaults and refuses combinations that conflict or have no effect. */
void tc_settings_init(tc_settings *settings, tc_scope scope);
bool tc_settings_set(tc_settings *settings, const char *name, size_t length, tc_value value,
                     tc_error *error);
bool tc_settings_finish(tc_settings *settings, tc_error *error);

/* Names a setting by its number, with 0 for off. Fails if the value is out of range. */
bool tc_settings_put(tc_settings *settings, tc_setting setting, double number);

typedef enum { TC_ROUND_ROBIN, TC_LEAST_BUSY, TC_POLICIES } tc_policy;

/* A policy is a word, which the binding passes after tc_settings_set: NULL if it is no text. */
bool tc_settings_set_policy(tc_settings *settings, const char *word, size_t length,
                            const char *shown, tc_error *error);

/* Changes are settings for TC_FOR_BREAKER that are left unfinished. This adds what `newer` names to
 * what `older` does, less what that gives up: the other kind of window, or of rule. */
void tc_settings_merge(tc_settings *older, const tc_settings *newer);

/* Finishes what `own` names, with the changes on top. One of its own that no longer has an effect
 * is dropped. Any other that does not fit is left out too, so `out` is always usable, but then this
 * fails with the first cause. `left_out`, which may be NULL, gets a bit for each such change. */
bool tc_settings_resolve(tc_settings *out, const tc_settings *own, const tc_settings *changes,
                         uint64_t *left_out, tc_error *error);

/* Refuses changes that name one of the binding's objects, which a handle keeps for life. */
bool tc_changes_check(const tc_settings *changes, tc_error *error);

/* Whether two changes name the same settings, with the same values. */
bool tc_changes_equal(const tc_settings *a, const tc_settings *b);

/* Whether two finished settings make the same breaker, the binding's objects aside. */
bool tc_settings_equal(const tc_settings *a, const tc_settings *b);

/* Setting the first TC_BREAKER_SETTINGS of these again gives equal settings. */
const char *tc_setting_name(tc_setting setting);
tc_value tc_setting_get(const tc_settings *settings, tc_setting setting);

/* One number of a change, with the type that the setting has. */
tc_value tc_setting_value(tc_setting setting, double number);

/* False for one that cannot be off, yet that these settings would refuse: leave it out of a list.
 */
bool tc_setting_listed(const tc_settings *settings, tc_setting setting);

/* Checks the type and range of one value. */
bool tc_setting_check(tc_setting setting, tc_value value, tc_error *error);

/* Words the refusal of an object that the binding found unfit, such as a clock it cannot call. */
void tc_setting_refuse(tc_setting setting, const char *shown, tc_error *error);

/* ---- The environment ---------------------------------------------------------------------- */

/* These take the variables' values, or NULL. nginx hides them from its workers, so the binding
 * chooses when to read them. */

/* Applies TRIPCOIL_SHADOW and TRIPCOIL_DISABLED to finished settings. The first is `shadow`, which
 * then only an override can turn off. With the second a handle stays out of its store, and is
 * disabled for good. */
bool tc_settings_switch(tc_settings *settings, const char *shadow, const char *disabled,
                        tc_error *error);

enum { TC_PATH_MAX = 4096 };

/* Writes the path in TRIPCOIL_STORE, or "" for none. */
bool tc_store_variable(const char *text, char path[TC_PATH_MAX], tc_error *error);

/* Before tc_settings_finish, gives settings the store in TRIPCOIL_STORE and writes its path, or ""
 * if they do not get it. They do not with a `store` or a `clock`. Nor do they while `disabled`, the
 * value of TRIPCOIL_DISABLED, is on, as the store may be what is broken, unless it holds their list
 * of hosts. */
bool tc_settings_default_store(tc_settings *settings, const char *text, const char *disabled,
                               char path[TC_PATH_MAX], tc_error *error);

/* ---- States and results ------------------------------------------------------------------- */

typedef enum { TC_CLOSED, TC_OPEN, TC_HALF_OPEN, TC_FORCED_OPEN, TC_DISABLED, TC_STATES } tc_state;

/* Why a breaker is in its state. Each reason implies one state. Store files keep these numbers. */
typedef enum {
    TC_REASON_CREATED, /* closed */
    TC_REASON_RECOVERED,
    TC_REASON_RESET,
    TC_REASON_FLEET_CLOSE,
    TC_REASON_FAILURE_THRESHOLD, /* open */
    TC_REASON_FAILURE_RATE,
    TC_REASON_SLOW_RATE,
    TC_REASON_STALL_THRESHOLD,
    TC_REASON_PROBE_FAILED,
    TC_REASON_TRIP,
    TC_REASON_RETRY_AFTER,
    TC_REASON_OUTLIER,
    TC_REASON_FLEET_TRIP,
    TC_REASON_COOLDOWN,   /* half-open */
    TC_REASON_FORCE_OPEN, /* forced open */
    TC_REASON_FLEET_FORCE_OPEN,
    TC_REASON_DISABLE, /* disabled */
    TC_REASON_FLEET_DISABLE,
    TC_REASON_REMOVED, /* closed; shown as "created" */
    /* The spare numbers have their states already, so a reason that a later release adds reads here
     * as "unknown", in the right state. A new reason takes the first spare number of its state. */
    TC_REASON_SPARE_CLOSED,
    TC_REASON_FAILURE_RUN, /* open */
    TC_REASON_NO_ANSWERS,
    TC_REASON_CHECK_FAILED,
    TC_REASON_FAILURE_COUNT,
    TC_REASON_SPARE_OPEN, /* and up to the next */
    TC_REASON_SPARE_HALF_OPEN = 29,
    TC_REASON_SPARE_FORCED_OPEN,
    TC_REASON_SPARE_DISABLED,
    TC_REASONS,
    TC_NO_RULE = TC_REASONS /* in place of the rule that is met */
} tc_reason;

/* The words users see: "half_open", "failure_rate". */
const char *tc_state_name(tc_state state);
const char *tc_reason_name(tc_reason reason);
tc_state tc_reason_state(tc_reason reason);

/* What a function did, as flags. A plain admission is 0. */
typedef uint32_t tc_result;

enum {
    TC_REJECTED_OPEN = 1 << 0, /* open, forced open, or half-open with every probe out */
    TC_REJECTED_FULL = 1 << 1, /* max_concurrent calls are in flight */
    TC_REJECTED = TC_REJECTED_OPEN | TC_REJECTED_FULL,
    TC_SHADOWED = 1 << 2,    /* with a rejection: announce it, then run the call and record it */
    TC_PROBE = 1 << 3,       /* the permit is a probe */
    TC_CHANGED = 1 << 4,     /* this caller made a transition, and is the only one told */
    TC_WARNING = 1 << 5,     /* log tc_breaker_warning */
    TC_SUCCEEDED = 1 << 6,   /* record counted a success */
    TC_FAILED = 1 << 7,      /* record counted a failure */
    TC_AGAIN = 1 << 8,       /* see tc_pool_pick */
    TC_OVER_CAP = 1 << 19,   /* see tc_pool_pick */
    TC_WANTS_SITE = 1 << 23, /* see "Nested calls" */
    TC_LIMITED = 1 << 12,    /* with TC_REJECTED_FULL: by the adaptive limit, not max_concurrent */
    TC_RAMPING = 1 << 21,    /* with TC_REJECTED_OPEN: closed, but beyond the ramp's share */
    TC_OLD_SHIFT = 16,
    TC_REASON_SHIFT = 24
};

/* Whether the call must not run. */
static inline bool tc_refused(tc_result result)
{
    return (result & TC_REJECTED) && !(result & TC_SHADOWED);
}

/* With TC_CHANGED: the state that was left, and the reason for the new one. */
static inline tc_state tc_old_state(tc_result result)
{
    return (tc_state)((result >> TC_OLD_SHIFT) & 7);
}

static inline tc_reason tc_new_reason(tc_result result)
{
    return (tc_reason)(result >> TC_REASON_SHIFT);
}

/* ---- Breakers ----------------------------------------------------------------------------- */

/* Makes a handle from finished settings. With a store, the handle shares the state of that name
 * and keeps the store open; without, the state is its own. So it is too while the store has no room
 * for it: it is then "unshared", has a warning, and joins when it can. Returns NULL on error. */
tc_breaker *tc_breaker_new(const char *name, size_t length, const tc_settings *settings,
                           tc_store *store, tc_error *error);

/* Handles are counted, so that a permit's owner can keep one alive. Release takes NULL. */
tc_breaker *tc_breaker_retain(tc_breaker *breaker);
void tc_breaker_release(tc_breaker *breaker);

const char *tc_breaker_name(const tc_breaker *breaker, size_t *length);

/* Those that it was made with. See "Live settings" for those in force. */
const tc_settings *tc_breaker_settings(const tc_breaker *breaker);

/* Takes the warning that there is to log, if any. Ask after making or configuring a handle, and on
 * TC_WARNING. The message is to follow a quoted breaker name and a space. */
bool tc_breaker_warning(tc_breaker *breaker, tc_error *warning);

/* Whether its store no longer lists the name. */
bool tc_breaker_removed(const tc_breaker *breaker);

/* Whether it is a member that no living process has in a group or a pool. Any handle but a view's
 * keeps such a member's slot from being reclaimed, so one that only watches should let go. */
bool tc_breaker_unserved(const tc_breaker *breaker);

/* ---- Admit and record --------------------------------------------------------------------- */

typedef enum {
    TC_SUCCESS,
    TC_FAILURE,
    TC_IGNORED,   /* also for an abandoned call */
    TC_CANCELLED, /* a failure past slow_call or, if adaptive, while nothing is answered */
    TC_NESTED     /* ignored: a call nested in this one was rejected. See "Nested calls" */
} tc_outcome;

/* One admitted call. It may be moved but not copied, and must be recorded on the breaker that gave
 * it. With `flags` 0 it is inert and recording it does nothing, as after a refusal or a record.
 * Bindings read `flags`, `reason` and `retry_after`; the rest is the core's. */
typedef struct {
    uint32_t flags;
    uint32_t reason;    /* after a rejection: the tc_reason of the state that rejected */
    double retry_after; /* after a rejection: seconds while open or ramping, else negative */
    uint64_t period;
    int64_t started, took; /* `took` is negative unless the call was timed */
    uint32_t forks;
    uint32_t brief_run;
    uint32_t number; /* among the calls of a young window */
    uint32_t cause;
    uint64_t probe_cell;
    uint32_t rejections;
    uint16_t probe, widenings;
    void *flight_cell, *deadlines;
    uint64_t flight, deadline;
    uint16_t deadline_at;
    bool slow;
} tc_permit;

enum {
    TC_PERMIT_LIVE = 1 << 0,
    TC_PERMIT_PROBE = 1 << 1,
    TC_PERMIT_IN_FLIGHT = 1 << 2,
    /* Until it is recorded, such a permit keeps other calls out. */
    TC_PERMIT_HOLDS = TC_PERMIT_PROBE | TC_PERMIT_IN_FLIGHT
};

enum {
    /* For a call that must run, such as a statement in a transaction that has begun. It counts as
     * usual while the breaker is closed, and otherwise only in the lifetime counts. */
    TC_UNREFUSABLE = 1 << 0,
    TC_HAS_NO_SITE_YET = 1 << 1, /* see "Nested calls" */
    /* For a step towards a call, such as BEGIN, whose success counts as nothing. In shadow the call
     * itself follows, so the step counts as rejected only if it fails. */
    TC_PRELIMINARY = 1 << 2
};

/* Gives a permit or a rejection. `permit` need not be initialised. `how` is 0 or those flags, and
 * `site` is 0 but for nested calls. */
tc_result tc_admit(tc_breaker *breaker, tc_permit *permit, unsigned how, uint64_t site, double now);

/* Takes the permit back and leaves it inert. TC_IGNORED never reads `now` or makes a transition,
 * so a finalizer can record it without a clock and has nothing to announce. */
tc_result tc_record(tc_breaker *breaker, tc_permit *permit, tc_outcome outcome, double now);

/* Records a failure whose answer named a delay, and opens for that long, up to cooldown_max. A
 * call that began before an opening can make that longer. A delay that is not positive is none. */
tc_result tc_record_retry_after(tc_breaker *breaker, tc_permit *permit, double seconds, double now);

/* The dependency has answered, but the call goes on, as with a generator's first item. Fixes
 * whether the call was slow, and stops it from stalling. It keeps its place in the bulkhead. A
 * probe has then passed, unless it was slow, and so there may be a transition to announce. */
tc_result tc_answered(tc_breaker *breaker, tc_permit *permit, double now);

/* The call is meant to wait, as a long poll is. It is never slow or stalled, and its time teaches
 * nothing. Its outcome counts as usual. */
void tc_open_ended(tc_permit *permit);

/* Whether one more retry fits in retry_budget; if so, it is spent. The `count` breakers, at least
 * one, have one budget between them, as a pool's hosts do. `is_call` says that the retry will be
 * admitted and recorded as a call of its own. Always true without a budget, in shadow mode, and
 * while they are disabled. */
bool tc_allow_retry(tc_breaker *const *breakers, size_t count, bool is_call, double now);

/* Whether the call that was just recorded was timed; if so, sets how long it took to be answered.
 * A handle that is asked after each call never samples. */
bool tc_call_duration(tc_breaker *breaker, const tc_permit *permit, double *seconds, bool *slow);

/* ---- Causes ------------------------------------------------------------------------------- */

/* Why a call failed: an error's class or a status code, and never a message, which may hold a
 * secret. The core escapes control characters and cuts a longer text. Empty is "none". */
enum { TC_CAUSE_MAX = 56 };
typedef char tc_cause[TC_CAUSE_MAX + 1];

/* Names the cause, should the call be recorded as a failure. The first one named stands. */
void tc_name_cause(const tc_breaker *breaker, tc_permit *permit, const char *text, size_t length);

/* For a rejection or a transition with this reason: writes the cause of the failure that opened the
 * breaker, if one did, and returns its length. */
size_t tc_state_cause(const tc_breaker *breaker, tc_reason reason, tc_cause out);

/* ---- Nested calls ------------------------------------------------------------------------- */

/* A call inside a probe of its own breaker must not be rejected, or the probe could never pass.
 * Where the binding can see the nesting, the inner call rides on the probe. Where it cannot, as
 * across threads, the first such probe ends with TC_NESTED. For the rest of that half-open period,
 * each place in the program that makes calls has probes of its own, so outer calls cannot take
 * those of inner ones.
 *
 * A binding that can name the caller's place by a number first admits with TC_HAS_NO_SITE_YET. If
 * the result is TC_WANTS_SITE, nothing was done: it admits again, with that number as `site`. */

/* Whether the permit is a running probe, and its breaker has rejected a call since it began. If
 * so, and the call ended because of such a rejection, record TC_NESTED. */
bool tc_may_be_nested(const tc_breaker *breaker, const tc_permit *permit);

/* Whether a call on `inner`, made inside the call that holds `permit` from `outer`, rides on it:
 * the permit is a running probe of the same state. A rider skips tc_admit and records nothing. */
bool tc_rides(const tc_breaker *inner, const tc_breaker *outer, const tc_permit *permit);

/* ---- Statuses ----------------------------------------------------------------------------- */

enum { TC_STATUS_MIN = 100, TC_STATUS_MAX = 999 };

/* How HTTP statuses count, from the options `statuses` and `ignore_statuses`. Zeroed, it is the
 * default: 5xx fail, 429 counts as nothing, and the rest succeed. It may be copied. */
typedef struct {
    bool own_failures; /* `statuses` was given, if only as an empty list: the binding sets this */
    uint8_t failing[TC_STATUS_MAX / 8 + 1], ignored[TC_STATUS_MAX / 8 + 1];
} tc_statuses;

/* Adds one item of `statuses` (TC_FAILURE) or of `ignore_statuses` (TC_IGNORED), which wins. */
bool tc_statuses_add(tc_statuses *statuses, tc_outcome outcome, double status, tc_error *error);

/* Refuses the option `retry_after` if it would obey no status. */
bool tc_statuses_allow_retry_after(const tc_statuses *statuses, tc_error *error);

/* What an answer counts as: TC_SUCCESS, TC_FAILURE or TC_IGNORED. NULL is the default. */
tc_outcome tc_status_outcome(const tc_statuses *statuses, int status);

/* Whether the option `retry_after` obeys this status's Retry-After. An answer that asks for a delay
 * is then a failure with that delay, even a 429. Without one, tc_status_outcome decides. */
bool tc_status_delay_is_obeyed(const tc_statuses *statuses, int status);

/* The HTTP status that a gRPC code counts as: 503 for UNAVAILABLE, 504 for DEADLINE_EXCEEDED, 429
 * for RESOURCE_EXHAUSTED and 500 for INTERNAL. Any other code is a working server's answer: 200. */
int tc_grpc_status(int code);

enum { TC_EXPLANATION_MAX = 160 };

/* Words what an adaptive breaker knew when it gave `rejection`: its limit, if that was the cause,
 * and what is usual. Returns the length of the text, or 0 for any other breaker. */
size_t tc_explain(const tc_breaker *breaker, tc_result rejection, char out[TC_EXPLANATION_MAX]);

/* ---- Manual control ----------------------------------------------------------------------- */

/* Opens for `seconds` (see TC_SECONDS), or for the cool-down if it is negative. An open breaker
 * only gets the new deadline; a forced-open or disabled one is left alone. */
tc_result tc_trip(tc_breaker *breaker, double seconds, double now);
tc_result tc_force_open(tc_breaker *breaker);
tc_result tc_disable(tc_breaker *breaker);
tc_result tc_reset(tc_breaker *breaker);

/* ---- Users' tests ------------------------------------------------------------------------- */

/* Makes a breaker look new, in every process that shares it, and announces nothing. Calls in flight
 * keep their places. A view's handle, or one whose name was removed, is left alone. */
void tc_breaker_renew(tc_breaker *breaker);

/* Stops the time that TC_NOW stands for, in this whole process. Fails if it is stopped already. */
bool tc_manual_clock_start(tc_error *error);

/* Moves it on by `seconds`, which have been checked as TC_SECONDS. */
bool tc_manual_clock_advance(double seconds, tc_error *error);
double tc_manual_clock_read(void);

/* Goes back to the system's clock. The cool-downs and ramps of `breakers`, which it reorders, keep
 * the time that they had left. What else was timed starts afresh. */
void tc_manual_clock_stop(tc_breaker **breakers, size_t count);

/* ---- State and statistics ----------------------------------------------------------------- */

/* Reads the state, ending a cool-down that is over. */
tc_result tc_read_state(tc_breaker *breaker, tc_state *state, double now);

typedef enum {
    TC_STAT_SUCCESSES,
    TC_STAT_FAILURES,
    TC_STAT_SLOW,
    TC_STAT_IGNORED,
    TC_STAT_REJECTED,
    TC_STAT_OPENED,
    /* Of the calls that ran in shadow, although they were rejected. */
    TC_STAT_SHADOW_FAILURES,
    TC_STAT_SHADOW_SUCCESSES,
    TC_STAT_SHADOW_FAILURE_SECONDS,
    TC_STAT_CALLS_IN_WINDOW,
    TC_STAT_FAILURE_RATE,
    TC_STAT_SLOW_RATE,
    TC_STAT_RETRY_AFTER, /* off unless open */
    TC_STAT_IN_FLIGHT,   /* off without max_concurrent or slow_call */
    TC_STAT_STALLED,     /* off without slow_call */
    TC_STAT_SYNC_AGE,    /* seconds since the last exchange with the fleet; off without an agent */
    /* Off unless adaptive: the first two also without a limit, the others until they are learned.
     */
    TC_STAT_LIMIT,
    TC_STAT_LIMIT_REASON,
    TC_STAT_USUAL_LATENCY,
    TC_STAT_USUAL_FAILURE_RATE,
    TC_STAT_LAST_ERROR, /* off unless the last failure had a cause */
    TC_STAT_STATE_AGE,
    TC_STAT_CONSECUTIVE_FAILURES,
    TC_STAT_LATENCY_P50, /* over the last 30 to 60 seconds; off without timed calls in them */
    TC_STAT_LATENCY_P99,
    TC_STAT_OVERRIDDEN,        /* how many settings have an override; off if none has */
    TC_STAT_IGNORED_OVERRIDES, /* how many of those do not fit, and are left out; off if none */
    TC_STAT_UNSHARED,          /* 1 while its store has no room for it; otherwise off */
    TC_STATS
} tc_stat;

/* Why an adaptive breaker limits its calls. Store files keep these numbers. */
typedef enum { TC_LIMIT_QUEUEING, TC_LIMIT_RECOVERING } tc_limit_reason;

const char *tc_limit_reason_name(tc_limit_reason reason);

typedef struct {
    tc_state state;
    tc_reason reason;
    double value[TC_STATS]; /* NaN is off */
    tc_cause last_error;
} tc_stats;

/* Takes a snapshot, exact once calls stop. Until it closes again, a breaker shows the window that
 * it opened with, which if timed goes on ageing. `stalled` lags by up to a fifteenth of slow_call.
 * Writes nothing: a
 * cool-down that is over shows as half-open, but a user's `stats()` calls tc_read_state first, to
 * make and announce that transition. */
void tc_read_stats(tc_breaker *breaker, tc_stats *stats, double now);

const char *tc_stat_name(tc_stat stat);
tc_value tc_stat_get(const tc_stats *stats, tc_stat stat);

/* With a user's clock, the binding calls this after each function that may make a transition but
 * takes no time. The state's age runs from then; a new breaker's, from its first use. */
void tc_tell_time(tc_breaker *breaker, double now);

/* ---- History ------------------------------------------------------------------------------ */

/* Store files keep these numbers. */
typedef enum {
    TC_ENTRY_TRANSITION,
    TC_ENTRY_SET,
    TC_ENTRY_UNSET,
    TC_ENTRY_LIMIT_SET,
    TC_ENTRY_LIMIT_LIFTED
} tc_entry_kind;

typedef struct {
    double time; /* seconds since 1970 */
    tc_state old, new;
    const char *reason; /* a reason's name; or "set", "unset", "limit_set" or "limit_lifted" */
    tc_cause cause;     /* of the failure that opened the breaker; or the settings, or the limit */
    uint64_t calls;     /* in the window just before; above 65,535, rounded down to 16 bits */
    double failure_rate, slow_rate;
} tc_history_entry;

enum { TC_HISTORY_MAX = 23 };

typedef struct {
    size_t count;
    tc_history_entry entries[TC_HISTORY_MAX];
} tc_history;

/* Gives the last 16 transitions, the last 2 from closed to open however old, and the last 5 changes
 * of settings or limit, oldest first, whoever made them. One whose maker died in the act is left
 * out. */
void tc_read_history(const tc_breaker *breaker, tc_history *history);

/* ---- Metrics ------------------------------------------------------------------------------ */

typedef struct {
    const char *name; /* as Prometheus shows it: a counter's ends in _total */
    const char *help;
    const char *label; /* the one label beside "breaker", or NULL */
    bool counter;
    const char *unit;      /* as OpenTelemetry spells it */
    const char *histogram; /* the one whose buckets, sum or count this is, or NULL */
} tc_metric;

enum { TC_DURATION_BUCKETS = 16 };

enum { TC_METRICS = 24 };
extern const tc_metric tc_metrics[TC_METRICS];

typedef struct {
    const tc_metric *metric;
    const char *breaker; /* borrowed from the handle, or from the samples themselves */
    size_t breaker_length;
    const char *label_value;
    double value;
} tc_sample;

/* What an exporter's last scrape counted. It starts zeroed, and serves one thread at a time. */
typedef struct {
    struct tc_scraped *states;
    size_t count;
} tc_scrapes;

void tc_scrapes_clear(tc_scrapes *scrapes);

/* Reads every metric of `count` handles, ordered by metric and then by name. `now` holds a time
 * for each handle, or is NULL. A name's buckets, sum and count stand together. Handles of one name
 * give one series: a state that they share counts once, and separate states add up. With `scrapes`,
 * which may be NULL, a state that has gone still counts while another of its name stays. The caller
 * frees the result; NULL on error. */
tc_sample *tc_metrics_read(tc_scrapes *scrapes, tc_breaker *const *breakers, const double *now,
                           size_t count, size_t *samples, tc_error *error);

/* The same in Prometheus's text format. The caller frees the result; NULL on error. */
char *tc_metrics_text(tc_scrapes *scrapes, tc_breaker *const *breakers, const double *now,
                      size_t count, size_t *length, tc_error *error);

/* ---- Stores ------------------------------------------------------------------------------- */

enum { TC_CAPACITY_MAX = 100000, TC_PROCESSES_MAX = 512 };

/* A file of an earlier format is replaced by one of today's, except by a view. */
typedef enum {
    TC_STORE_CREATE, /* if there is no file */
    TC_STORE_ATTACH, /* for a command: refuses a file that workers of an earlier release are using
                      */
    TC_STORE_VIEW    /* read-only: its handles serve state, stats and metrics, and change nothing */
} tc_access;

/* Opens the file at `path`. `settings` (finished, TC_FOR_STORE) and `unix_group` (a name or a
 * number; either may be NULL) apply only to a new file. A process has one tc_store for each file,
 * so equal pointers mean one store, and a worker that inherited a store needs no permission to
 * open it again. A view is always separate. Returns NULL on error. */
tc_store *tc_store_open(const char *path, tc_access access, const tc_settings *settings,
                        const char *unix_group, tc_error *error);

/* Unmaps the file when its last user is gone, and never changes it. Takes NULL. */
void tc_store_release(tc_store *store);

uint32_t tc_store_capacity(const tc_store *store);

typedef struct {
    size_t length;
    char text[TC_NAME_MAX];
} tc_name;

/* Lists the breakers, each once, in the order of their bytes. The caller frees the result; NULL on
 * error. */
tc_name *tc_store_names(const tc_store *store, size_t *count, tc_error *error);

/* The same for some of those that living workers keep unshared, for lack of room. */
tc_name *tc_store_unshared(const tc_store *store, size_t *count, tc_error *error);

/* Makes a handle on an existing breaker, with the newest settings that it was opened with, unless
 * only other settings are in use. */
tc_breaker *tc_store_get(tc_store *store, const char *name, size_t length, tc_error *error);

/* Forgets a name, with its state and counts. Handles on it go on as on a new breaker, and their
 * next call lists it again. */
bool tc_store_remove(tc_store *store, const char *name, size_t length, tc_error *error);

/* The same for every user of this file since this boot, and different everywhere else. */
uint64_t tc_store_id(const tc_store *store);

/* ---- Live settings ------------------------------------------------------------------------ */

/* In force are a handle's own settings with the overrides of its name on top: first the fleet's,
 * then the host's, and of each a group's or pool's before a member's. An override that does not fit
 * is left out, with a warning, and the others hold. A change reaches each handle whole, at its next
 * operation. A permit may be recorded under other settings than it was given under. */
void tc_settings_in_force(const tc_breaker *breaker, tc_settings *settings);

/* Of these, only those in `given` were named, and they alone make the same breaker again. */
void tc_settings_own(const tc_breaker *breaker, tc_settings *settings);

/* A number that changes whenever the settings in force have. */
uint64_t tc_settings_stamp(const tc_breaker *breaker);

/* Changes the handle's own settings, as tc_settings_resolve does, and nothing that it shares.
 * Refuses a change that would cost an override its effect. */
bool tc_breaker_configure(tc_breaker *breaker, const tc_settings *changes, tc_error *error);

/* Changes for the breaker of a name, and for every member that a group or pool of that name has or
 * will have. */
typedef struct {
    char name[TC_NAME_MAX];
    size_t length;
    bool from_fleet;
    tc_settings changes;
} tc_override;

/* Drops the settings that have a bit in `dropped` from the override of that name and origin, and
 * adds the changes. A host's own is refused if it names no breaker, or leaves changes that conflict
 * with a running worker's settings. */
bool tc_store_override(tc_store *store, const tc_override *row, uint64_t dropped, tc_error *error);

/* Lists a store's overrides. The caller frees the result; NULL on error. */
tc_override *tc_store_overrides(const tc_store *store, size_t *count, tc_error *error);

/* Replaces the fleet's overrides of a private breaker, which has no store to keep them. */
bool tc_fleet_override(tc_breaker *breaker, const tc_settings *changes, tc_error *error);

/* Gives all the overrides of a breaker, as one change. A worker has in force what
 * tc_settings_resolve makes of these and its own settings. */
bool tc_breaker_overrides(const tc_breaker *breaker, tc_settings *changes, tc_error *error);

/* Own settings that workers have for one name. */
typedef struct {
    tc_settings settings;
    unsigned processes; /* that are alive */
} tc_variant;

enum { TC_VARIANTS_MAX = 4 };

/* Lists them, the most common first, and returns how many. If no worker is known, gives the newest
 * that the name was opened with, and no processes. */
size_t tc_breaker_variants(const tc_breaker *breaker, tc_variant out[TC_VARIANTS_MAX]);

/* ---- Members of groups and pools ---------------------------------------------------------- */

/* What the members of one group or pool are made from. It owns nothing. */
typedef struct {
    const char *name;
    size_t length;
    const tc_settings *settings; /* finished, TC_FOR_GROUP or TC_FOR_POOL */
    tc_store *store;             /* or NULL */
} tc_parent;

/* Makes a handle named `parent[key]`. Returns NULL on error. */
tc_breaker *tc_member_new(const tc_parent *parent, const char *key, size_t length, tc_error *error);

/* ---- Groups ------------------------------------------------------------------------------- */

/* A group has up to max_size places, numbered from 0, and decides whose place a new member takes.
 * The binding finds a key's place in a table of its own. Unlike a pool, a group is used by one
 * thread at a time, under whatever guards that table. Returns NULL on error. */
tc_group *tc_group_new(const tc_settings *settings, tc_error *error);
void tc_group_free(tc_group *group);

/* The number of places in use, which never falls. */
size_t tc_group_size(const tc_group *group);

/* Notes that the member in a place was looked up. False if its name was removed from the store:
 * the binding then puts a new member in that place. */
bool tc_group_use(tc_group *group, size_t place);

/* Chooses the place for a new member: the first unused one, or that of the member to drop. Nobody
 * is dropped yet, so the binding may still give up. */
bool tc_group_choose(tc_group *group, size_t *place, double now, tc_error *error);

/* Retains a handle in a place that is in use or was just chosen, and releases the one it had. */
void tc_group_put(tc_group *group, size_t place, tc_breaker *breaker);

/* ---- Pools -------------------------------------------------------------------------------- */

enum { TC_HOSTS_MAX = 1000, TC_NO_HOST = TC_HOSTS_MAX, TC_WEIGHT_MAX = 1000000 };

/* One item of a list of hosts. */
typedef struct {
    const char *name;
    size_t length;
    double weight;
    bool backup;
    size_t
        was; /* from tc_pool_host: its index in the old pool, or TC_NO_HOST if its handle is new */
} tc_host;

/* Makes a pool of up to TC_HOSTS_MAX hosts. Its hosts never change, so picks need no lock: to
 * replace them, make a pool from the `old` one of the same parent (NULL at first), and free that
 * once no pick is using it. Hosts that stay keep their handles and their turns. A bad list is
 * refused before any name is made in the store. Returns NULL on error.
 *
 * With share_hosts the list goes to every worker of the store, and a first pool may get theirs
 * instead. So read the hosts back with tc_pool_host. */
tc_pool *tc_pool_of_hosts(const tc_parent *parent, const tc_pool *old, const tc_host *hosts,
                          size_t count, tc_error *error);

/* Whether another worker has set the hosts. If so, tc_pool_follow makes the pool that replaces this
 * one. If that fails, go on with the old one, which is then not outdated for a second. */
bool tc_pool_outdated(tc_pool *pool);
tc_pool *tc_pool_follow(const tc_parent *parent, tc_pool *old, tc_error *error);

void tc_pool_free(tc_pool *pool);

/* These two borrow from the host with that index in the list. */
tc_breaker *tc_pool_breaker(const tc_pool *pool, size_t host);
tc_host tc_pool_host(const tc_pool *pool, size_t host);
size_t tc_pool_size(const tc_pool *pool);

/* Admits a call on the host that `key` prefers, or with NULL on the one that the policy chooses,
 * and sets `*host` to its index; the result and the permit are that host's. A host that serves
 * although it is not up does so with TC_OVER_CAP.
 *
 * `tried` is NULL for a call's first try. For a retry it has a flag for each host: those set are
 * never picked. If no other is left, a retry goes to an ejected host, unless max_ejected was given.
 *
 * The result is a rejection only if no host will serve; if none was left to ask, `*host` is
 * TC_NO_HOST.
 *
 * With TC_AGAIN nothing was picked: announce the transition on `*host`, and call again. */
tc_result tc_pool_pick(tc_pool *pool, const char *key, size_t length, const bool *tried,
                       size_t *host, tc_permit *permit, double now);

/* Whether some host that is not flagged in `tried`, which may be NULL, would take a retry.
 */
bool tc_pool_has_untried(const tc_pool *pool, const bool *tried);

/* Sets a flag for each host: whether it is ejected now. */
void tc_pool_ejected(tc_pool *pool, bool *ejected, double now);

/* Takes a checker's verdict. A bad one opens a host that is closed or due for a probe, until a good
 * one comes or a cool-down passes without any. A good one also closes a host that is due. */
tc_result tc_pool_report(tc_pool *pool, size_t host, bool ok, double now);

/* Lets one worker of a store check the hosts. Takes or renews the lease for `seconds`, and returns
 * false while another has it; 0 seconds gives it up. The low 24 bits of `who` tell workers apart.
 */
bool tc_pool_lease_checks(tc_pool *pool, uint32_t who, double seconds, double now);

typedef struct {
    size_t pool_length; /* the pool's name is that much of the breaker's */
    uint32_t weight;
    uint32_t cap;
    bool backup;
} tc_role;

/* Whether a handle, which may be a view's, is on a host that some pool lists. */
bool tc_breaker_role(const tc_breaker *breaker, tc_role *role);

/* Given handles on all the hosts of one pool, the share of its turns that each has now. */
bool tc_hosts_shares(tc_breaker *const *hosts, size_t count, double *shares, double now,
                     tc_error *error);

/* ---- Fleets ------------------------------------------------------------------------------- */

typedef struct {
    uint64_t calls, failed, slow;
} tc_counts;

typedef struct {
    tc_counts counts;
    /* The breaker has closed, and so emptied its window, since the last outcome that was taken
     * before these. The fleet must forget those too. */
    bool afresh;
} tc_taken;

/* Takes the outcomes that entered the window since anyone last took them; each is given out once.
 * If that was over `max_age` seconds ago, or never, or before the breaker last closed, takes no
 * more than the window still holds. */
tc_taken tc_fleet_take(tc_breaker *breaker, double max_age, double now);

/* Notes a completed exchange, for TC_STAT_SYNC_AGE. Until one is noted, the age runs from the
 * first tc_fleet_take. */
void tc_fleet_synced(tc_breaker *breaker, double now);

/* Judges a fleet's window, given each host's part of it, by the handle's settings. Returns the rule
 * that the sum meets, or TC_NO_RULE if there is none or the trouble is one host's alone. */
tc_reason tc_fleet_judge(const tc_breaker *breaker, const tc_counts *hosts, size_t count);

/* Whether a host with these groups of calls must have the fleet's window judged. If no host must,
 * tc_fleet_judge would find nothing, so a healthy fleet never reads its window. */
bool tc_fleet_may_trip(const tc_breaker *breaker, const tc_counts *newest_first, size_t count);

/* The cool-down in seconds after `step` reopenings, with jitter. */
double tc_cooldown(tc_breaker *breaker, unsigned step);

typedef enum {
    /* These hold for `seconds` unless given again, so a host that loses its agent goes back to
     * its own decisions: to half-open from the first two, to closed from the third. */
    TC_ORDER_OPEN,
    TC_ORDER_FORCE_OPEN,
    TC_ORDER_DISABLE,
    TC_ORDER_CLOSE /* closes, if one of the first three holds it */
} tc_order;

/* Applies the fleet's state to this host. A state that was forced or disabled here stays. `lasts`
 * is how long the fleet expects to stay open, which rejections pass on. */
tc_result tc_fleet_order(tc_breaker *breaker, tc_order order, double seconds, double lasts,
                         double now);

/* Goes half-open, if the fleet holds it open, counting the probes that other hosts have made. */
tc_result tc_fleet_probe(tc_breaker *breaker, unsigned reported, unsigned failed);

/* The probes of the present half-open period: those still awaited, those that reported here or
 * elsewhere, and of these the failed ones. */
void tc_fleet_probes(tc_breaker *breaker, unsigned *running, unsigned *reported, unsigned *failed,
                     double now);

#pragma GCC visibility pop

#endif
