#include "calibration/line_order.h"

#include <math.h>

#include "recon/arena.h"
#include "recon/vectors.h"

/* By R = 16, 8, 4 and 2, this many adjacent central lines are in, for the coil maps. */
static const int CENTRE_LINES[] = {8, 16, 24, 32, 32};
static const double GOLDEN = 0.6180339887498949;

bool line_order(int total, int *order) {
    SCRATCH(scratch);
    bool *taken = NEW(&scratch, bool, total);
    double *cumulative = NEW(&scratch, double, total), sum = 0;
    if (scratch.failed)
        return false;
    int centre = total / 2, count = 0;
    for (int line = 0; line < total; line++)
        cumulative[line] = sum += 1 / (fabs(line - centre + 0.25) + total / 8.0);
    double draw = 0;
    for (int stage = 0; stage < COUNT(CENTRE_LINES); stage++) {
        int solid = MIN(total, MAX(CENTRE_LINES[0], CENTRE_LINES[stage] * MIN(total, 256) / 256));
        for (int rank = 0; rank < solid || count < total >> (COUNT(CENTRE_LINES) - 1 - stage); rank++) {
            int line = rank % 2 ? centre - (rank + 1) / 2 : centre + rank / 2;
            if (rank >= solid) {
                double share = fmod(++draw * GOLDEN, 1) * sum;
                for (line = 0; line < total - 1 && cumulative[line] < share;)
                    line++;
            }
            if (!taken[line])
                order[count++] = line;
            taken[line] = true;
        }
    }
    return true;
}
