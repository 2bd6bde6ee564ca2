#include "recon/filter.h"

#include <math.h>
#include <string.h>

#include "recon/solvers.h"
#include "recon/vectors.h"

typedef struct {
    int across, down;
    float weight;
} Tap;

/* out[y][x] = the sum of weight * in[stride y + down][stride x + across] */
typedef struct {
    Tap *taps;
    int count, stride;
} Stage;

typedef struct {
    Operator op;
    Stage stages[2]; /* only the last may have a stride */
    int box[4];
    float row_power, *between, *diagonal;
} Filter;

/* Adds to `coarse`, or with `back` the transpose to `fine`. */
static void apply_stage(const Operator *op, Stage stage, bool back, float *fine, float *coarse) {
    int columns = op->columns / stage.stride, rows = op->rows / stage.stride;
    for (int row = 0; row < rows; row++, coarse += columns)
        for (const Tap *tap = stage.taps; tap < stage.taps + stage.count; tap++) {
            float *line = fine + (size_t)CLAMP(stage.stride * row + tap->down, 0, op->rows - 1) * op->columns;
            int first = stage.stride > 1 ? 0 : CLAMP(-tap->across, 0, columns),
                end = stage.stride > 1 ? 0 : CLAMP(columns - tap->across, first, columns);
            float *inner = end > first ? line + first + tap->across : line;
            back ? vector_add_scaled(inner, inner, tap->weight, coarse + first, end - first)
                 : vector_add_scaled(coarse + first, coarse + first, tap->weight, inner, end - first);
            for (int column = first ? 0 : end; column < columns; column = column + 1 == first ? end : column + 1) {
                float *pixel = line + CLAMP(stage.stride * column + tap->across, 0, op->columns - 1);
                *(back ? pixel : coarse + column) += tap->weight * (back ? coarse[column] : *pixel);
            }
        }
}

static void clear_box(const Filter *self, float *image) {
    for (size_t row = self->box[1]; row < (size_t)self->box[1] + self->box[3]; row++)
        vector_fill(image + row * self->op.columns + self->box[0], 0, self->box[2]);
}

static void forward(Operator *op, const float *image, float *data) {
    const Filter *self = (Filter *)op;
    vector_fill(self->between, 0, operator_pixels(op));
    vector_fill(data, 0, op->data_size);
    apply_stage(op, self->stages[0], false, (float *)image, self->between);
    clear_box(self, self->between);
    apply_stage(op, self->stages[1], false, self->between, data);
}

static void adjoint(Operator *op, const float *data, float *image) {
    const Filter *self = (Filter *)op;
    vector_fill(self->between, 0, operator_pixels(op));
    apply_stage(op, self->stages[1], true, self->between, (float *)data);
    clear_box(self, self->between);
    vector_fill(image, 0, operator_pixels(op));
    apply_stage(op, self->stages[0], true, image, self->between);
}

static void normal(Operator *op, const float *image, float *out) {
    forward(op, image, out);
    adjoint(op, out, out);
}

static void set_preconditioner(Operator *op, const float *prior_variance, const float *noise_variance) {
    const Filter *self = (Filter *)op;
    forward(op, prior_variance, self->diagonal);
    vector_add_scaled(self->diagonal, noise_variance, self->row_power, self->diagonal, op->data_size);
}

static void precondition(Operator *op, float *data) {
    for (size_t i = 0; i < op->data_size; i++)
        data[i] /= ((Filter *)op)->diagonal[i];
}

static Operator *complete(const int size[2], Filter filter, Arena *arena) {
    static const OperatorMethods METHODS = {forward,      adjoint, normal, solve_in_data_space, set_preconditioner,
                                            precondition, NULL};
    static Tap identity = {0, 0, 1};
    filter.row_power = 1;
    for (Stage *stage = filter.stages; stage < filter.stages + COUNT(filter.stages) && !arena->failed; stage++) {
        *stage = stage->count ? *stage : (Stage){&identity, 1, 1};
        float sum = 0, power = 0;
        for (int i = 0; i < stage->count; i++)
            sum += stage->taps[i].weight;
        for (int i = 0; i < stage->count && stage->taps != &identity; i++)
            power += powf(stage->taps[i].weight /= sum, 2);
        filter.row_power *= power ? power : 1;
    }
    size_t pixels = (size_t)size[0] * size[1], stride = MAX(1, filter.stages[1].stride);
    filter.op = (Operator){&METHODS, size[1], size[0], 1, pixels / (stride * stride), .planes = 1};
    filter.between = NEW(arena, float, pixels);
    filter.diagonal = NEW(arena, float, pixels);
    return arena->failed ? NULL : arena_copy(arena, &filter, 1, sizeof filter);
}

Operator *filter_average(const int size[2], int factor, Arena *arena) {
    Stage stage = {NEW(arena, Tap, (size_t)factor * factor), factor * factor, factor};
    for (int i = 0; stage.taps && i < stage.count; i++)
        stage.taps[i] = (Tap){i % factor, i / factor, 1};
    return complete(size, (Filter){.stages[1] = stage}, arena);
}

Operator *filter_gaussian(const int size[2], double deviation, Arena *arena) {
    int reach = (int)ceil(3 * deviation), count = 2 * reach + 1;
    Stage across = {NEW(arena, Tap, count), count, 1}, down = {NEW(arena, Tap, count), count, 1};
    for (int i = -reach; !arena->failed && i <= reach; i++) {
        across.taps[i + reach] = (Tap){i, 0, (float)exp(-i * i / (2 * deviation * deviation))};
        down.taps[i + reach] = (Tap){0, i, across.taps[i + reach].weight};
    }
    return complete(size, (Filter){.stages = {across, down}}, arena);
}

Operator *filter_motion(const int size[2], double length, double angle, Arena *arena) {
    int reach = (int)ceil(length / 2) + 1, side = 2 * reach + 1, gaps = 4 * (int)ceil(length);
    Stage stage = {NEW(arena, Tap, (size_t)side * side), 0, 1};
    for (int i = 0; stage.taps && i < side * side; i++) {
        Tap tap = {i % side - reach, i / side - reach, 0};
        for (int point = 0; point <= gaps; point++) {
            double along = length * ((double)point / gaps - 0.5);
            tap.weight += (float)(fmax(0, 1 - fabs(along * cos(angle) - tap.across)) *
                                  fmax(0, 1 - fabs(along * sin(angle) - tap.down)));
        }
        if (tap.weight > 0)
            stage.taps[stage.count++] = tap;
    }
    return complete(size, (Filter){.stages[0] = stage}, arena);
}

Operator *filter_hole(const int size[2], const int box[4], Arena *arena) {
    return complete(size, (Filter){.box = {box[0], box[1], box[2], box[3]}}, arena);
}
