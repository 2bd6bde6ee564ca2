#include "calibration/perceptual.h"

#include <math.h>
#include <string.h>

#include "recon/engine.h"
#include "recon/numbers.h"
#include "recon/vectors.h"

enum { MAX_NAME = 32 };
static const double STABILISER = 1e-6;

static bool read_metadata(Perceptual *self, Error *error) {
    Graph *graph = self->graph;
    const char *formula = graph_property(graph, "conrecon.formula"),
               *weights = graph_property(graph, "conrecon.weights"), *format = graph_property(graph, "conrecon.format");
    self->name = graph_property(graph, "conrecon.metric");
    if (!formula || !weights || !self->name || !format || graph->input_count != 1)
        return FAIL(error, "it is not a feature network from training.perceptual");
    self->by_statistics = strcmp(formula, "dists") == 0;
    if (strcmp(format, "1") != 0 || (!self->by_statistics && strcmp(formula, "lpips") != 0))
        return FAIL(error, "this version does not know its format or its formula");
    if (!*self->name || strlen(self->name) > MAX_NAME ||
        self->name[strspn(self->name, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        return FAIL(error, "conrecon.metric must be up to %d small letters, digits and dashes", MAX_NAME);
    if (!(self->weights = NEW(&graph->arena, float, strlen(weights) / 2 + 1)))
        return OUT_OF_MEMORY(error);
    for (double weight; number_next(&weights, &weight) && fabs(weight) < 1e30;)
        self->weights[self->weight_count++] = (float)weight;
    return !*weights || FAIL(error, "conrecon.weights must be a list of numbers");
}

Perceptual *perceptual_load(const char *path, Error *error) {
    Graph *graph = graph_load(path, error);
    Perceptual *self = graph ? arena_copy(&graph->arena, &(Perceptual){.graph = graph}, 1, sizeof *self) : NULL;
    if (graph && (self ? read_metadata(self, error) : OUT_OF_MEMORY(error)))
        return self;
    if (graph)
        error_prefix(error, "%s", path);
    graph_free(graph);
    return NULL;
}

void perceptual_free(Perceptual *self) {
    if (self)
        graph_free(self->graph);
}

/* The weighted mean square of the difference between unit feature vectors. */
static double compare_directions(const float *a, const float *b, Shape shape, const float *weights) {
    size_t pixels = (size_t)shape.rows * shape.columns;
    double total = 0;
    for (size_t pixel = 0; pixel < pixels; pixel++, a += shape.channels, b += shape.channels) {
        float first = (float)(1 / (vector_norm(a, shape.channels) + 1e-10)),
              second = (float)(1 / (vector_norm(b, shape.channels) + 1e-10)), sum = 0;
        for (int c = 0; c < shape.channels; c++)
            sum += weights[c] * (first * a[c] - second * b[c]) * (first * a[c] - second * b[c]);
        total += sum;
    }
    return total / (double)pixels;
}

/* Each channel has a weight for the unlikeness of its means, and `half` later one for that of its variations. */
static double compare_statistics(const float *a, const float *b, Shape shape, const float *weights, int half) {
    SCRATCH(scratch);
    struct {
        double a, b, squares, product;
    } *sums = arena_allocate(&scratch, shape.channels, sizeof *sums);
    double pixels = (double)shape.rows * shape.columns, total = 0;
    for (size_t pixel = 0; sums && pixel < (size_t)pixels; pixel++)
        for (int c = 0; c < shape.channels; c++, a++, b++) {
            sums[c].a += *a;
            sums[c].b += *b;
            sums[c].squares += (double)*a * *a + (double)*b * *b;
            sums[c].product += (double)*a * *b;
        }
    for (int c = 0; sums && c < shape.channels; c++) {
        double product = sums[c].a * sums[c].b / (pixels * pixels),
               squares = (sums[c].a * sums[c].a + sums[c].b * sums[c].b) / (pixels * pixels);
        total += weights[c] * (1 - (2 * product + STABILISER) / (squares + STABILISER)) +
                 weights[half + c] * (1 - (2 * (sums[c].product / pixels - product) + STABILISER) /
                                              (sums[c].squares / pixels - squares + STABILISER));
    }
    return sums ? total : NAN;
}

static size_t size_of(Shape shape) { return (size_t)shape.channels * shape.rows * shape.columns; }

static bool show(Engine *engine, const float *image, size_t size, double peak, Error *error) {
    float *input = engine_input(engine, 0);
    for (size_t i = 0; i < size; i++)
        input[i] = (float)CLAMP(image[i] / peak, 0, 1);
    return engine_run(engine, error);
}

bool perceptual_distance(const Perceptual *self, int rows, int columns, const float *image, const float *other,
                         double peak, double *distance, Error *error) {
    SCRATCH(scratch);
    Shape shape = {1, rows, columns};
    size_t size = size_of(shape);
    int layers = self->graph->output_count, channels = 0;
    const float **own = NEW(&scratch, const float *, layers);
    Engine *engine = own || OUT_OF_MEMORY(error) ? engine_plan(self->graph, &shape, error) : NULL;
    bool done = engine && show(engine, image, size, peak, error);
    for (int layer = 0; done && layer < layers; layer++) {
        const float *features = engine_output(engine, layer, &shape);
        done = (own[layer] = arena_copy(&scratch, features, size_of(shape), sizeof *features)) || OUT_OF_MEMORY(error);
        channels += shape.channels;
    }
    done = done && (self->weight_count == channels * (1 + self->by_statistics) ||
                    FAIL(error, "the feature network's weights do not fit its %d channels", channels));
    done = done && show(engine, other, size, peak, error);
    *distance = 0;
    for (int layer = 0, first = 0; done && layer < layers; layer++, first += shape.channels) {
        const float *features = engine_output(engine, layer, &shape);
        *distance += self->by_statistics
                         ? compare_statistics(own[layer], features, shape, self->weights + first, channels)
                         : compare_directions(own[layer], features, shape, self->weights + first);
    }
    engine_free(engine);
    return done;
}
