/* Tells from the readouts of a multi-round scan when a round is whole. */
#pragma once

#include "plugin/rounds.h"

typedef struct {
    Arena arena;
    const Schedule *schedule;
    bool flagged;                   /* the scanner marks each round's last readout; otherwise they are counted */
    int whole;                      /* rounds, the completing one included */
    double arrived[MAX_ROUNDS + 1]; /* when each became whole */
    size_t filled[MAX_ROUNDS + 1];  /* lines or views, over all slices, that have all their averages and partitions */
    int **repeats;                  /* [Slice.id][rank] */
} Tally;

#define ROUND_END_FLAG FLAG(USER8)

/* After scan_add. `added` is NULL where the row gave no readout. False when memory runs out. */
bool tally_add(Tally *tally, const Scan *scan, const Readout *added, uint64_t flags);
