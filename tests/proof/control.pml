/* The control word, the probes' cells and the tally: transitions.c, probes.c, admission.c and
 * recording.c.
 *
 * Inlines are named after the functions that they follow. A step makes at most one access to shared
 * memory; whatever else is in its `atomic` is local, or a ghost, which only assertions read.
 * One failure opens a closed breaker, a cool-down may end at any moment, every deadline is the same
 * number (the worst case for a compare-and-swap), and a probe times out at the clock's next tick.
 * There is no fleet, so no period begins with probes made elsewhere. A probe reports alike at its
 * answer and at its end, and a late call's retry_after acts as a trip does.
 *
 * Bounds: WORKERS, CALLS (each), PROBES, TOLERANCE, and the UPSETS: ticks, deaths, trips, resets.
 * With NESTED=1, a probe may end as TC_NESTED and widen its period once, by one probe, for one site.
 */

#ifndef NESTED
#define NESTED 0
#endif

#define CLOSED 0
#define OPEN 1
#define HALF_OPEN 2
#define WORD(state, serial) ((state) << 4 | (serial))
#define STATE(word) ((word) >> 4)
#define SERIAL(word) ((word) & 15)

#define USED(word) (1 << 12 | SERIAL(word) << 8)
#define RUNNING(word, owner, ms) (SERIAL(word) << 8 | (owner) << 4 | (ms))
#define OWNER(cell) ((cell) >> 4 & 15)
#define AWAITED(cell, word, ms) ((cell) >> 8 == SERIAL(word) && ((cell) & 15) >= (ms))

#define TALLY(word, reported, failed) (SERIAL(word) << 8 | (reported) << 4 | (failed))
#ifdef BROKEN_untagged_tally
#define COUNTS(tally, word) ((tally) & 255)
#else
#define COUNTS(tally, word) ((tally) >> 8 == SERIAL(word) -> (tally) & 255 : 0)
#endif
#define WIDENED 128
#define REPORTED(counts) ((counts) >> 4 & 7)
#define FAILED(counts) ((counts) & 15)
#define LOST(counts) (FAILED(counts) > TOLERANCE)
#define ALL_IN(counts) (REPORTED(counts) >= PROBES)

#define ME (1 << _pid)
#define FINISHED 2

byte control = WORD(OPEN, 0), serials;
short cells[PROBES + NESTED], tally;

byte clock, dead; /* `dead` and the sets of ghosts have a bit for each process */
byte frozen; /* false, true or FINISHED */

/* Ghosts. */
byte announced = OPEN; /* the new state of the last event */
byte current;          /* those who read the control word in this period */
byte live;             /* those whose probe is of this period, running, and not timed out */
byte settled;          /* probes of this period that reported while they were live */
byte truth;            /* the results of this period's probes, as COUNTS gives them */

#define LIVE_PROBES ((live & 1) + (live >> 1 & 1) + (live >> 2 & 1) + (live >> 3 & 1))

#define LOCALS byte word, to, i, ms; short seen, mine; bool changed, admitted, failed, found, searching, wide

/* Follows every write, so that the newcomer meets every state of the shared memory. */
inline may_freeze() {
    if
    :: !frozen -> frozen = true
    :: true
    fi
}

/* `justified` is what must be true of the present period for this transition to be right. */
inline change(justified) {
    atomic {
        if
#ifndef BROKEN_plain_store
        :: control != word
#endif
        ::
#ifndef BROKEN_plain_store
           control == word ->
#endif
            assert(justified);                    /* a late result decides nothing */
            assert(STATE(word) == announced);     /* one event for each transition */
            control = to;
            announced = STATE(to);
            changed = STATE(to) != STATE(word);
            current = 0; live = 0; settled = 0; truth = 0; to = 0;
            may_freeze()
        fi;
        to = 0
    }
}

