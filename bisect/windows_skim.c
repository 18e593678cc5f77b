/* Passes over the ops of runs without steps for as long as they are the same, but for spare ones that only
 * one run has. Paired in full, each of those would have a counterpart that agrees, and none of these would.
 */
#include "bisect/scan.h"

enum {
    /* The next window's core begins this many marks before the last, and the window one earlier. */
    MARKS_BACK = 1,
    MARKS = MARKS_BACK + 2,
    MOST_BATCH_MARKS = 16
};

/* The keys of one run, from some position on. */
struct reel {
    const struct survey *survey;
    size_t process;
    struct range_of_run held;
    uint64_t end; /* of what may be passed over */
    uint64_t batch;
    struct op_key *keys;
};

struct mark_of_skim {
    uint64_t at[SIDES];
    struct op_counts counts;
    uint64_t last_extra[SIDES]; /* 1 + the position of the last op of its own that computes */
    size_t names;
};

struct skim {
    const struct scan *scan;
    uint64_t spacing; /* of marks, in ops; also the most that are passed over in a row */
    struct reel reels[SIDES];
    struct mark_of_skim now;
    struct course course; /* of the lone ops */
    struct map sides;     /* as the scan's `lone` */
    LIST(struct lone_name {
        uint64_t name;
        enum side side;
    })
    names;
};

/* Sections with a first NaN or an uncovered op need windows. */
static uint64_t end_of_plain(const struct scan *scan, enum side side, uint64_t from)
{
    const struct survey *survey = &scan->source->surveys[side];
    uint64_t end = survey->processes[scan->slide.processes[side]].positions.end;
    for (size_t i = section_at(scan->sectioning, from); i < scan->sectioning->count; i++)
        if (survey->sections[i].notable || survey->sections[i].uncovered)
            return least(section_start(scan->sectioning, i), end);
    return end;
}

static bool wind(struct skim *skim, enum side side)
{
    struct reel *reel = &skim->reels[side];
    uint64_t first = skim->now.at[side], kept = reel->held.end - first;
    if (reel->keys)
        memmove(reel->keys, reel->keys + (first - reel->held.first), kept * sizeof *reel->keys);
    reel->batch = reel->batch < MOST_BATCH_MARKS * skim->spacing ? 2 * reel->batch : reel->batch;
    uint64_t more = least(reel->batch, reel->end - reel->held.end);
    reel->keys = reallocate(reel->keys, kept + more, sizeof *reel->keys);
    const struct range_of_run fresh = {reel->held.end, reel->held.end + more};
    bool read = skim->scan->source->keys(reel->survey, reel->process, fresh, reel->keys + kept);
    reel->held = (struct range_of_run){first, read ? fresh.end : fresh.first};
    reel->end = read ? reel->end : fresh.first;
    return read;
}

/* NULL past the end. Valid until the next call for that side. `ahead` is at most the spacing. */
static inline const struct op_key *key_at(struct skim *skim, enum side side, uint64_t ahead)
{
    struct reel *reel = &skim->reels[side];
    uint64_t position = skim->now.at[side] + ahead;
    if (position >= reel->end || (position >= reel->held.end && !wind(skim, side)))
        return NULL;
    return &reel->keys[position - reel->held.first];
}

static unsigned sides_with(const struct map *lone, uint64_t name)
{
    return (unsigned)(uintptr_t)map_get(lone, name);
}

/* Not if the other run has a lone op of that name, which may be its counterpart. */
static bool pass_lone(struct skim *skim, enum side side)
{
    const struct op_key *key = key_at(skim, side, 0);
    if (key->counts && !kind_is_passive(key->kind)) {
        unsigned sides = sides_with(&skim->sides, key->name) | sides_with(&skim->scan->lone, key->name);
        if (sides & 1U << !side)
            return false;
        if (!sides) {
            window_note_lone(&skim->sides, key->name, side);
            LIST_ADD(skim->names, (struct lone_name){key->name, side});
        }
        skim->now.counts.unmatched[side]++;
        course_note(&skim->course, skim->now.at[SIDE_A], skim->now.at[SIDE_A] + 1, COURSE_LONE);
    }
    if (key->counts && key->kind == OP_COMPUTE)
        skim->now.last_extra[side] = skim->now.at[side] + 1;
    skim->now.at[side]++;
    return true;
}

