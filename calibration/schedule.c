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

bool schedule_lines(Schedule *schedule, int count, int first_step, const double *accelerations, int rounds,
                    Arena *arena, Error *error) {
    if (!start(schedule, count, arena) || !line_order(count, schedule->steps))
        return OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++) {
        schedule->positions[i] = schedule->steps[i];
        schedule->steps[i] += first_step;
    }
    return set_rounds(schedule, count, accelerations, rounds, error);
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
    Candidate *sorted = NEW(&scratch, Candidate, count);
    if (!sorted || !start(schedule, count, arena))
        return OUT_OF_MEMORY(error);
    for (int view = 0; view < count; view++)
        sorted[view] = (Candidate){angles[view] - period * floor((angles[view] + SAME_ANGLE) / period), view, false};
    qsort(sorted, count, sizeof *sorted, by_angle);
    int base = (int)lround((double)count / BASE_ACCELERATION) | 1,
        taken = 0; /* odd, so that no fan view faces another */
    for (int64_t points = base; taken < count; points *= 2) {
        int64_t fresh = points == base ? base : points / 2; /* after the base, only the odd points are new */
        for (unsigned draw = 0; draw < 4 * fresh; draw++) {
            int64_t point = (int64_t)(van_der_corput(draw) * (double)fresh);
            Candidate *candidate =
                &sorted[((points == base ? point : 2 * point + 1) * count + points / 2) / points % count];
            if (!candidate->taken) {
                schedule->steps[taken] = steps[candidate->view];
                schedule->positions[taken++] = angles[candidate->view];
            }
            candidate->taken = true;
        }
    }
    return set_rounds(schedule, base * BASE_ACCELERATION, accelerations, rounds, error);
}

int schedule_rank(const Schedule *schedule, Modality modality, double position, int step) {
    int found = -1;
    for (int rank = 0; rank < schedule->count; rank++) {
        double distance = position - schedule->positions[rank];
        if (modality == MODALITY_CT && fabs(distance) > M_PI)
            distance = remainder(distance, 2 * M_PI);
        if (fabs(distance) < SAME_ANGLE && (found < 0 || schedule->steps[rank] == step))
            found = rank;
    }
    return found;
}