inline control_begin(state, justified) {
#ifdef BROKEN_reused_serial
    to = WORD(state, 1);
#else
    atomic { serials++; assert(serials < 16); to = WORD(state, serials) };
#endif
    change(justified)
}

inline control_hold(justified) {
    atomic { to = WORD(OPEN, 0); change(justified) }
}

inline control_settle() {
    do
    :: atomic {
        word = control; current = current | ME;
        if
        :: changed || STATE(word) == CLOSED || (STATE(word) == OPEN && !frozen) -> break
        :: !changed && STATE(word) != CLOSED
        fi
       };
        if
        :: STATE(word) == OPEN -> control_begin(HALF_OPEN, true)
        :: STATE(word) == HALF_OPEN && LOST(COUNTS(tally, word)) -> control_hold(LOST(truth))
        :: STATE(word) == HALF_OPEN && !LOST(COUNTS(tally, word)) && ALL_IN(COUNTS(tally, word)) ->
            control_begin(CLOSED, ALL_IN(truth))
        :: else -> break
        fi
    od
}

inline replace_own_cell(with) {
    atomic {
        if
#ifdef BROKEN_frees_any_cell
        :: cells[i] = with
#else
        :: cells[i] == mine -> cells[i] = with
        :: else
#endif
        fi;
        settled = settled + (with != 0 && (live & ME));
        live = live & ~ME;
        mine = 0; i = 0;
        may_freeze()
    }
}

#ifdef BROKEN_unchecked_claim
#define MAY_CLAIM true
#else
#define MAY_CLAIM (control == word)
#endif

/* The owner is looked up in the same step as the cell is read: an answer that comes later can only
 * be "dead" instead of "alive", which is this step taken after the death. */
#define TAKEN(cell) \
    (((cell) == USED(word) && !wide) || (AWAITED(cell, word, ms) && !(searching && (dead >> OWNER(cell) & 1))))

/* Leaves the cell's word in `mine`, or 0. */
inline take_cell() {
    do
    :: atomic {
        i < PROBES + wide ->
        if
        :: TAKEN(cells[i]) -> i++
        :: else -> seen = cells[i]; found = true
        fi
       };
        do
        :: atomic { found && !MAY_CLAIM -> i = PROBES + wide; seen = 0; found = false }
        :: found && MAY_CLAIM ->
            atomic {
                if
                :: cells[i] == seen ->
                    mine = RUNNING(word, _pid, ms); cells[i] = mine;
                    seen = 0; found = false; searching = false;
                    may_freeze(); goto done
                :: cells[i] != seen && TAKEN(cells[i]) -> i++; seen = 0; found = false
                :: else -> seen = cells[i]
                fi
            }
        :: !found -> break
        od
    :: atomic { i == PROBES + wide && !searching && dead -> i = 0; searching = true }
    :: atomic { i == PROBES + wide -> i = 0; searching = false; break }
    od;
done:
}

inline probes_claim() {
    ms = clock;
#if NESTED
    wide = (COUNTS(tally, word) & WIDENED) != 0;
#endif
    take_cell();
    if
    :: atomic {
        mine && control == word ->
            admitted = true;
            live = live | (ms == clock -> ME : 0);
            /* Never more probes than allowed. */
            assert((truth & WIDENED -> LIVE_PROBES <= PROBES + 1 : LIVE_PROBES + settled <= PROBES));
            ms = 0
       }
    :: atomic { mine && control != word -> ms = 0 }; replace_own_cell(0)
    :: atomic { !mine -> ms = 0 }
    fi
}

inline decide() {
    do
    :: control_settle();
        if
        :: atomic { STATE(word) != HALF_OPEN -> admitted = STATE(word) == CLOSED; break }
        :: STATE(word) == HALF_OPEN ->
            probes_claim();
            if
            :: admitted || control == word -> break
            :: else
            fi
        fi
    od
}

#ifdef BROKEN_unchecked_report
#define MAY_REPORT true
#else
#define MAY_REPORT (control == word)
#endif

