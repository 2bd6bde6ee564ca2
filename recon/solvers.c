#include "recon/solvers.h"

#include "recon/vector_loops.h"
#include "recon/vectors.h"

/* A device keeps the step sizes too, so that nothing waits for it. */
void conjugate_gradients(const LinearSystem *system, float *residual, int iterations, float *solution, float *work) {
    SCRATCH(scratch);
    size_t size = system->size, parts = MAX(system->parts, 1), length = size / parts;
    float *direction = work, *product = work + size;
    double own[3], *scalars = current_device ? (double *)array_new(&scratch, 6 * parts) : own, *previous = NULL;
    vector_fill(solution, 0, size);
    vector_fill(direction, 0, size);
    for (int iteration = 0; scalars && iteration < iterations; iteration++) {
        const float *improved = residual;
        if (system->precondition) {
            improved = array_copy(product, residual, size);
            system->precondition(system->context, product);
        }
        double *energy = scalars + iteration % 2 * parts, *curvature = scalars + 2 * parts;
        vector_dots(residual, improved, parts, length, energy);
        if (scalars == own && *energy <= TINY_ENERGY)
            break;
        MAP(turn_loop, parts, length, direction, improved, energy, previous, length);
        system->apply(system->context, direction, product);
        vector_dots(direction, product, parts, length, curvature);
        MAP(advance_loop, parts, length, solution, residual, direction, product, energy, curvature, length);
        previous = energy;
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
    vector_multiply(space->scaled, space->scale, in, size);
    space->part->normal(space->part->context, space->scaled, out);
    MAP(damp_loop, 1, size, out, in, space->scale, space->damping);
}

void solve_in_image_space(const ImagePart *part, float noise, const float *spread, int iterations, float *residual,
                          float *image, float *work) {
    size_t size = 2 * part->pixels;
    float *scale = work, *damping = scale + size, *scaled = damping + size, *solution = scaled + size;
    MAP(diagonal_loop, 1, part->pixels, scale, damping, spread, noise, part->density);
    vector_multiply(residual, residual, scale, size);
    ImageSpace space = {part, scale, damping, scaled};
    conjugate_gradients(&(LinearSystem){size, &space, apply_scaled_normal, NULL, part->parts}, residual, iterations,
                        solution, solution + size);
    MAP(add_product_loop, 1, size, image, scale, solution);
}

typedef struct {
    Operator *op;
    const float *prior_variance, *noise_variance;
    float *image;
} DataSpace;

static void weighted_adjoint(const DataSpace *space, const float *data) {
    space->op->methods->adjoint(space->op, data, space->image);
    vector_multiply(space->image, space->image, space->prior_variance, operator_pixels(space->op));
}

static void apply_covariance(void *context, const float *in, float *out) {
    const DataSpace *space = context;
    weighted_adjoint(space, in);
    space->op->methods->forward(space->op, space->image, out);
    MAP(add_product_loop, 1, space->op->data_size, out, space->noise_variance, in);
}

static void precondition(void *context, float *values) {
    Operator *op = ((DataSpace *)context)->op;
    op->methods->precondition(op, values);
}

bool solve_in_data_space(Operator *op, const Measurements *measured, const float *spread, int iterations,
                         float *image) {
    SCRATCH(scratch);
    size_t pixels = operator_pixels(op), size = op->data_size;
    float *variance = array_new(&scratch, pixels), *residual = array_new(&scratch, size);
    float *dual = array_new(&scratch, size), *work = array_new(&scratch, 2 * size);
    DataSpace space = {op, variance, measured->variance, array_new(&scratch, pixels)};
    if (scratch.failed)
        return false;
    vector_multiply(variance, spread, spread, pixels);
    op->methods->set_preconditioner(op, variance, measured->variance);
    op->methods->forward(op, image, residual);
    vector_add_scaled(residual, measured->data, -1, residual, size);
    conjugate_gradients(&(LinearSystem){size, &space, apply_covariance, precondition, 1}, residual, iterations, dual,
                        work);
    weighted_adjoint(&space, dual);
    vector_add_scaled(image, image, 1, space.image, pixels);
    return true;
}
