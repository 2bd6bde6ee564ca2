/* The graph is also planned and run. A second try has the checksum put right, so that a model's metadata are read. */
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "recon/engine.h"
#include "recon/model.h"
#include "recon/vectors.h"
#include "tests/fuzz/support.h"

static void run(const Graph *graph) {
    SCRATCH(scratch);
    Error error;
    Shape *shapes = NEW(&scratch, Shape, graph->input_count);
    for (int i = 0; i < graph->input_count; i++)
        shapes[i] = (Shape){(int)CLAMP(graph->tensors[graph->inputs[i]].dims[1], 1, 16), 8, 8};
    Engine *engine = engine_plan(graph, shapes, &error);
    if (engine)
        engine_run(engine, &error);
    engine_free(engine);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    SCRATCH(scratch);
    Error error;
    Graph *graph = graph_load(as_file(bytes, size), &error);
    if (graph)
        run(graph);
    graph_free(graph);
    char *mended = NEW(&scratch, char, size + 1);
    if (size > 8) {
        snprintf(mempcpy(mended, bytes, size - 8), 9, "%08x", (unsigned)crc32_z(0, bytes, size - 8));
        model_free(model_load(as_file(mended, size), &error));
    }
    return 0;
}
