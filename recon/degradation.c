#include "recon/degradation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "recon/diffraction.h"
#include "recon/filter.h"
#include "recon/numbers.h"
#include "recon/vectors.h"

const char *const DEGRADATION_NAMES[DEGRADATIONS + 1] = {
    "denoise", "inpaint", "upsample", "blur", "motion", "saturated", "quantised", "fourier", "coded", "unknown", NULL};

static const struct {
    const char *form;
    int count;
    bool whole;
    double low[4], high[4];
} FORMS[DEGRADATIONS] = {
    [DEGRADE_INPAINT] =
        {":COLUMN,ROW,WIDTH,HEIGHT in whole pixels", 4, true, {0, 0, 1, 1}, {65535, 65535, 65535, 65535}},
    [DEGRADE_UPSAMPLE] = {":FACTOR, a whole number from 2 to 8", 1, true, {2}, {8}},
    [DEGRADE_BLUR] = {":DEVIATION, from 0.3 to 20 pixels", 1, false, {0.3}, {20}},
    [DEGRADE_MOTION] = {":LENGTH,DEGREES, with a length from 1 to 100 pixels", 2, false, {1, -360}, {100, 360}},
    [DEGRADE_SATURATED] =
        {":DEVIATION,CEILING, with a deviation from 0.3 to 20 pixels", 2, false, {0.3, -1e30}, {20, 1e30}},
    [DEGRADE_QUANTISED] = {":STEP, above 0", 1, false, {1e-30}, {1e30}},
    [DEGRADE_CODED] = {":PATTERNS, a whole number from 1 to 8", 1, true, {1}, {8}},
};

static const float TV_WEIGHT = 12, BLIND_NOISE = 1e3F;

bool degradation_parse(const char *text, Degradation *self, Error *error) {
    size_t length = strcspn(text, ":");
    DegradationKind kind = 0;
    while (kind < DEGRADATIONS &&
           (strlen(DEGRADATION_NAMES[kind]) != length || strncmp(text, DEGRADATION_NAMES[kind], length) != 0))
        kind++;
    if (kind == DEGRADATIONS)
        return FAIL(error,
                    "the problem must be denoise, inpaint, upsample, blur, motion, saturated, quantised, fourier, "
                    "coded or unknown, not '%.80s'",
                    text);
    self->kind = kind;
    const char *rest = text + length;
    bool fits = true;
    for (int i = 0; fits && i < FORMS[kind].count; i++) {
        double *value = &self->values[i];
        fits = *rest++ == (i ? ',' : ':') && number_next(&rest, value) && *value >= FORMS[kind].low[i] &&
               *value <= FORMS[kind].high[i] && (!FORMS[kind].whole || *value == floor(*value));
    }
    return (fits && !*rest) || FAIL(error, "the problem is written %s%s; not '%.80s'", DEGRADATION_NAMES[kind],
                                    FORMS[kind].count ? FORMS[kind].form : "", text);
}

bool degradation_size(const Degradation *self, const int size[2], bool reverse, int other[2], Error *error) {
    for (int axis = 0; axis < 2; axis++) {
        int coarser = self->kind == DEGRADE_UPSAMPLE ? (int)self->values[0] : 1;
        int finer = self->kind == DEGRADE_FOURIER         ? 2
                    : self->kind == DEGRADE_CODED && axis ? (int)self->values[0]
                                                          : 1,
            divisor = reverse ? finer : coarser;
        if (size[axis] % divisor)
            return FAIL(error, "the image's %s, %d, is no multiple of %d", axis ? "height" : "width", size[axis],
                        divisor);
        other[axis] = size[axis] / divisor * (reverse ? coarser : finer);
        if (self->kind == DEGRADE_INPAINT && self->values[axis] + self->values[axis + 2] > size[axis])
            return FAIL(error, "the box to inpaint does not lie within the image, which is %d x %d", size[0], size[1]);
    }
    return self->kind != DEGRADE_SATURATED || self->values[1] > self->black ||
           FAIL(error, "the ceiling must lie above black, which is %g", self->black);
}

