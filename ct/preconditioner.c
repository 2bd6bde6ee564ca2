#include "ct/preconditioner.h"

#include "ct/device_loops.h"
#include "recon/vectors.h"

bool ct_preconditioner_init(CtPreconditioner *self, const CtGeometry *geometry, size_t data_size, double views,
                            Arena *arena) {
    *self = (CtPreconditioner){.scale = array_new(arena, data_size),
                               sqrt(geometry->pixel[0] * geometry->pixel[1]) / ct_pitch_at_axis(geometry),
                               views};
    return view_filter_init(&self->filter, geometry->cells, arena);
}

/* Scales each ray by its own variance. What remains is the overlap of views at low frequencies: a ramp filter that
 * levels off where the views are too sparse, or too noisy, to overlap. */
void ct_preconditioner_set(const CtPreconditioner *self, Operator *op, const float *prior_variance,
                           const float *noise_variance) {
    double size = MAX(op->rows, op->columns), density = self->rays_per_pixel;
    op->methods->forward(op, prior_variance, self->scale);
    MAP(ray_variance_loop, 1, op->data_size, self->scale, (float)(density / sqrt(size)));
    double signal = vector_sum(self->scale, op->data_size), noise = vector_sum(noise_variance, op->data_size);
    MAP(ray_scale_loop, 1, op->data_size, self->scale, noise_variance, (float)(0.3 * signal / (double)op->data_size));
    for (int i = 0; i < self->filter.length; i++) {
        double overlap = self->views / (1 + M_PI * 0.6 * size * density * view_filter_frequency(&self->filter, i));
        self->filter.response[i] = (float)(1 / (1 + overlap * signal / (signal + noise)));
    }
}

void ct_preconditioner_apply(const CtPreconditioner *self, const Operator *op, float *data) {
    vector_multiply(data, data, self->scale, op->data_size);
    view_filter_apply(&self->filter, data, (int)(op->data_size / self->filter.cells));
    vector_multiply(data, data, self->scale, op->data_size);
}