/* In a loop that computes the same again, the next round's op is no counterpart. */
static bool recurs(struct skim *skim, enum side side, uint64_t within)
{
    uint64_t fingerprint = key_at(skim, side, 0)->fingerprint;
    for (uint64_t distance = 1; distance <= within; distance++) {
        const struct op_key *again = key_at(skim, side, distance);
        if (!again || again->fingerprint == fingerprint)
            return true;
    }
    return false;
}

/* Passes over the fewest ops of one run that come before one equal to the other's next. */
static bool catch_up(struct skim *skim)
{
    const struct op_key next[SIDES] = {*key_at(skim, SIDE_A, 0), *key_at(skim, SIDE_B, 0)};
    bool open[SIDES] = {next[SIDE_A].spare, next[SIDE_B].spare};
    for (uint64_t distance = 1; distance <= skim->spacing && (open[SIDE_A] || open[SIDE_B]); distance++) {
        for (enum side side = 0; side < SIDES; side++) {
            const struct op_key *ahead = open[side] ? key_at(skim, side, distance) : NULL;
            open[side] = ahead && (ahead->spare || !ahead->counts);
            if (!ahead || !ahead->counts || ahead->fingerprint != next[!side].fingerprint)
                continue;
            if (next[SIDE_A].site == next[SIDE_B].site && recurs(skim, !side, distance))
                return false;
            while (distance-- > 0)
                if (!pass_lone(skim, side))
                    return false;
            return true;
        }
    }
    return false;
}

/* Comes to the next pair of equal ops, without passing it. */
static const struct op_key *find_pair(struct skim *skim)
{
    for (;;) {
        const struct op_key *a = key_at(skim, SIDE_A, 0), *b = key_at(skim, SIDE_B, 0);
        if (!a || !b)
            return NULL;
        if (!a->counts || !b->counts)
            skim->now.at[a->counts ? SIDE_B : SIDE_A]++;
        else if (a->fingerprint == b->fingerprint)
            return a;
        else if (!catch_up(skim))
            return NULL;
    }
}

static void jump(struct scan *scan, const struct skim *skim, const struct mark_of_skim *start,
                 const struct mark_of_skim *core)
{
    for (size_t i = 0; scan->course.width && i < COURSE_COLUMNS; i++)
        if (skim->course.states[i] && i * scan->course.width < core->at[SIDE_A])
            course_note(&scan->course, i * scan->course.width, i * scan->course.width + 1, COURSE_LONE);
    course_note(&scan->course, scan->slide.cores[SIDE_A], core->at[SIDE_A], COURSE_AGREES);
    memcpy(scan->slide.starts, start->at, sizeof start->at);
    memcpy(scan->slide.cores, core->at, sizeof core->at);
    op_counts_add(&scan->counts, &core->counts);
    for (size_t i = 0; i < core->names; i++)
        window_note_lone(&scan->lone, skim->names.items[i].name, skim->names.items[i].side);
    for (enum side side = 0; side < SIDES; side++)
        if (core->last_extra[side])
            scan_gather_extra(scan, side, scan->slide.processes[side], core->last_extra[side] - 1);
}

void slide_skim(struct scan *scan, uint64_t spacing)
{
    struct skim skim = {scan, spacing, .course = {scan->course.extent, scan->course.width}};
    for (enum side side = 0; side < SIDES; side++) {
        uint64_t from = skim.now.at[side] = scan->slide.cores[side];
        skim.reels[side] = (struct reel){&scan->source->surveys[side],
                                         scan->slide.processes[side],
                                         {from, from},
                                         end_of_plain(scan, side, from),
                                         spacing};
    }
    struct mark_of_skim marks[MARKS];
    size_t count = 0;
    uint64_t until_mark = 0;
    for (const struct op_key *key; (key = find_pair(&skim)); until_mark--) {
        if (until_mark == 0) {
            skim.now.names = skim.names.count;
            marks[count++ % MARKS] = skim.now;
            until_mark = spacing;
        }
        skim.now.counts.matched++;
        skim.now.counts.agreeing += key->hashed;
        skim.now.at[SIDE_A]++;
        skim.now.at[SIDE_B]++;
    }
    if (count >= MARKS)
        jump(scan, &skim, &marks[count % MARKS], &marks[(count + 1) % MARKS]);
    for (int side = 0; side < SIDES; side++)
        free(skim.reels[side].keys);
    free(skim.names.items);
    map_free(&skim.sides);
}