static Operator *make_operator(const Degradation *self, const int size[2], Arena *arena) {
    const double *values = self->values;
    switch (self->kind) {
    case DEGRADE_FOURIER:
    case DEGRADE_CODED:
        return diffraction_create(size[1], size[0], self->kind == DEGRADE_CODED ? (int)values[0] : 0, arena);
    case DEGRADE_INPAINT:
        return filter_hole(size, (int[]){(int)values[0], (int)values[1], (int)values[2], (int)values[3]}, arena);
    case DEGRADE_BLUR:
    case DEGRADE_SATURATED:
        return filter_gaussian(size, values[0], arena);
    case DEGRADE_MOTION:
        return filter_motion(size, values[0], values[1] * M_PI / 180, arena);
    default:
        return filter_average(size, self->kind == DEGRADE_UPSAMPLE ? (int)values[0] : 1, arena);
    }
}

static size_t measured_count(const Degradation *self, const Operator *op) {
    return op->data_size / (degradation_is_diffraction(self) ? 2 : 1);
}
static float ceiling(const Degradation *self) { return (float)((self->values[1] - self->black) / self->unit); }

/* Magnitudes have no black level. */
static double measured_black(const Degradation *self) { return degradation_is_diffraction(self) ? 0 : self->black; }

bool degradation_simulate(const Degradation *self, const int size[2], const float *clean, Random random,
                          float *measured) {
    SCRATCH(scratch);
    Operator *op = make_operator(self, size, &scratch);
    float *image = op ? NEW(&scratch, float, operator_pixels(op)) : NULL,
          *data = op ? NEW(&scratch, float, op->data_size) : NULL;
    if (!image || !data)
        return false;
    for (size_t i = 0; i < operator_pixels(op); i++)
        image[i] = (float)((clean[i] - self->black) / self->unit);
    op->methods->forward(op, image, data);
    for (size_t i = 0; i < measured_count(self, op); i++) {
        double value = degradation_is_diffraction(self)  ? hypotf(data[2 * i], data[2 * i + 1])
                       : self->kind == DEGRADE_SATURATED ? ceiling(self) * tanhf(data[i] / ceiling(self))
                                                         : data[i];
        value = measured_black(self) + self->unit * value + fmax(self->noise, 0) * random_normal(&random);
        measured[i] =
            (float)(self->kind == DEGRADE_QUANTISED ? self->values[0] * round(value / self->values[0]) : value);
    }
    return true;
}

/* From the finest diagonal detail, which an image has little of (Donoho and Johnstone 1994). Blocks that are constant,
 * such as padding, say nothing. */
static bool estimate_noise(const float *image, const int size[2], float *noise) {
    SCRATCH(scratch);
    float *details = NEW(&scratch, float, (size_t)size[0] * size[1] / 4 + 1);
    size_t count = 0;
    for (size_t row = 0; details && row + 1 < (size_t)size[1]; row += 2)
        for (const float *a = image + row * size[0], *b = a + size[0], *end = b - 1; a < end; a += 2, b += 2)
            if (a[0] != a[1] || a[0] != b[0] || a[0] != b[1])
                details[count++] = fabsf(a[0] - a[1] - b[0] + b[1]) / 2;
    double median = count ? vector_quantile(details, count, 0.5) : 0, shortfall = 0;
    for (size_t i = 0; i < count; i++)
        shortfall += fmax(median - details[i], 0);
    /* The mean of the smaller half: unlike a quantile, it does not move in steps for whole numbers. */
    *noise = count ? (float)((median - 2 * shortfall / (double)count) / 0.3247) : 0;
    return details;
}

typedef struct {
    Problem problem;
    float black;
} ImageProblem;

static void to_pixels(const Problem *problem, const float *image, float *pixels) {
    for (size_t i = 0; i < operator_pixels(problem->op); i++)
        pixels[i] = (float)problem->pixel_scale * image[i] + ((const ImageProblem *)problem)->black;
}

