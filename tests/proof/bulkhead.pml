/* The bulkhead: in_flight.c, over the rows of processes.c.
 *
 * Inlines are named after the functions that they follow. A step makes at most one access to shared
 * memory; whatever else is in its `atomic` is local, or a ghost, which only assertions read.
 * Here take_place makes two attempts, and rows_used is raised in one step.
 *
 * Bounds: WORKERS, of which the first THREADS share a process; CALLS (each); LIMIT; and DEATHS.
 * With ORPHAN set, a process has already died with LIMIT calls in flight.
 */

#define ROWS (WORKERS + 2)
#define CLEARING 128
#define OWNED(word) ((word) != 0 && (word) < CLEARING)
#define ORPHAN_TICKET 7
#define FINISHED 2

#define ME (1 << _pid)
#define TICKET_OF(pid) ((pid) == 0 -> 6 : ((pid) <= THREADS -> 1 : (pid)))
#define TICKET TICKET_OF(_pid)
#define IS_DEAD(ticket) (dead >> (ticket) & 1)

byte rows[ROWS], running_in[ROWS], rows_used;
byte own_row[ORPHAN_TICKET]; /* by ticket, plus one */
bool joining[ORPHAN_TICKET]; /* tc_os_lock */

byte dead; /* a bit for each ticket */
byte frozen; /* false, true or FINISHED */

/* Ghosts, with a bit for each worker that is alive. */
byte running; /* admitted and not yet recorded */
byte busy;    /* anywhere from the start of an admit to the end of its record */

#define COUNT(set) ((set >> 1 & 1) + (set >> 2 & 1) + (set >> 3 & 1) + (set >> 4 & 1))

#define ROW (own_row[TICKET] - 1)
#define LOCALS byte at, used, seen, total, attempt; bool placed, searched

/* Frees the row of an owner that has died. */
inline row_alive() {
    seen = rows[at];
    if
    :: atomic { !IS_DEAD(seen & ~CLEARING) -> seen = 0 }
    :: IS_DEAD(seen & ~CLEARING) ->
        atomic {
#ifdef BROKEN_frees_by_store
            rows[at] = 0;
#else
            rows[at] = (rows[at] == seen -> 0 : rows[at]);
#endif
            seen = 0
        }
    fi
}

inline process_join() {
    atomic { !joining[TICKET] -> joining[TICKET] = true };
    do
    :: atomic { own_row[TICKET] -> joining[TICKET] = false; at = 0; break }
    :: !own_row[TICKET] ->
        row_alive();
        if
        :: atomic { rows[at] != 0 -> at++ }
        :: atomic { rows[at] == 0 -> rows[at] = TICKET | CLEARING };
#ifndef BROKEN_keeps_old_count
            running_in[at] = 0;
#endif
            rows_used = (rows_used > at -> rows_used : at + 1);
            atomic { rows[at] = TICKET; own_row[TICKET] = at + 1 }
        fi
    od
}

inline sum(except) {
    atomic { total = 0; used = rows_used };
    do
    :: atomic { at < used -> seen = (at == except -> 0 : running_in[at]); at = at + !seen };
        if
        :: atomic { seen -> total = total + (OWNED(rows[at]) -> seen : 0); seen = 0; at++ }
        :: else
        fi
    :: atomic { at == used -> at = 0; used = 0; break }
    od
}

inline drop_dead() {
#ifndef BROKEN_never_drops_the_dead
    used = rows_used;
#endif
    do
    :: at < used && running_in[at] && OWNED(rows[at]) -> row_alive(); at++
    :: atomic { at < used && !(running_in[at] && OWNED(rows[at])) -> at++ }
    :: atomic { at == used -> at = 0; used = 0; break }
    od
}

inline take_place() {
    do
    :: atomic { attempt == 2 -> attempt = 0; break }
    :: atomic { attempt < 2 -> attempt++ };
        sum(ROW);
        if
        :: atomic { total + running_in[ROW] >= LIMIT -> total = 0; attempt = 0; break }
        :: atomic { total + running_in[ROW] < LIMIT -> running_in[ROW]++; total = 0 }
        fi;
#ifndef BROKEN_looks_only_once
        sum(ROWS);
#endif
        if
        :: atomic { total <= LIMIT -> placed = true; total = 0; attempt = 0; break }
        :: atomic { total > LIMIT -> total = 0 }
        fi;
#ifndef BROKEN_keeps_lost_place
        running_in[ROW]--
#endif
    od
}

/* A search for the dead may be put off, but not for the newcomer. */
inline flight_enter() {
    do
    :: take_place();
        if
        :: !placed && !searched && dead -> searched = true; drop_dead()
        :: atomic { placed || searched || !frozen || !dead -> searched = false; break }
        fi
    od
}

active proctype newcomer() {
    LOCALS;
    byte calls;
    atomic {
        if
        :: ORPHAN ->
            rows_used = 1; rows[0] = ORPHAN_TICKET; running_in[0] = LIMIT;
            dead = 1 << ORPHAN_TICKET
        :: else
        fi;
        do
        :: _nr_pr <= WORKERS -> run worker()
        :: else -> break
        od;
        run world();
        run watchdog()
    };
    /* The other processes may be paused or dead at any step. Every place that no living worker is
     * using must be there for a newcomer. */
    atomic {
        frozen = true;
        process_join();
        do
        :: calls + COUNT(busy) < LIMIT -> flight_enter(); assert(placed); placed = false; calls++
        :: else -> break
        od;
        frozen = FINISHED
    }
}

proctype worker() provided (!frozen && !IS_DEAD(TICKET)) {
    LOCALS;
    byte calls;
    process_join();
    do
    :: atomic { calls < CALLS -> calls++; busy = busy | ME };
        flight_enter();
        if
        :: atomic {
            placed -> placed = false; running = running | ME;
                assert(COUNT(running) <= LIMIT) /* never over the limit */
           };
            atomic { running_in[ROW]--; running = running & ~ME; busy = busy & ~ME }
        :: atomic { !placed -> busy = busy & ~ME }
        fi
    :: else -> break
    od;
    if /* process_leave */
    :: TICKET != 1 || THREADS == 1 -> rows[ROW] = 0
    :: else
    fi
}

proctype world() provided (!frozen) {
    byte deaths, victim;
    do
    :: atomic {
        deaths < DEATHS -> deaths++;
        if
        :: victim = 1
        :: victim = WORKERS
        fi;
        dead = dead | 1 << TICKET_OF(victim);
        victim = (victim == 1 -> (2 << THREADS) - 2 : 1 << victim);
        running = running & ~victim;
        busy = busy & ~victim;
        victim = 0
       }
    od
}

/* Runs only if the newcomer blocks, which would otherwise pass unseen. */
proctype watchdog() {
    atomic { timeout && frozen == true -> assert(false) }
}