inline probes_report() {
#ifdef BROKEN_cell_before_tally
    replace_own_cell(USED(word));
#endif
    seen = tally;
    do
    :: atomic { !MAY_REPORT -> seen = 0; failed = false }; replace_own_cell(0); break
    :: MAY_REPORT ->
        if
        :: atomic { tally != seen -> seen = tally }
        :: atomic {
            tally == seen ->
                seen = COUNTS(seen, word);
                tally = TALLY(word, REPORTED(seen) + 1, FAILED(seen) + failed) | seen & WIDENED;
                truth = truth + (current & ME -> 16 + failed : 0);
                /* No result of this period is lost, and no other is counted. */
                assert(STATE(control) != HALF_OPEN || COUNTS(tally, control) == truth);
                seen = 0; failed = false;
                may_freeze()
           };
#ifndef BROKEN_cell_before_tally
            replace_own_cell(USED(word));
#endif
            break
        fi
    od
}

inline probes_widen() {
    seen = tally;
    do
    :: atomic { !MAY_REPORT || (COUNTS(seen, word) & WIDENED) -> seen = 0; break }
    :: MAY_REPORT && !(COUNTS(seen, word) & WIDENED) ->
        if
        :: atomic { tally != seen -> seen = tally }
        :: atomic {
            tally == seen ->
                tally = TALLY(word, 0, 0) | COUNTS(seen, word) | WIDENED;
                truth = truth | (current & ME -> WIDENED : 0);
                assert(STATE(control) != HALF_OPEN || COUNTS(tally, control) == truth);
                seen = 0;
                may_freeze()
           };
            break
        fi
    od
}

inline record() {
    if
    :: STATE(word) == CLOSED
    :: STATE(word) == CLOSED && !frozen && control == word -> control_hold(current & ME)
    :: STATE(word) == HALF_OPEN && !frozen -> replace_own_cell(0)
#if NESTED
    :: STATE(word) == HALF_OPEN && !frozen -> probes_widen(); replace_own_cell(0)
#endif
    :: atomic { STATE(word) == HALF_OPEN -> if :: failed = !frozen :: failed = false fi };
        probes_report();
        if
        :: control == word -> control_settle()
        :: else
        fi
    fi
}

inline call() {
    decide();
    if
    :: atomic { admitted -> admitted = false; changed = false }; record()
    :: else
    fi;
    atomic { word = 0; changed = false; wide = false; current = current & ~ME }
}

/* The other processes may be paused or dead at any step. A newcomer who comes after the timeouts,
 * and whose calls succeed, must be able to close the breaker: there is no state it cannot leave. */
active proctype newcomer() {
    LOCALS;
    byte calls;
    atomic {
        frozen;
        clock++;
        live = 0;
        do
        :: calls <= PROBES && STATE(control) != CLOSED -> call(); calls++
        :: else -> break
        od;
        assert(STATE(control) == CLOSED);
        frozen = FINISHED
    }
}

active [WORKERS] proctype worker() provided (!frozen && !(dead & ME)) {
    LOCALS;
    byte calls;
    do
    :: atomic { calls < CALLS -> calls++ }; call()
    :: else -> break
    od
}

/* A trip or a reset takes one step here: its loop retries until it has acted on the latest word. */
active proctype world() provided (!frozen) {
    byte word, to, upsets;
    bool changed;
    do
    :: atomic {
        upsets < UPSETS -> upsets++;
        if
        :: clock++; live = 0
        :: !dead -> dead = 2; live = live & ~dead /* Workers are alike, so the first will do. */
        :: word = control; control_hold(true)
        :: word = control; control_begin(CLOSED, true)
        fi;
        word = 0; changed = false
       }
    od
}

/* Runs only if the newcomer blocks, which would otherwise pass unseen. */
active proctype watchdog() {
    atomic { timeout && frozen == true -> assert(false) }
}
