/* Primal-dual iterations (Chambolle and Pock 2011). The operator's preconditioner shapes the data's dual step, which
 * speeds convergence and leaves the minimum where it is. */
#include "recon/tv.h"

#include <math.h>
#include <string.h>

#include "recon/random.h"
#include "recon/vectors.h"

static const float DATA_SHARE = 0.6F; /* of the step that convergence allows; the TV term has the rest */
static const double TOLERANCE = 5e-4; /* on the relative change over CHECK_INTERVAL iterations */
enum { VOLUME_ITERATIONS = 50 };      /* its error is then within a few percent of the last, and each one is dear */
enum { CHECK_INTERVAL = 10, POWER_ITERATIONS = 10 };

typedef struct {
    Operator *op;
    Measurements measured;
    float reach; /* how far the TV term moves a pixel in one iteration */
    float step, dual_step;
    float *image, *extrapolated, *gradient; /* images */
    float *across, *down, *deep;            /* the TV term's dual, an image each; the last only for a volume */
    float *dual, *misfit;                   /* data */
} Tv;

/* misfit = P (A image + sign * V dual - data) */
static void preconditioned_misfit(const Tv *tv, const float *image, float sign, const float *data) {
    Operator *op = tv->op;
    op->methods->forward(op, image, tv->misfit);
    const float *variance = tv->measured.variance;
    float even = tv->measured.noise * tv->measured.noise;
#pragma omp parallel for if (op->planes > 1)
    for (size_t i = 0; i < op->data_size; i++)
        tv->misfit[i] += sign * (variance ? variance[i] : even) * tv->dual[i] - (data ? data[i] : 0);
    if (op->methods->precondition)
        op->methods->precondition(op, tv->misfit);
}

/* The largest eigenvalue of P (step A A^T + V). */
static double largest_eigenvalue(const Tv *tv) {
    Operator *op = tv->op;
    double largest = 1;
    random_add_noise((Random){0}, 1, tv->dual, op->data_size);
    for (int i = 0; i < POWER_ITERATIONS; i++) {
        vector_scale(tv->dual, (float)(1 / vector_norm(tv->dual, op->data_size)), op->data_size);
        op->methods->adjoint(op, tv->dual, tv->gradient);
        vector_scale(tv->gradient, tv->step, operator_image_size(op));
        preconditioned_misfit(tv, tv->gradient, 1, NULL);
        largest = vector_norm(tv->misfit, op->data_size);
        memcpy(tv->dual, tv->misfit, op->data_size * sizeof(float));
    }
    vector_fill(tv->dual, 0, op->data_size);
    return 1.1 * largest; /* power iterations approach it from below */
}

/* `row` counts through all planes. */
static inline void update_edge_row(const Tv *tv, int row, int channels, bool volume) {
    const Operator *op = tv->op;
    int width = op->columns * channels;
    size_t start = (size_t)row * width;
    const float *here = tv->extrapolated + start, *below = (row + 1) % op->rows ? here + width : here;
    const float *behind = row + op->rows < op->planes * op->rows ? here + (size_t)op->rows * width : here;
    float *across = tv->across + start, *down = tv->down + start, *deep = volume ? tv->deep + start : NULL;
    float gain = (1 - DATA_SHARE) / ((8 + 4 * op->plane_weight * op->plane_weight) * tv->reach);
    for (int i = 0; i < width - channels; i++)
        across[i] += gain * (here[i + channels] - here[i]);
    for (int i = 0; i < width; i++)
        down[i] += gain * (below[i] - here[i]);
    for (int i = 0; volume && i < width; i++)
        deep[i] += gain * op->plane_weight * (behind[i] - here[i]);
    for (int i = 0; i < width; i += channels) {
        float square = 0;
        for (int c = i; c < i + channels; c++)
            square += across[c] * across[c] + down[c] * down[c] + (volume ? deep[c] * deep[c] : 0);
        float shrink = 1 / sqrtf(MAX(square, 1));
        for (int c = i; c < i + channels; c++) {
            across[c] *= shrink;
            down[c] *= shrink;
            if (volume)
                deep[c] *= shrink;
        }
    }
}

