/* A linear measurement operator A. Solvers and samplers see a scan only through this.
 *
 * An image is [planes][rows][columns][channels] floats; two channels are the parts of a complex number. Data are a flat
 * array in the operator's own order. An operator owns working memory, so one thread at a time may call it. */
#pragma once

#include "recon/arena.h"

typedef struct Operator Operator;

typedef struct {
    const float *data;     /* y */
    const float *variance; /* of each entry of y; NULL where all have noise^2 */
    float noise;           /* root mean square over the (complex) measurements; never zero */
} Measurements;

typedef struct {
    void (*forward)(Operator *self, const float *image, float *data);
    void (*adjoint)(Operator *self, const float *data, float *image);
    void (*normal)(Operator *self, const float *image, float *out);

    /* Moves `image`, the prior p on entry, towards the minimum of |Ax - y|^2 / variance + |(x - p) / spread|^2.
     * `spread` has one value a pixel. False when memory runs out. */
    bool (*solve)(Operator *self, const Measurements *measured, const float *spread, int iterations, float *image);

    /* Optional: an approximate inverse of A diag(prior_variance) A^T + diag(noise_variance), applied in place. */
    void (*set_preconditioner)(Operator *self, const float *prior_variance, const float *noise_variance);
    void (*precondition)(Operator *self, float *data);

    /* Optional: its twin on the thread's device, in the arena. NULL when memory runs out. */
    Operator *(*to_device)(const Operator *self, Arena *arena);
} OperatorMethods;

struct Operator {
    const OperatorMethods *methods;
    int rows, columns, channels;
    size_t data_size;
    bool nonnegative;   /* true images have no negative pixel */
    int planes;         /* 1, unless the measurements tie a volume together */
    float plane_weight; /* for TV: a pixel's width over the distance between planes, at most 1 */
};

static inline size_t operator_pixels(const Operator *op) { return (size_t)op->planes * op->rows * op->columns; }
static inline size_t operator_image_size(const Operator *op) { return operator_pixels(op) * op->channels; }
