/* One slice, or one volume, ready to reconstruct. ct/ and mri/ make these; training/problem.py is the twin.
 *
 * The operator works in the networks' units, where tissue lies between 0.5 and 1, on a grid of its own.
 * "Pixels" are what the user gets: the header's matrix, in HU or in the receiver's units. */
#pragma once

#include <stdatomic.h>

#include "recon/device.h"
#include "recon/likelihood.h"

/* The floor on the noise level, as a share of the data's root mean square. */
#define OPERATOR_ERROR 0.002

/* One CT view, or one readout of k-space. */
typedef struct {
    const float *samples;    /* CT: [detector rows][columns]; MRI: [coils][samples][2] */
    const float *trajectory; /* non-Cartesian MRI: [samples][2] */
    int channels, count;     /* rows or coils; columns or samples */
    float peak;              /* the largest magnitude among the floats */
    int step, partition;     /* kspace_encode_step_1 and 2 */
    float angle;             /* of a view, a spoke or a spiral's end, in radians */

    bool imaging;
    bool calibration; /* for coil maps; in CT, a flat field */
    bool aside;       /* a phase-correction line; in CT, a dark field */

    bool reversed;     /* MRI, as are the next two */
    int centre, space; /* center_sample among the kept ones, once it runs forwards; encoding_space_ref */

    float z, shift[3]; /* CT: the source along the axis; its flying focal spot, sideways, along the axis and outwards */
} Readout;

typedef struct {
    const Readout *items;
    int count;
} Readouts;

enum { PROBLEM_WARNINGS = 4 };

typedef enum { GUESS_LEAST_SQUARES, GUESS_BACKPROJECTION, GUESS_TV } Guess;

typedef struct Problem Problem;

struct Problem {
    Arena arena; /* owns the problem and all that it points to */

    float *direct;          /* pixels */
    double direct_residual; /* |Ax - y| / |y|; set where only the direct image was asked for */
    float *phase;           /* pixels, in radians; where it was asked for */

    /* Static texts. `unfamiliar` is why the shipped networks should not be trusted with it, or NULL. */
    const char *warnings[PROBLEM_WARNINGS], *unfamiliar;
    bool by_grappa;

    /* Where only the direct image was asked for, the rest may be unset. */
    Operator *op;
    Measurements measured;
    Likelihood likelihood;   /* a truer account of the data, where there is one */
    bool is_blind;           /* the operator is not known, so there is no hard step and no residual */
    Guess guess;             /* the best first one for a sampler */
    float guess_error;       /* a level of noise that hides what is wrong with it */
    bool is_ill_conditioned; /* the residual then says little of an image's error */
    const bool *is_filler;   /* optional: data that stand in for rays beyond the detector */
    float density;           /* views or lines for each pixel across the image */
    float *backprojection;   /* an image: FBP, or the zero-filled one */
    float tv_weight;
    void (*to_pixels)(const Problem *self, const float *image, float *pixels);
    double pixel_scale; /* pixel units for one of the operator's, on average */
    double noise_floor; /* in pixel units: what noise would lift a full scan's direct image to, where it is dark */

    /* An image of another problem of the same slice, in this one's units and phase. */
    void (*adopt)(const Problem *self, const Problem *other, const float *image, float *out);

    const Problem *home;          /* of one that was moved to a device */
    const atomic_bool *cancelled; /* optional: once it is set, TV ends early and the sampler fails */
};

static inline bool is_cancelled(const atomic_bool *flag) { return flag && *flag; }

void problem_warn(Problem *problem, const char *text);
void problem_free(Problem *problem);

/* A copy whose operator, data and images are on the thread's device. It lives in the arena. */
Problem *problem_to_device(const Problem *problem, Arena *arena, Error *error);

/* |Ax - y| / |y|, or NaN when memory runs out. */
double problem_residual(const Problem *problem, const float *image);

/* The same from Ax, which it overwrites. */
double problem_misfit(const Problem *problem, float *predicted);

/* The residual that noise alone would leave. */
double problem_noise_level(const Problem *problem);

/* Gaussian measurements that stand for the likelihood about `image`, whose error has this variance; in the arena. A
 * linear problem's own will do, unless `exactly`. This and the rest are false when memory runs out. */
bool problem_linearise(const Problem *problem, const float *image, float variance, bool exactly, Arena *arena,
                       Measurements *measured);

/* The hard step: the operator's regularised solve, with a spread for each pixel or one for all. */
bool problem_solve_each(const Problem *problem, const float *spread, int iterations, float *image);
bool problem_solve(const Problem *problem, float spread, int iterations, float *image);
bool operator_solve(Operator *op, const Measurements *measured, float spread, int iterations, float *image);

bool problem_first_guess(const Problem *problem, float *image);
