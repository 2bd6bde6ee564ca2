#include "plugin/noise.h"

#include <string.h>

#include "mri/coils.h"

struct NoiseRow {
    struct NoiseRow *next;
    const float *samples;
    int channels, count;
    float dwell;
};

bool noise_add(Noise *noise, Arena *arena, Readout readout, float dwell) {
    if (noise->is_borrowed)
        *noise = (Noise){0};
    struct NoiseRow row = {noise->rows, readout.samples, readout.channels, readout.count, dwell},
                    *kept = arena_copy(arena, &row, 1, sizeof row);
    noise->rows = kept ? kept : noise->rows;
    noise->count += kept != NULL;
    noise->bytes += sizeof(Complex) * readout.channels * readout.count;
    return kept;
}

static bool match_coils(const Header *header, const Header *from, int *sources) {
    for (int coil = 0; coil < header->coil_count; coil++) {
        int matches = 0;
        for (int other = 0; other < from->coil_count; other++)
            if (strcmp(header->coil_names[coil], from->coil_names[other]) == 0 && ++matches)
                sources[coil] = other;
        if (matches != 1)
            return false;
    }
    return header->coil_count;
}

/* The rows keep their order, and with it that of the sums. */
bool noise_borrow(Noise *noise, const Header *header, const Noise *from, const Header *from_header, Arena *arena) {
    int *sources = NEW(arena, int, header->coil_count);
    bool named = sources && match_coils(header, from_header, sources);
    *noise = (Noise){.is_borrowed = true};
    struct NoiseRow **end = &noise->rows;
    for (const struct NoiseRow *row = from->rows; row; row = row->next, end = &(*end)->next, noise->count++) {
        bool reorders = named && row->channels == from_header->coil_count;
        size_t channels = reorders ? header->coil_count : row->channels, floats = (size_t)2 * row->count;
        float *samples = NEW(arena, float, channels *floats);
        if (!samples ||
            !(*end = arena_copy(arena, &(struct NoiseRow){NULL, samples, (int)channels, row->count, row->dwell}, 1,
                                sizeof *row)))
            return false;
        for (size_t channel = 0; channel < channels; channel++)
            memcpy(samples + channel * floats, row->samples + (reorders ? (size_t)sources[channel] : channel) * floats,
                   floats * sizeof *samples);
    }
    return true;
}

bool noise_whiten(const Noise *noise, double dwell, double bandwidth, MriScan *mri, Arena *arena) {
    SCRATCH(scratch);
    NoiseReadout *readouts = NEW(&scratch, NoiseReadout, noise->count);
    int count = 0;
    for (const struct NoiseRow *row = noise->rows; readouts && row; row = row->next) {
        double ratio = row->dwell / dwell > 1e-4 && row->dwell / dwell < 1e4 ? row->dwell / dwell : 1;
        if (row->channels == mri->coils)
            readouts[count++] = (NoiseReadout){row->samples, row->count, (float)(ratio / bandwidth)};
    }
    return readouts && coils_whiten(mri, readouts, count, arena);
}
