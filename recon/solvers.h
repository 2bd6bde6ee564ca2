/* Conjugate gradients, and the regularised solve that operators build on it. */
#pragma once

#include "recon/operator.h"

/* A symmetric positive definite system. */
typedef struct {
    size_t size;
    void *context;
    void (*apply)(void *context, const float *in, float *out);
    void (*precondition)(void *context, float *values); /* optional */
    size_t parts; /* optional, on a device: so many equal systems side by side, which each take their own steps */
} LinearSystem;

/* Starts from zero. `residual` is the right-hand side on entry; `work` has room for 2 * size floats. */
void conjugate_gradients(const LinearSystem *system, float *residual, int iterations, float *solution, float *work);

/* A part of a complex image that the measurements tie to no other part. */
typedef struct {
    size_t pixels;
    float density; /* about the diagonal of A^H A */
    void *context;
    void (*normal)(void *context, const float *in, float *out);
    size_t parts; /* as a LinearSystem's */
} ImagePart;

enum { IMAGE_SOLVER_ARRAYS = 6 };

/* OperatorMethods.solve for such a part. `residual` is A^H (y - A image) on entry; `work` has room for
 * IMAGE_SOLVER_ARRAYS images of it. */
void solve_in_image_space(const ImagePart *part, float noise, const float *spread, int iterations, float *residual,
                          float *image, float *work);

/* OperatorMethods.solve as p + D A^T (A D A^T + V)^-1 (y - A p), for one-channel operators with a preconditioner. */
bool solve_in_data_space(Operator *op, const Measurements *measured, const float *spread, int iterations, float *image);
