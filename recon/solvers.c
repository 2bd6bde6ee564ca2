#include "recon/solvers.h"

#include <math.h>
#include <string.h>

#include "recon/arena.h"
#include "recon/vectors.h"

static const double TINY = 1e-20; /* keeps a solved system from dividing zero by zero */

void conjugate_gradients(const LinearSystem *system, float *residual, int iterations, float *solution, float *work) {
    size_t size = system->size;
    float *direction = work, *product = work + size;
    memset(solution, 0, size * sizeof *solution);
    memset(direction, 0, size * sizeof *direction);
    double energy = 1;
    for (int iteration = 0; iteration < iterations; iteration++) {
        const float *improved = residual;
        if (system->precondition) {
            improved = memcpy(product, residual, size * sizeof *product);
            system->precondition(system->context, product);
        }
        double previous = energy;
        energy = vector_dot(residual, improved, size) + TINY;
        if (energy <= 2 * TINY)
            break;
        vector_add_scaled(direction, improved, iteration ? (float)(energy / previous) : 0, direction, size);
        system->apply(system->context, direction, product);
        float step = (float)(energy / (vector_dot(direction, product, size) + TINY));
        vector_add_scaled(solution, solution, step, direction, size);
        vector_add_scaled(residual, residual, -step, product, size);
    }
}

typedef struct {
    const ImagePart *part;
    float *scale, *damping, *scaled;
} ImageSpace;

/* scale A^H A scale + damping */
static void apply_scaled_normal(void *context, const float *in, float *out) {
    const ImageSpace *space = context;
    size_t size = 2 * space->part->pixels;
    for (size_t i = 0; i < size; i++)
        space->scaled[i] = space->scale[i] * in[i];
    space->part->normal(space->part->context, space->scaled, out);
    for (size_t i = 0; i < size; i++)
        out[i] = space->scale[i] * out[i] + space->damping[i] * in[i];
}

void solve_in_image_space(const ImagePart *part, float noise, const float *spread, int iterations, float *residual,
                          float *image, float *work) {
    size_t size = 2 * part->pixels;
    float *scale = work, *damping = scale + size, *scaled = damping + size, *solution = scaled + size;
    /* Scaling by the diagonal of the system keeps few iterations enough when the spread varies. */
    for (size_t i = 0; i < size; i += 2) {
        float ratio = spread[i / 2] / noise;
        damping[i] = damping[i + 1] = 1 / (1 + ratio * ratio * part->density);
        scale[i] = scale[i + 1] = ratio * sqrtf(damping[i]);
    }
    for (size_t i = 0; i < size; i++)
        residual[i] *= scale[i];
    ImageSpace space = {part, scale, damping, scaled};
    conjugate_gradients(&(LinearSystem){size, &space, apply_scaled_normal, NULL}, residual, iterations, solution,
                        solution + size);
    for (size_t i = 0; i < size; i++)
        image[i] += scale[i] * solution[i];
}

typedef struct {
    Operator *op;
    const float *prior_variance, *noise_variance;
    float *image;
} DataSpace;

static void weighted_adjoint(const DataSpace *space, const float *data) {
    space->op->methods->adjoint(space->op, data, space->image);
    for (size_t i = 0, pixels = operator_pixels(space->op); i < pixels; i++)
        space->image[i] *= space->prior_variance[i];
}

static void apply_covariance(void *context, const float *in, float *out) {
    const DataSpace *space = context;
    weighted_adjoint(space, in);
    space->op->methods->forward(space->op, space->image, out);
    for (size_t i = 0; i < space->op->data_size; i++)
        out[i] += space->noise_variance[i] * in[i];
}

static void precondition(void *context, float *values) {
    Operator *op = ((DataSpace *)context)->op;
    op->methods->precondition(op, values);
}

bool solve_in_data_space(Operator *op, const Measurements *measured, const float *spread, int iterations,
                         float *image) {
    SCRATCH(scratch);
    size_t pixels = operator_pixels(op), size = op->data_size;
    float *variance = NEW(&scratch, float, pixels), *residual = NEW(&scratch, float, size);
    float *dual = NEW(&scratch, float, size), *work = NEW(&scratch, float, 2 * size);
    DataSpace space = {op, variance, measured->variance, NEW(&scratch, float, pixels)};
    if (scratch.failed)
        return false;
    for (size_t i = 0; i < pixels; i++)
        variance[i] = spread[i] * spread[i];
    op->methods->set_preconditioner(op, variance, measured->variance);
    op->methods->forward(op, image, residual);
    vector_add_scaled(residual, measured->data, -1, residual, size);
    conjugate_gradients(&(LinearSystem){size, &space, apply_covariance, precondition}, residual, iterations, dual,
                        work);
    weighted_adjoint(&space, dual);
    vector_add_scaled(image, image, 1, space.image, pixels);
    return true;
}
