#include "calibration/schedule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "calibration/line_order.h"
#include "recon/numbers.h"
#include "recon/vectors.h"

static const char FINE[] = "16,10.66,8,6.4,5.33,4,3.2,2.56,2", DOUBLING[] = "16,8,4,2";
static const double SAME_ANGLE = 2e-4;
enum {
    FEWEST = 8,
    BASE_ACCELERATION = 16
}; /* lines or views that a first round needs; and where even spacing starts */

int schedule_parse(const char *text, double accelerations[MAX_ROUNDS], Error *error) {
    const char *rest = strcmp(text, "fine") == 0 ? FINE : strcmp(text, "doubling") == 0 ? DOUBLING : text;
    int count = 0;
    double value;
    while (count < MAX_ROUNDS && number_next(&rest, &value) && value >= 1 &&
           (!count || value < accelerations[count - 1])) {
        if (value > 1)
            accelerations[count++] = value;
        if (!*rest && count)
            return count;
        if (*rest++ != ',')
            break;
    }
    error_set(error, "a schedule is fine, doubling, or up to %d falling accelerations such as 8,4,2; not '%s'",
              MAX_ROUNDS, text);
    return 0;
}

/* `nominal` is the count that acceleration 1 would have. Rounds that would be too small, or repeat, are left out. */
static bool set_rounds(Schedule *schedule, int nominal, const double *accelerations, int rounds, Error *error) {
    for (int i = 0; i < rounds; i++) {
        int end = (int)(nominal / accelerations[i] + 1e-9);
        if (end >= (schedule->rounds ? schedule->ends[schedule->rounds - 1] + 1 : FEWEST) && end < schedule->count)
            schedule->ends[schedule->rounds++] = end;
    }
    schedule->ends[schedule->rounds] = schedule->count;
    return schedule->rounds ||
           FAIL(error, "no round of the schedule has at least %d of the %d lines or views", FEWEST, schedule->count);
}

static bool start(Schedule *schedule, int count, Arena *arena) {
    *schedule = (Schedule){.count = count, .steps = NEW(arena, int, count), .positions = NEW(arena, double, count)};
    return !arena->failed;
}

bool schedule_lines(Schedule *schedule, LineRange lines, const double *accelerations, int rounds, Arena *arena,
                    Error *error) {
    if (!start(schedule, lines.count, arena) || !line_order(lines.count, schedule->steps))
        return OUT_OF_MEMORY(error);
    schedule->count = 0;
    for (int i = 0; i < lines.count; i++) {
        int row = schedule->steps[i];
        if (row >= lines.low && row <= lines.high) {
            schedule->positions[schedule->count] = row;
            schedule->steps[schedule->count++] = row + lines.first_step;
        }
    }
    return set_rounds(schedule, schedule->count, accelerations, rounds, error);
}

typedef struct {
    double angle;
    int view;
    bool taken;
} Candidate;

static int by_angle(const void *first, const void *second) {
    const Candidate *a = first, *b = second;
    return a->angle != b->angle ? (a->angle > b->angle) - (a->angle < b->angle) : a->view - b->view;
}

static Candidate *sort_by_angle(int count, const double *angles, double period, Arena *arena) {
    Candidate *sorted = NEW(arena, Candidate, count);
    for (int view = 0; sorted && view < count; view++)
        sorted[view] = (Candidate){
            period ? angles[view] - period * floor((angles[view] + SAME_ANGLE) / period) : angles[view], view, false};
    if (sorted)
        qsort(sorted, count, sizeof *sorted, by_angle);
    return sorted;
}

static void take(Schedule *schedule, int *taken, Candidate *candidate, const int *steps, const double *angles) {
    if (!candidate->taken) {
        schedule->steps[*taken] = steps[candidate->view];
        schedule->positions[(*taken)++] = angles[candidate->view];
    }
    candidate->taken = true;
}

/* 0, 1/2, 1/4, 3/4, 1/8, ...: every start of it is spread evenly. */
static double van_der_corput(unsigned index) {
    double value = 0;
    for (int digit = 1; index; index >>= 1, digit++)
        value += ldexp(index & 1, -digit);
    return value;
}

/* An evenly spaced base, then the middles of its gaps, then the middles of those. */
bool schedule_views(Schedule *schedule, int count, const int *steps, const double *angles, double period,
                    const double *accelerations, int rounds, Arena *arena, Error *error) {
    SCRATCH(scratch);
    Candidate *sorted = sort_by_angle(count, angles, period, &scratch);
    if (!sorted || !start(schedule, count, arena))
        return OUT_OF_MEMORY(error);
    int base = (int)lround((double)count / BASE_ACCELERATION) | 1,
        taken = 0; /* odd, so that no fan view faces another */
    for (int end = 0; end < 2 && !period; end++)
        take(schedule, &taken, &sorted[end ? count - 1 : 0], steps, angles);
    for (int64_t points = base; taken < count; points *= 2) {
        int64_t fresh = points == base ? base : points / 2; /* after the base, only the odd points are new */
        for (unsigned draw = 0; draw < 4 * fresh; draw++) {
            int64_t point = (int64_t)(van_der_corput(draw) * (double)fresh);
            take(schedule, &taken,
                 &sorted[((points == base ? point : 2 * point + 1) * count + points / 2) / points % count], steps,
                 angles);
        }
    }
    return set_rounds(schedule, base * BASE_ACCELERATION, accelerations, rounds, error);
}

static Candidate *nearest_free(Candidate *sorted, int count, double angle, double period) {
    int above = 0;
    for (int end = count; above < end;) {
        int middle = (above + end) / 2;
        *(sorted[middle].angle < angle ? &above : &end) = middle + (sorted[middle].angle < angle);
    }
    int below = above + 2 * count - 1;
    while (sorted[above % count].taken)
        above++;
    while (sorted[below % count].taken)
        below--;
    Candidate *a = &sorted[above % count], *b = &sorted[below % count];
    return fabs(remainder(a->angle - angle, period)) <= fabs(remainder(b->angle - angle, period)) ? a : b;
}

bool schedule_spokes(Schedule *schedule, int count, const int *steps, const double *angles, double period,
                     const double *accelerations, int rounds, Arena *arena, Error *error) {
    SCRATCH(scratch);
    Candidate *sorted = sort_by_angle(count, angles, period, &scratch);
    if (!sorted || !start(schedule, count, arena))
        return OUT_OF_MEMORY(error);
    /* A scan that already turns by the golden angle, either way, keeps its order. */
    double golden = period * (sqrt(5) - 1) / 2;
    golden = count > 1 && remainder(angles[1] - angles[0], period) > 0 ? -golden : golden;
    for (int taken = 0; taken < count;) {
        double target = angles[0] + taken * golden;
        take(schedule, &taken, nearest_free(sorted, count, target - period * floor(target / period), period), steps,
             angles);
    }
    return set_rounds(schedule, count, accelerations, rounds, error);
}

int schedule_rank(const Schedule *schedule, bool is_angle, double position, int step) {
    int found = -1;
    for (int rank = 0; rank < schedule->count; rank++) {
        double distance = position - schedule->positions[rank];
        if (is_angle && fabs(distance) > M_PI)
            distance = remainder(distance, 2 * M_PI);
        if (fabs(distance) < SAME_ANGLE && (found < 0 || schedule->steps[rank] == step))
            found = rank;
    }
    return found;
}
