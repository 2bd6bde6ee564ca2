/* Primal-dual iterations (Chambolle and Pock 2011). The operator's preconditioner shapes the data's dual step, which
 * speeds convergence and leaves the minimum where it is. */
#include "recon/tv.h"

#include "recon/random.h"
#include "recon/tv_loops.h"
#include "recon/vectors.h"

static const float DATA_SHARE = 0.6F; /* of the step that convergence allows; the TV term has the rest */
static const double TOLERANCE = 5e-4; /* on the relative change over CHECK_INTERVAL iterations */
enum { VOLUME_ITERATIONS = 50 };      /* its error is then within a few percent of the last, and each one is dear */
enum { CHECK_INTERVAL = 10, POWER_ITERATIONS = 10 };

typedef struct {
    Operator *op;
    Measurements measured;
    TvImages images;
    float dual_step;
    float *dual, *misfit; /* data */
} Tv;

/* misfit = P (A image + sign * V dual - data) */
static void preconditioned_misfit(const Tv *tv, const float *image, float sign, const float *data) {
    Operator *op = tv->op;
    op->methods->forward(op, image, tv->misfit);
    MAP(tv_misfit_loop, op->data_size / MISFITS_A_ROW + 1, MISFITS_A_ROW, tv->misfit, tv->dual, tv->measured.variance,
        data, op->data_size, sign, tv->measured.noise * tv->measured.noise);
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
        op->methods->adjoint(op, tv->dual, tv->images.gradient);
        vector_scale(tv->images.gradient, tv->images.step, operator_image_size(op));
        preconditioned_misfit(tv, tv->images.gradient, 1, NULL);
        largest = vector_norm(tv->misfit, op->data_size);
        array_copy(tv->dual, tv->misfit, op->data_size);
    }
    vector_fill(tv->dual, 0, op->data_size);
    return 1.1 * largest; /* power iterations approach it from below */
}

static void iterate(const Tv *tv) {
    Operator *op = tv->op;
    preconditioned_misfit(tv, tv->images.extrapolated, -1, tv->measured.data);
    vector_add_scaled(tv->dual, tv->dual, tv->dual_step, tv->misfit, op->data_size);
    op->methods->adjoint(op, tv->dual, tv->images.gradient);
    MAP(tv_edge_loop, (size_t)op->planes * op->rows, op->columns, tv->images);
    MAP(tv_image_loop, (size_t)op->planes * op->rows, op->columns, tv->images);
}

/* Dense rays leave little for the TV term to fill, and their dual settles sooner under short steps. */
static float choose_reach(const Problem *problem) {
    return problem->op->nonnegative ? CLAMP(0.0012F / problem->density, 0.002F, 0.01F) : 0.01F;
}

int tv_reconstruct(const Problem *problem, float *image) {
    SCRATCH(scratch);
    Operator *op = problem->op;
    size_t size = operator_image_size(op);
    float reach = choose_reach(problem), *checked = array_new(&scratch, size);
    Tv tv = {op,
             problem->measured,
             {image, array_new(&scratch, size), array_new(&scratch, size), array_new(&scratch, size),
              array_new(&scratch, size), op->planes > 1 ? array_new(&scratch, size) : NULL, op->planes, op->rows,
              op->columns, op->channels, op->plane_weight, op->nonnegative ? 0 : -INFINITY, reach,
              reach / problem->tv_weight, (1 - DATA_SHARE) / ((8 + 4 * op->plane_weight * op->plane_weight) * reach)},
             .dual = array_new(&scratch, op->data_size),
             .misfit = array_new(&scratch, op->data_size)};
    vector_fill(image, 0, size);
    if (scratch.failed || !problem_solve(problem, 0.3F, 4, image))
        return 0;
    if (op->methods->set_preconditioner) {
        vector_fill(tv.images.gradient, tv.images.step, size);
        op->methods->set_preconditioner(op, tv.images.gradient, tv.measured.variance);
    }
    tv.dual_step = (float)(DATA_SHARE / largest_eigenvalue(&tv));
    array_copy(tv.images.extrapolated, image, size);

    int iterations = 0;
    do {
        array_copy(checked, image, size);
        for (int i = 0; i < CHECK_INTERVAL; i++, iterations++)
            iterate(&tv);
    } while (iterations < (op->planes > 1 ? VOLUME_ITERATIONS : TV_MAX_ITERATIONS) &&
             !is_cancelled(problem->cancelled) &&
             vector_distance(image, checked, size) > TOLERANCE * vector_norm(image, size));
    return iterations;
}