/* `observed` becomes the data where the likelihood leaves them linear. */
static bool set_measurements(const Degradation *self, Problem *problem, float *observed, float noise) {
    Operator *op = problem->op;
    size_t count = measured_count(self, op), seen = count;
    float *variance = NEW(&problem->arena, float, op->data_size), *data = NEW(&problem->arena, float, op->data_size);
    bool *is_filler = self->kind == DEGRADE_INPAINT ? NEW(&problem->arena, bool, count) : NULL;
    if (problem->arena.failed)
        return false;
    vector_fill(problem->backprojection, 1, operator_pixels(op));
    op->methods->forward(op, problem->backprojection, data);
    for (size_t i = 0; is_filler && i < count; i++) {
        seen -= is_filler[i] = data[i] == 0;
        observed[i] = is_filler[i] ? 0 : observed[i];
    }
    noise = self->kind == DEGRADE_UNKNOWN
                ? BLIND_NOISE
                : noise + (float)(OPERATOR_ERROR * vector_norm(observed, count) / sqrt((double)count)) + 1e-6F;
    Likelihood *likelihood = &problem->likelihood;
    if (self->kind == DEGRADE_SATURATED)
        *likelihood = (Likelihood){LIKELIHOOD_SATURATED, observed, NULL, ceiling(self), noise, 0};
    if (self->kind == DEGRADE_QUANTISED)
        *likelihood =
            (Likelihood){LIKELIHOOD_QUANTISED, observed, NULL, (float)(self->values[0] / self->unit), noise, 1};
    if (degradation_is_diffraction(self))
        *likelihood = (Likelihood){
            LIKELIHOOD_MAGNITUDE, observed, NULL, 1, noise, (float)operator_pixels(op) / (float)op->data_size};
    noise = self->kind == DEGRADE_QUANTISED ? hypotf(noise, likelihood->scale / sqrtf(12)) : noise;
    vector_fill(variance, noise * noise, op->data_size);
    vector_fill(data, 0, op->data_size);
    for (size_t i = 0; i < count; i++)
        data[i * (op->data_size / count)] = observed[i];
    problem->measured = (Measurements){data, variance, degradation_is_diffraction(self) ? noise / sqrtf(2) : noise};
    problem->is_filler = is_filler;
    problem->density = MIN(1, (float)seen / (float)operator_pixels(op));
    return true;
}

static bool pose(const Degradation *self, const int size[2], const int measured_size[2], const float *measured,
                 Problem *problem) {
    Operator *op = problem->op = make_operator(self, size, &problem->arena);
    size_t count = (size_t)measured_size[0] * measured_size[1], pixels = (size_t)size[0] * size[1];
    float *observed = NEW(&problem->arena, float, count), noise = (float)(self->noise / self->unit);
    problem->direct = NEW(&problem->arena, float, pixels);
    problem->backprojection = NEW(&problem->arena, float, pixels);
    if (!op || problem->arena.failed)
        return false;
    for (size_t i = 0; i < count; i++)
        observed[i] = (float)((measured[i] - measured_black(self)) / self->unit);
    if (noise < 0 && (self->kind == DEGRADE_QUANTISED || degradation_is_diffraction(self)))
        noise = 0;
    if ((noise < 0 && !estimate_noise(observed, measured_size, &noise)) ||
        !set_measurements(self, problem, observed, noise))
        return false;
    if (degradation_is_diffraction(self) && !diffraction_retrieve(op, observed, problem->backprojection))
        return false;
    for (size_t i = 0, factor = size[0] / MIN(size[0], measured_size[0]);
         i < pixels && !degradation_is_diffraction(self); i++)
        problem->backprojection[i] = observed[i / size[0] / factor * measured_size[0] + i % size[0] / factor];
    problem->is_blind = self->kind == DEGRADE_UNKNOWN;
    problem->guess = self->kind == DEGRADE_INPAINT ? GUESS_TV : GUESS_BACKPROJECTION;
    bool is_noise_alone =
        self->kind == DEGRADE_DENOISE || self->kind == DEGRADE_QUANTISED || degradation_is_diffraction(self);
    problem->guess_error = is_noise_alone ? MAX(2.5F * problem->measured.noise, 0.03F) : 1;
    problem->tv_weight = TV_WEIGHT;
    problem->pixel_scale = self->unit;
    problem->to_pixels = to_pixels;
    to_pixels(problem, problem->backprojection, problem->direct);
    problem->direct_residual = problem_residual(problem, problem->backprojection);
    return true;
}

Problem *degradation_problem(const Degradation *self, const int size[2], const float *measured, Error *error) {
    int measured_size[2];
    if (!degradation_size(self, size, false, measured_size, error))
        return NULL;
    Arena arena = {0};
    ImageProblem *own = NEW(&arena, ImageProblem, 1);
    if (own)
        *own = (ImageProblem){{.arena = arena}, (float)self->black};
    if ((own && pose(self, size, measured_size, measured, &own->problem)) || OUT_OF_MEMORY(error))
        return &own->problem;
    problem_free((Problem *)own);
    return NULL;
}