static void update_image_row(const Tv *tv, int row) {
    int channels = tv->op->channels, width = tv->op->columns * channels;
    size_t start = (size_t)row * width;
    const float *across = tv->across + start, *down = tv->down + start;
    float *image = tv->image + start, *moved = tv->gradient + start, *extrapolated = tv->extrapolated + start;
    float lowest = tv->op->nonnegative ? 0 : -INFINITY, step = tv->step, reach = tv->reach;
    for (int i = 0; i < width; i++)
        moved[i] = image[i] - step * moved[i] + reach * (across[i] + down[i]);
    vector_add_scaled(moved + channels, moved + channels, -reach, across, width - channels);
    if (row % tv->op->rows > 0)
        vector_add_scaled(moved, moved, -reach, down - width, width);
    if (tv->deep)
        vector_add_scaled(moved, moved, reach * tv->op->plane_weight, tv->deep + start, width);
    if (tv->deep && row >= tv->op->rows)
        vector_add_scaled(moved, moved, -reach * tv->op->plane_weight, tv->deep + start - (size_t)tv->op->rows * width,
                          width);
    for (int i = 0; i < width; i++) {
        float value = MAX(moved[i], lowest);
        extrapolated[i] = 2 * value - image[i];
        image[i] = value;
    }
}

static void iterate(const Tv *tv) {
    Operator *op = tv->op;
    preconditioned_misfit(tv, tv->extrapolated, -1, tv->measured.data);
    vector_add_scaled(tv->dual, tv->dual, tv->dual_step, tv->misfit, op->data_size);
    op->methods->adjoint(op, tv->dual, tv->gradient);
#pragma omp parallel
    {
#pragma omp for
        for (int row = 0; row < op->planes * op->rows; row++) {
            if (tv->deep) /* constant arguments vectorise */
                op->channels == 1 ? update_edge_row(tv, row, 1, true) : update_edge_row(tv, row, 2, true);
            else
                op->channels == 1 ? update_edge_row(tv, row, 1, false) : update_edge_row(tv, row, 2, false);
        }
#pragma omp for
        for (int row = 0; row < op->planes * op->rows; row++)
            update_image_row(tv, row);
    }
}

/* Dense rays leave little for the TV term to fill, and their dual settles sooner under short steps. */
static float choose_reach(const Problem *problem) {
    return problem->op->nonnegative ? CLAMP(0.0012F / problem->density, 0.002F, 0.01F) : 0.01F;
}

int tv_reconstruct(const Problem *problem, float *image) {
    SCRATCH(scratch);
    Operator *op = problem->op;
    size_t size = operator_image_size(op);
    Tv tv = {.op = op,
             .measured = problem->measured,
             .reach = choose_reach(problem),
             .step = choose_reach(problem) / problem->tv_weight,
             .image = image};
    tv.extrapolated = NEW(&scratch, float, size);
    tv.gradient = NEW(&scratch, float, size);
    tv.across = NEW(&scratch, float, size);
    tv.down = NEW(&scratch, float, size);
    tv.dual = NEW(&scratch, float, op->data_size);
    tv.misfit = NEW(&scratch, float, op->data_size);
    float *checked = NEW(&scratch, float, size);
    tv.deep = op->planes > 1 ? NEW(&scratch, float, size) : NULL;
    vector_fill(image, 0, size);
    if (scratch.failed || !problem_solve(problem, 0.3F, 4, image))
        return 0;
    if (op->methods->set_preconditioner) {
        vector_fill(tv.gradient, tv.step, size);
        op->methods->set_preconditioner(op, tv.gradient, tv.measured.variance);
    }
    tv.dual_step = (float)(DATA_SHARE / largest_eigenvalue(&tv));
    memcpy(tv.extrapolated, image, size * sizeof *image);

    int iterations = 0;
    do {
        memcpy(checked, image, size * sizeof *image);
        for (int i = 0; i < CHECK_INTERVAL; i++, iterations++)
            iterate(&tv);
    } while (iterations < (op->planes > 1 ? VOLUME_ITERATIONS : TV_MAX_ITERATIONS) &&
             !is_cancelled(problem->cancelled) &&
             vector_distance(image, checked, size) > TOLERANCE * vector_norm(image, size));
    return iterations;
}
