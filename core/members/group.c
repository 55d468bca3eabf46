/* Which member a full group drops.
 *
 * Members wait in three queues, each from the longest idle to the latest used. A use moves a member
 * to the end of RECENT, and the one to drop normally comes from the front of it. A member that is
 * not closed when its turn comes is spared: it moves to TRIPPED, or to MANUAL if an operator set
 * its state, and so is passed only once for each use.
 *
 * Nobody tells the group when a spared member stops deserving its place, since time alone or
 * another process can bring that about. So each drop reviews a few of them, in rotation.
 */
#include "breaker/handle.h"
#include "circuit/window.h"
#include "values/text.h"

#include <stdlib.h>
#include <string.h>

/* A queue is a ring, whose head is the entry with the queue's number. The members follow. */
typedef enum { RECENT, TRIPPED, MANUAL, QUEUES } queue;

enum { REVIEWS = 8, FIRST_ROOM = 8, NOBODY = RECENT };

#define NOT_LAPSED INT64_MAX

typedef struct {
    tc_breaker *breaker;
    int64_t lapsed_at; /* when its cool-down ended, as far as the group has seen */
    uint32_t older, newer;
    queue queue;
} entry;

struct tc_group {
    entry *entries;
    uint32_t used, room, limit; /* each counts the heads too */
    uint32_t length[QUEUES];
    uint32_t reviewed[QUEUES]; /* the entry that a review goes on from */
};

typedef enum {
    DROPPABLE, /* closed, or unused for a whole cool-down since it could have been probed */
    LAPSED,    /* its cool-down is over, and it waits for a probe */
    REJECTING,
    SET_BY_HAND
} standing;

tc_group *tc_group_new(const tc_settings *settings, tc_error *error)
{
    tc_group *group = tc_allocate(sizeof *group, error);
    entry *entries = group ? tc_allocate(FIRST_ROOM * sizeof *entries, error) : NULL;
    if (!entries) {
        free(group);
        return NULL;
    }
    group->entries = entries;
    group->used = QUEUES;
    group->room = FIRST_ROOM;
    group->limit = QUEUES + (uint32_t)settings->value[TC_MAX_SIZE];
    for (uint32_t head = 0; head < QUEUES; head++) {
        entries[head] = (entry){.older = head, .newer = head, .queue = (queue)head};
        group->reviewed[head] = head;
    }
    return group;
}

void tc_group_free(tc_group *group)
{
    if (!group)
        return;
    for (uint32_t i = QUEUES; i < group->used; i++)
        tc_breaker_release(group->entries[i].breaker);
    free(group->entries);
    free(group);
}

static void leave_queue(tc_group *group, uint32_t member)
{
    entry *entries = group->entries, *self = &entries[member];
    if (group->reviewed[self->queue] == member)
        group->reviewed[self->queue] = self->older;
    entries[self->older].newer = self->newer;
    entries[self->newer].older = self->older;
    group->length[self->queue]--;
}

static void join_queue(tc_group *group, uint32_t member, queue to, bool at_front)
{
    entry *entries = group->entries, *self = &entries[member];
    self->queue = to;
    self->older = at_front ? (uint32_t)to : entries[to].older;
    self->newer = entries[self->older].newer;
    entries[self->older].newer = entries[self->newer].older = member;
    group->length[to]++;
}

static void move(tc_group *group, uint32_t member, queue to, bool at_front)
{
    leave_queue(group, member);
    join_queue(group, member, to, at_front);
}

bool tc_group_use(tc_group *group, size_t place)
{
    uint32_t member = (uint32_t)place + QUEUES;
    group->entries[member].lapsed_at = NOT_LAPSED;
    if (group->entries[RECENT].older != member)
        move(group, member, RECENT, false);
    return !tc_breaker_removed(group->entries[member].breaker);
}

