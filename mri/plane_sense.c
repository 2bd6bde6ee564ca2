#include "mri/plane_sense.h"

#include <omp.h>
#include <string.h>

#include "recon/solvers.h"
#include "recon/vectors.h"

typedef struct {
    Operator op;
    int coils, points, threads;
    float density;
    const Complex *maps;
    const MriKernels *kernels;
    Convolution normal;
    Nufft nufft;          /* unless there are */
    const int *positions; /* on the grid */
    size_t pixels, stride;
    Complex *work; /* for each thread: a coil image, the transform's work, a residual and the solver's */
    size_t transform_size;
} PlaneSense;

/* Threads take a plane each or, where there is only one, a coil each. */
typedef struct {
    const PlaneSense *sense;
    size_t index;
    int thread;
} Plane;

static Complex *work_of(const Plane *plane) {
    const PlaneSense *sense = plane->sense;
    return sense->work + (sense->op.planes > 1 ? plane->thread : omp_get_thread_num()) * sense->stride;
}

static const Complex *map_row(const Plane *plane, size_t row, size_t coil) {
    const PlaneSense *sense = plane->sense;
    return sense->maps + ((plane->index * sense->op.rows + row) * sense->coils + coil) * sense->op.columns;
}

static void weigh(const Plane *plane, int coil, const Complex *image, Complex *out) {
    size_t columns = plane->sense->op.columns;
    for (size_t row = 0; row < (size_t)plane->sense->op.rows; row++)
        plane->sense->kernels->multiply(out + row * columns, map_row(plane, row, coil), image + row * columns,
                                        (int)columns);
}

static void transform(const PlaneSense *sense, Complex *image, bool inverse) {
    fft_axis_alone(sense->normal.across, image, sense->op.rows, 1, 1, inverse);
    fft_axis_alone(sense->normal.down, image, 1, sense->op.columns, sense->op.columns, inverse);
}

static void forward_plane(const Plane *plane, const Complex *image, Complex *data) {
    const PlaneSense *sense = plane->sense;
#pragma omp parallel for num_threads(sense->threads) if (sense->op.planes == 1)
    for (int coil = 0; coil < sense->coils; coil++) {
        Complex *own = work_of(plane), *out = data + (size_t)coil * sense->points;
        weigh(plane, coil, image, own);
        if (!sense->positions) {
            nufft_forward(&sense->nufft, own, out, own + fft_stride((int)sense->pixels));
            continue;
        }
        transform(sense, own, false);
        for (int point = 0; point < sense->points; point++)
            out[point] = own[sense->positions[point]];
    }
}

/* out = A^H data, or without data A^H A image. The coils add up in order. */
static void back_to_plane(const Plane *plane, const Complex *data, const Complex *image, Complex *out) {
    const PlaneSense *sense = plane->sense;
    size_t columns = sense->op.columns;
    memset(out, 0, sense->pixels * sizeof *out);
#pragma omp parallel for ordered schedule(static, 1) num_threads(sense->threads) if (sense->op.planes == 1)
    for (int coil = 0; coil < sense->coils; coil++) {
        Complex *own = work_of(plane), *work = own + fft_stride((int)sense->pixels);
        if (!data) {
            weigh(plane, coil, image, own);
            convolution_apply(&sense->normal, own, work);
        } else if (sense->positions) {
            memset(own, 0, sense->pixels * sizeof *own);
            for (int point = 0; point < sense->points; point++)
                own[sense->positions[point]] = data[(size_t)coil * sense->points + point];
            transform(sense, own, true);
        } else {
            nufft_adjoint(&sense->nufft, data + (size_t)coil * sense->points, own, work);
        }
#pragma omp ordered
        for (size_t row = 0; row < (size_t)sense->op.rows; row++)
            sense->kernels->add_conjugate(out + row * columns, map_row(plane, row, coil), own + row * columns,
                                          (int)columns);
    }
}

static void normal_plane(void *plane, const float *in, float *out) {
    back_to_plane(plane, NULL, (const Complex *)in, (Complex *)out);
}

typedef struct {
    const float *image, *data;
    float *new_image, *new_data;
    const Measurements *measured; /* for a solve, as are the next two */
    const float *spread;
    int iterations;
} Job;

