#include "plugin/simulator/simulator.h"

bool simulation_write(const char *path, void *context, Error *error) {
    const Simulation *simulation = context;
    Writer writer = {.volume = simulation->volume, .error = error};
    bool written = writer.volume->modality == MODALITY_CT
                       ? simulate_ct(&writer, path, simulation->ct, simulation->random)
                       : simulate_mri(&writer, path, simulation->mri, simulation->random);
    bool closed = writer_close(&writer);
    return written && (closed || FAIL(error, "cannot finish writing the scan"));
}
