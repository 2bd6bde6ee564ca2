#include "ct/preconditioner.h"

#include <math.h>

#include "recon/vectors.h"

bool ct_preconditioner_init(CtPreconditioner *self, const CtGeometry *geometry, size_t data_size, double views,
                            Arena *arena) {
    *self = (CtPreconditioner){.scale = NEW(arena, float, data_size),
                               sqrt(geometry->pixel[0] * geometry->pixel[1]) / ct_pitch_at_axis(geometry),
                               views};
    return view_filter_init(&self->filter, geometry->cells, arena);
}

/* Scales each ray by its own variance. What remains is the overlap of views at low frequencies: a ramp filter that
 * levels off where the views are too sparse, or too noisy, to overlap. */
void ct_preconditioner_set(const CtPreconditioner *self, Operator *op, const float *prior_variance,
                           const float *noise_variance) {
    double size = MAX(op->rows, op->columns), density = self->rays_per_pixel, signal = 0, noise = 0;
    op->methods->forward(op, prior_variance, self->scale);
    for (size_t i = 0; i < op->data_size; i++) {
        self->scale[i] = MAX(self->scale[i], 0) * (float)(density / sqrt(size));
        signal += self->scale[i];
        noise += noise_variance[i];
    }
    float floor = (float)(0.3 * signal / (double)op->data_size);
    for (size_t i = 0; i < op->data_size; i++)
        self->scale[i] = 1 / sqrtf(self->scale[i] + noise_variance[i] + floor);
    for (int i = 0; i < self->filter.length; i++) {
        double overlap = self->views / (1 + M_PI * 0.6 * size * density * view_filter_frequency(&self->filter, i));
        self->filter.response[i] = (float)(1 / (1 + overlap * signal / (signal + noise)));
    }
}

static void scale_rays(const CtPreconditioner *self, size_t size, float *data) {
    for (size_t i = 0; i < size; i++)
        data[i] *= self->scale[i];
}

void ct_preconditioner_apply(const CtPreconditioner *self, const Operator *op, float *data) {
    scale_rays(self, op->data_size, data);
    view_filter_apply(&self->filter, data, (int)(op->data_size / self->filter.cells));
    scale_rays(self, op->data_size, data);
}
