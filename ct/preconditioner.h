/* An approximate inverse of A diag(prior) A^T + diag(noise), for any projector whose data are rows of a detector. */
#pragma once

#include "ct/geometry.h"
#include "ct/view_filter.h"
#include "recon/operator.h"

typedef struct {
    ViewFilter filter;
    float *scale;                 /* of each ray */
    double rays_per_pixel, views; /* that cross one pixel */
} CtPreconditioner;

bool ct_preconditioner_init(CtPreconditioner *self, const CtGeometry *geometry, size_t data_size, double views,
                            Arena *arena);
void ct_preconditioner_set(const CtPreconditioner *self, Operator *op, const float *prior_variance,
                           const float *noise_variance);
void ct_preconditioner_apply(const CtPreconditioner *self, const Operator *op, float *data);
