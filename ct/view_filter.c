#include "ct/view_filter.h"

#include <omp.h>
#include <string.h>

#include "ct/device_loops.h"

bool view_filter_init(ViewFilter *filter, int cells, Arena *arena) {
    *filter = (ViewFilter){.cells = cells, .length = 16, .threads = omp_get_max_threads()};
    while (filter->length < 2 * cells)
        filter->length *= 2;
    if (filter->length > 32 && filter->length / 8 * 5 >= 2 * cells)
        filter->length = filter->length / 8 * 5;
    filter->response = NEW(arena, float, filter->length);
    filter->work = NEW(arena, Complex, (size_t)filter->threads * 2 * filter->length);
    filter->fft = fft_plan(filter->length);
    return filter->fft && !arena->failed;
}

/* The response is real, so two views travel as the parts of one complex row. */
void view_filter_apply_alone(const ViewFilter *filter, float *sinogram, int views, int thread) {
    int cells = filter->cells, length = filter->length;
    Complex *row = filter->work + (size_t)thread * 2 * length, *spectrum = row + length;
    for (int view = 0; view < views; view += 2) {
        float *first = sinogram + (size_t)view * cells, *second = view + 1 < views ? first + cells : first;
        for (int cell = 0; cell < cells; cell++)
            row[cell] = __builtin_complex(first[cell], second[cell]);
        memset(row + cells, 0, (length - cells) * sizeof *row);
        fft_forward(filter->fft, row, spectrum);
        for (int i = 0; i < length; i++)
            spectrum[i] *= filter->response[i];
        fft_inverse(filter->fft, spectrum, row);
        float scale = 1 / (float)length;
        for (int cell = 0; cell < cells; cell++)
            second[cell] = scale * cimagf(row[cell]);
        for (int cell = 0; cell < cells; cell++)
            first[cell] = scale * crealf(row[cell]);
    }
}

/* A device keeps its own failures. */
static void apply_on_device(const ViewFilter *filter, float *sinogram, size_t views) {
    SCRATCH(scratch);
    size_t length = filter->length, cells = filter->cells;
    float *wide = array_new(&scratch, 2 * views * length),
          *response = array_from(&scratch, filter->response, length * sizeof(float));
    if (scratch.failed)
        return;
    MAP(widen_loop, views, cells, wide, sinogram, cells, length, false);
    current_device->transform(wide, views, filter->length, false);
    MAP(respond_loop, views, 2 * length, wide, response, length);
    current_device->transform(wide, views, filter->length, true);
    MAP(widen_loop, views, cells, wide, sinogram, cells, length, true);
}

void view_filter_apply(const ViewFilter *filter, float *sinogram, int views) {
    if (current_device) {
        apply_on_device(filter, sinogram, views);
        return;
    }
#pragma omp parallel for num_threads(filter->threads)
    for (int view = 0; view < views; view += 2)
        view_filter_apply_alone(filter, sinogram + (size_t)view * filter->cells, view + 1 < views ? 2 : 1,
                                omp_get_thread_num());
}
