#include "plugin/page.h"

#include <errno.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "recon/files.h"
#include "recon/vectors.h"

enum { MOST_PIXELS = 1 << 20, MOST_SIDE = 512, MOST_PLOT_BYTES = 1 << 20 }; /* the first, of each series */

__asm__(".pushsection .rodata\nPAGE_TEMPLATE: .incbin \"" CONRECON_PAGE "\"\n.byte 0\n.popsection");
extern const char PAGE_TEMPLATE[] __attribute__((visibility("hidden")));

/* What the page holds of each volume: every so many pixels and slices. */
typedef struct {
    int step, columns, rows, slices;
} Sampling;

static const char *base64(const void *bytes, size_t size, Arena *arena) {
    unsigned char *text = bytes ? NEW(arena, unsigned char, size / 3 * 4 + 5) : NULL;
    if (text)
        EVP_EncodeBlock(text, bytes, (int)size);
    return (const char *)text;
}

static int slice_shown(const Volume *volume, Sampling sampling, int index) {
    return (int)((2L * index + 1) * volume->slices / (2L * sampling.slices));
}

/* As 16-bit integers, in an element of their own. */
static json_t *write_pixels(FILE *file, const Series *series, const Volume *volume, Sampling sampling) {
    SCRATCH(scratch);
    size_t count = (size_t)sampling.slices * sampling.rows * sampling.columns;
    float *values = NEW(&scratch, float, count), *next = values, peak = 1e-30F;
    int16_t *stored = NEW(&scratch, int16_t, count);
    if (scratch.failed)
        return NULL;
    for (int row = 0; row < sampling.slices * sampling.rows; row++) {
        const float *in = volume_slice(volume, slice_shown(volume, sampling, row / sampling.rows)) +
                          (size_t)(row % sampling.rows) * sampling.step * volume->columns;
        for (size_t column = 0; column < (size_t)sampling.columns; column++, next++) {
            *next = in[column * sampling.step];
            peak = MAX(peak, fabsf(*next));
        }
    }
    for (size_t i = 0; i < count; i++)
        stored[i] = (int16_t)(values[i] / peak * INT16_MAX);
    const char *text = base64(stored, count * sizeof *stored, &scratch);
    fprintf(file, "<script type=\"text/plain\" class=\"pixels\">%s</script>\n", text ? text : "");
    return json_pack("{si ss? sf s[ff]}", "number", series->number % 10, "description", series->description, "slope",
                     (double)peak / INT16_MAX, "window", series->window[0], series->window[1]);
}

static json_t *describe(FILE *file, const Output *output, const char *plot, bool identifies, Arena *arena) {
    const Volume *grid = output->whole->volume;
    const Study *study = &output->study;
    int step = (MAX(grid->columns, grid->rows) + MOST_SIDE - 1) / MOST_SIDE;
    Sampling sampling = {step, (grid->columns + step - 1) / step, (grid->rows + step - 1) / step, 0};
    sampling.slices = MIN(grid->slices, MOST_PIXELS / (sampling.columns * sampling.rows));
    json_t *series = json_array(), *slices = json_array();
    for (int kind = 0, index = 0; kind < SERIES_OF_PHASE; kind++)
        if (output->whole[kind].volume)
            json_array_append_new(series,
                                  write_pixels(file, &output->series[index++], output->whole[kind].volume, sampling));
    for (int i = 0; i < sampling.slices; i++)
        json_array_append_new(slices, json_integer(slice_shown(grid, sampling, i) + 1));
    Error ignored;
    size_t size = 0;
    const void *picture = plot ? file_read(arena, plot, MOST_PLOT_BYTES, &size, &ignored) : NULL;
    return json_pack("{sO so so si si sf ss? ss? s{so* so* so* so* so*}}", "report", output->report, "series", series,
                     "slices", slices, "columns", sampling.columns, "rows", sampling.rows, "aspect",
                     grid->columns * grid->pixel[0] / (grid->rows * grid->pixel[1]), "verdict",
                     output_verdict(output, arena), "plot", base64(picture, size, arena), "facts", "Patient",
                     identifies ? json_string(study->patient_name) : NULL, "Patient ID",
                     identifies ? json_string(study->patient_id) : NULL, "Protocol", json_string(study->protocol),
                     "Vendor", json_string(study->vendor), "Scanner", json_string(study->model));
}

bool page_write(const char *path, const Output *output, const char *plot, bool identifies, Error *error) {
    SCRATCH(scratch);
    FILE *file = fopen(path, "we");
    if (!file)
        return FAIL(error, "cannot write the page: %s", strerror(errno));
    const char *rest = strstr(PAGE_TEMPLATE, "<!-- data -->");
    fwrite(PAGE_TEMPLATE, 1, rest - PAGE_TEMPLATE, file);
    json_t *data = describe(file, output, plot, identifies, &scratch);
    char *text = json_dumps(data, JSON_COMPACT);
    fputs("<script type=\"application/json\" id=\"data\">", file);
    for (const char *c = text; c && *c; c++) /* nothing in it can end the element */
        *c == '<' ? fputs("\\u003c", file) : fputc(*c, file);
    fprintf(file, "</script>%s", rest);
    bool written = text && !ferror(file);
    free(text);
    json_decref(data);
    return (fclose(file) == 0 && written) || FAIL(error, "cannot write the page: %s", strerror(errno));
}