static void run_plane(Plane *plane, const Job *job) {
    const PlaneSense *sense = plane->sense;
    size_t size = 2 * sense->pixels, image = plane->index * size,
           data = plane->index * 2 * sense->coils * sense->points;
    if (job->new_data) {
        forward_plane(plane, (const Complex *)(job->image + image), (Complex *)(job->new_data + data));
    } else if (job->data) {
        back_to_plane(plane, (const Complex *)(job->data + data), NULL, (Complex *)(job->new_image + image));
    } else if (job->image) {
        normal_plane(plane, job->image + image, job->new_image + image);
    } else {
        float *residual = (float *)(sense->work + plane->thread * sense->stride + sense->transform_size),
              *work = residual + size;
        back_to_plane(plane, (const Complex *)(job->measured->data + data), NULL, (Complex *)residual);
        normal_plane(plane, job->new_image + image, work);
        vector_add_scaled(residual, residual, -1, work, size);
        solve_in_image_space(&(ImagePart){sense->pixels, sense->density, plane, normal_plane, 1}, job->measured->noise,
                             job->spread + image / 2, job->iterations, residual, job->new_image + image, work);
    }
}

static void run(Operator *op, Job job) {
    const PlaneSense *sense = (PlaneSense *)op;
    if (op->planes == 1) {
        run_plane(&(Plane){sense, 0, 0}, &job);
        return;
    }
#pragma omp parallel for num_threads(sense->threads) schedule(dynamic)
    for (int index = 0; index < op->planes; index++)
        run_plane(&(Plane){sense, index, omp_get_thread_num()}, &job);
}

static void forward(Operator *op, const float *image, float *data) { run(op, (Job){.image = image, .new_data = data}); }
static void adjoint(Operator *op, const float *data, float *image) { run(op, (Job){.data = data, .new_image = image}); }
static void normal(Operator *op, const float *image, float *out) { run(op, (Job){.image = image, .new_image = out}); }

static bool solve(Operator *op, const Measurements *measured, const float *spread, int iterations, float *image) {
    run(op, (Job){.new_image = image, .measured = measured, .spread = spread, .iterations = iterations});
    return true;
}

static Operator *complete(PlaneSense sense, int planes, Arena *arena) {
    static const OperatorMethods METHODS = {forward, adjoint, normal, solve, NULL, NULL, NULL};
    sense.op = (Operator){
        &METHODS, sense.normal.rows,    sense.normal.columns, 2, (size_t)2 * planes * sense.coils * sense.points, false,
        planes,   planes > 1 ? 1.0F : 0};
    sense.threads = omp_get_max_threads();
    sense.kernels = SELECT_KERNELS(mri_kernels);
    sense.pixels = (size_t)sense.op.rows * sense.op.columns;
    size_t image = fft_stride((int)sense.pixels);
    sense.transform_size = image + MAX(convolution_work_size(&sense.normal), nufft_work_size(&sense.nufft));
    sense.stride = sense.transform_size + (1 + IMAGE_SOLVER_ARRAYS) * image;
    sense.work = NEW(arena, Complex, sense.threads * sense.stride);
    return arena->failed ? NULL : arena_copy(arena, &sense, 1, sizeof sense);
}

Operator *plane_sense_of_lines(const Lines *lines, const Complex *maps, Arena *arena) {
    PlaneSense sense = {.coils = lines->coils,
                        .points = lines->count,
                        .maps = maps,
                        .density = (float)lines->count / (float)(lines->total * lines->partitions),
                        .positions = arena_copy(arena, lines->positions, lines->count, sizeof(int))};
    if (!convolution_init(&sense.normal, lines->partitions, lines->total, lines->partitions, lines->total, arena))
        return NULL;
    for (int line = 0; line < lines->count; line++)
        convolution_set(&sense.normal, lines->positions[line] / lines->total, lines->positions[line] % lines->total, 1);
    return complete(sense, lines->samples, arena);
}

float *plane_sense_data(const Lines *lines, Arena *arena) {
    size_t plane = (size_t)lines->coils * lines->count, width = lines->samples;
    Complex *data = NEW(arena, Complex, plane * width);
#pragma omp parallel for
    for (size_t first = 0; first < (data ? plane : 0); first += FFT_GROUP)
        for (size_t x = 0; x < width; x++)
            for (size_t i = first; i < MIN(first + FFT_GROUP, plane); i++)
                data[x * plane + i] = lines->values[i * width + x];
    return (float *)data;
}

Operator *plane_sense_of_points(const Nufft *nufft, const Convolution *normal, float density, const Complex *maps,
                                int coils, Arena *arena) {
    return complete((PlaneSense){.coils = coils,
                                 .points = nufft->count,
                                 .density = density,
                                 .maps = maps,
                                 .normal = *normal,
                                 .nufft = *nufft},
                    1, arena);
}
