/* Holding a slot while another process would reuse it: directory.c, holds.c and lock.c.
 *
 * Inlines are named after the functions that they follow, and a step makes at most one access to
 * shared memory. There are two slots, all names are a group's keys, and all have one hash. A
 * process that is stopped is one that is never scheduled again.
 *
 * Bounds: WORKERS, who each open ROUNDS of three names in turn, and DEATHS.
 */

#define SLOTS 2
#define NONE SLOTS
#define ME (1 << _pid)
#define TICKET (_pid + 1)

byte entry[SLOTS]; /* the serial number of its last use, or 0 while it has no name */
byte named[SLOTS], held[SLOTS], lock;
bool forced[SLOTS];
byte dead;

byte using[WORKERS] = NONE, wanted[WORKERS]; /* ghosts: a living worker's slot, and its name */

/* Only whether an entry has changed since it was read matters, so a use is the least number that
 * neither the entry nor any reader has. */
byte read[WORKERS];
#define IS_READ(use) (read[0] == use || read[1] == use || read[WORKERS - 1] == use)
#define IS_NEW(use) (entry[slot] != use && !IS_READ(use))
#define NEXT_USE (IS_NEW(1) -> 1 : (IS_NEW(2) -> 2 : (IS_NEW(3) -> 3 : 4)))

inline hold_drop() {
    atomic { held[slot] = held[slot] & ~ME; slot = NONE }
}

/* Leaves `slot` NONE if the name is not there. */
inline hold_name() {
    do
    :: atomic { at == SLOTS || slot != NONE -> at = 0; break }
    :: atomic { at < SLOTS && slot == NONE && !entry[at] -> at++ }
    :: atomic { at < SLOTS && slot == NONE && entry[at] -> slot = at; at++ };
#ifdef BROKEN_compares_name_first
        found = named[slot] == name;
#endif
        held[slot] = held[slot] | ME;
        if /* touch */
        :: atomic { !entry[slot] -> found = false }
        :: atomic {
            entry[slot];
#ifndef BROKEN_holder_only_looks
            entry[slot] = NEXT_USE
#endif
           };
#ifndef BROKEN_compares_name_first
            found = named[slot] == name
#endif
        fi;
        if
        :: atomic { found -> found = false }
        :: else -> hold_drop()
        fi
    od
}

inline store_lock() {
#ifndef BROKEN_takes_no_lock
    atomic { !lock || dead >> (lock - 1) & 1 -> lock = TICKET }
#else
    skip
#endif
}

/* Either slot may be the best. Here it gives up if that one cannot be had. */
inline make_room() {
    select(at : 0 .. SLOTS - 1);
#ifdef BROKEN_reads_entry_last
    found = (held[at] & ~dead) != 0;
    read[_pid] = entry[at];
#else
    read[_pid] = entry[at];
#ifdef BROKEN_judges_before_holders
    found = forced[at];
#endif
    found = found || (held[at] & ~dead);
#endif
#ifndef BROKEN_judges_before_holders
    found = found || forced[at];
#endif
    atomic {
        if
        :: entry[at] == read[_pid] && (!found || !entry[at]) -> entry[at] = 0; slot = at
        :: else
        fi;
        found = false; read[_pid] = 0; at = 0
    }
}

inline make_name() {
    make_room();
    if
    :: slot == NONE
    :: slot != NONE ->
        atomic {
            assert(!forced[slot]); /* an operator's state is never lost */
            for (at : 0 .. WORKERS - 1) { assert(using[at] != slot) }; /* nor a handle's */
            at = 0;
            named[slot] = name
        };
        held[slot] = held[slot] | ME;
        entry[slot] = NEXT_USE
    fi
}

active [WORKERS] proctype worker() provided (!(dead & ME)) {
    byte round, name, at, slot = NONE;
    bool found;
    do
    :: atomic { round == ROUNDS -> break }
    :: atomic { round < ROUNDS -> round++; select(name : 1 .. (_pid || round > 1 -> 3 : 1)) };
        hold_name(); /* claim */
        if
        :: slot != NONE
        :: slot == NONE ->
            store_lock();
#ifndef BROKEN_searches_only_once
            hold_name();
#endif
            if
            :: slot == NONE -> make_name()
            :: else
            fi;
            lock = 0
        fi;
        if
        :: atomic { slot == NONE -> name = 0 }
        :: atomic {
            slot != NONE;
            assert(named[slot] == name && entry[slot]);
            for (at : 0 .. WORKERS - 1) { assert(wanted[at] != name || using[at] == slot) };
            at = 0; using[_pid] = slot; wanted[_pid] = name
           };
            if
            :: _pid == 0 && round == 1 -> forced[slot] = true
            :: true
            fi;
            atomic { using[_pid] = NONE; wanted[_pid] = 0; name = 0; hold_drop() }
        fi
    od
}

active proctype world() {
    byte victim;
    atomic {
        DEATHS;
        select(victim : 0 .. 1);
        dead = 1 << victim; using[victim] = NONE; wanted[victim] = 0; read[victim] = 0
    }
}