static standing standing_of(entry *member, double now)
{
    uint64_t control = atomic_load(&tc_circuit_of(member->breaker)->shared->control);
    tc_state state = tc_reason_state(tc_control_due(control, now));
    if (state != TC_HALF_OPEN) {
        member->lapsed_at = NOT_LAPSED;
        return state == TC_CLOSED ? DROPPABLE : state == TC_OPEN ? REJECTING : SET_BY_HAND;
    }
    int64_t time = tc_time(now);
    /* Once someone has read the state, the word no longer holds the deadline. */
    if (tc_control_state(control) != TC_HALF_OPEN)
        member->lapsed_at = time + tc_control_remaining(control, time);
    else if (member->lapsed_at == NOT_LAPSED)
        member->lapsed_at = time;
    int64_t cooldown = tc_duration(tc_circuit_of(member->breaker)->settings.value[TC_COOLDOWN]);
    return time - member->lapsed_at >= cooldown ? DROPPABLE : LAPSED;
}

/* Moves a member to the queue that suits its standing, and returns that. */
static standing sort(tc_group *group, uint32_t member, double now)
{
    standing found = standing_of(&group->entries[member], now);
    queue to = found == DROPPABLE ? RECENT : found == SET_BY_HAND ? MANUAL : TRIPPED;
    if (to != group->entries[member].queue)
        move(group, member, to, to == RECENT);
    return found;
}

/* Sorts the next few members of a queue again. Returns the first that has lapsed, or NOBODY. */
static uint32_t review(tc_group *group, queue spared, double now)
{
    uint32_t lapsed = NOBODY, *at = &group->reviewed[spared];
    for (uint32_t left = group->length[spared] < REVIEWS ? group->length[spared] : REVIEWS; left;) {
        uint32_t member = *at = group->entries[*at].newer;
        if (member < QUEUES)
            continue;
        if (sort(group, member, now) == LAPSED && lapsed == NOBODY)
            lapsed = member;
        left--;
    }
    return lapsed;
}

/* Whether it is closed, but perhaps on its way to opening. */
static bool is_failing(tc_breaker *breaker, double now)
{
    const tc_circuit *circuit = tc_circuit_of(breaker);
    uint64_t control = atomic_load(&circuit->shared->control);
    if (!tc_control_closed(control))
        return false;
    tc_counts window = tc_window_read(circuit, control, now);
    return window.failed || window.slow;
}

static uint32_t choose_dropped(tc_group *group, double now)
{
    const entry *entries = group->entries;
    while (group->length[RECENT] && sort(group, entries[RECENT].newer, now) != DROPPABLE) {
    }
    review(group, MANUAL, now);
    uint32_t lapsed = review(group, TRIPPED, now), oldest = entries[RECENT].newer;
    if (!group->length[TRIPPED])
        return oldest != NOBODY ? oldest : entries[MANUAL].newer;
    if (oldest != NOBODY && !is_failing(entries[oldest].breaker, now))
        return oldest;
    /* Failing keys that kept dropping each other would never open, so room is made for them. */
    if (lapsed != NOBODY)
        return lapsed;
    bool crowded = group->length[RECENT] < group->length[TRIPPED] + group->length[MANUAL];
    return crowded ? entries[TRIPPED].newer : oldest;
}

static bool grow(tc_group *group, tc_error *error)
{
    uint32_t room = group->room < group->limit / 2 ? 2 * group->room : group->limit;
    entry *entries = tc_allocate(room * sizeof *entries, error);
    if (!entries)
        return false;
    memcpy(entries, group->entries, group->used * sizeof *entries);
    free(group->entries);
    group->entries = entries;
    group->room = room;
    return true;
}

bool tc_group_choose(tc_group *group, size_t *place, double now, tc_error *error)
{
    bool full = group->used == group->limit;
    *place = (full ? choose_dropped(group, now) : group->used) - QUEUES;
    return full || group->used < group->room || grow(group, error);
}

void tc_group_put(tc_group *group, size_t place, tc_breaker *breaker)
{
    uint32_t member = (uint32_t)place + QUEUES;
    if (member == group->used) {
        group->used++;
        join_queue(group, member, RECENT, false);
    }
    tc_breaker *dropped = group->entries[member].breaker;
    group->entries[member].breaker = tc_breaker_retain(breaker);
    tc_breaker_release(dropped);
    tc_group_use(group, place);
}

size_t tc_group_size(const tc_group *group)
{
    return group->used - QUEUES;
}
