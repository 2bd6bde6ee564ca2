/* The CT operator: line integrals of an image, and their exact adjoint. Data are [views][cells]. */
#pragma once

#include "ct/geometry.h"
#include "recon/arena.h"
#include "recon/operator.h"

/* The operator measures length in this unit, which keeps its norm alike at all image sizes. */
double ct_length_unit(const CtGeometry *geometry);

/* Lives in the arena. NULL when memory runs out. */
Operator *ct_projector_create(const CtGeometry *geometry, const float *angles, int views, Arena *arena);

/* Its `forward`, on up to CT_STACK images at once. False when memory runs out. */
bool ct_project_stack(const Operator *op, const float *const *images, int count, float *const *sinograms);
