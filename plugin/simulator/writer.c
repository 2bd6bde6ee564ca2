#include "plugin/simulator/writer.h"

#include "recon/arena.h"

static void keep_quiet(const char *file, int line, const char *function, int code, const char *message) {
    (void)file, (void)line, (void)function, (void)code, (void)message;
}

static bool check(const Writer *writer, int status) {
    return status == ISMRMRD_NOERROR || FAIL(writer->error, "cannot write the scan: %s", ismrmrd_strerror(status));
}

static const char *limits(Arena *arena, const char *name, int count) {
    return arena_print(arena, "<%s><minimum>0</minimum><maximum>%d</maximum><center>%d</center></%s>", name, count - 1,
                       count / 2, name);
}

bool writer_open(Writer *writer, const char *path, int steps, const char *trajectory) {
    SCRATCH(scratch);
    const Volume *volume = writer->volume;
    const char *space = arena_print(&scratch,
                                    "<matrixSize><x>%d</x><y>%d</y><z>1</z></matrixSize>"
                                    "<fieldOfView_mm><x>%.9g</x><y>%.9g</y><z>%.9g</z></fieldOfView_mm>",
                                    volume->columns, volume->rows, volume->columns * volume->pixel[0],
                                    volume->rows * volume->pixel[1], volume->thickness);
    const char *header = arena_print(
        &scratch,
        "<?xml version=\"1.0\"?>\n<ismrmrdHeader xmlns=\"http://www.ismrm.org/ISMRMRD\">\n"
        "<acquisitionSystemInformation><systemVendor>simulated</systemVendor>"
        "<receiverChannels>%d</receiverChannels></acquisitionSystemInformation>\n"
        "<experimentalConditions><H1resonanceFrequency_Hz>63870000</H1resonanceFrequency_Hz></experimentalConditions>\n"
        "<encoding>\n<encodedSpace>%s</encodedSpace>\n<reconSpace>%s</reconSpace>\n"
        "<encodingLimits>%s%s</encodingLimits>\n%s\n</encoding>\n</ismrmrdHeader>\n",
        writer->channels, space, space, limits(&scratch, "kspace_encoding_step_1", steps),
        limits(&scratch, "slice", volume->slices), trajectory);
    ismrmrd_set_error_handler(keep_quiet);
    return check(writer, ismrmrd_init_dataset(&writer->dataset, path, "dataset")) &&
           (!scratch.failed || OUT_OF_MEMORY(writer->error)) &&
           check(writer, ismrmrd_open_dataset(&writer->dataset, true)) &&
           check(writer, ismrmrd_write_header(&writer->dataset, header));
}

bool writer_close(Writer *writer) {
    return !writer->dataset.filename || ismrmrd_close_dataset(&writer->dataset) == ISMRMRD_NOERROR;
}

bool writer_add(Writer *writer, int slice, int step, float angle, const Complex *samples) {
    ISMRMRD_Acquisition acquisition = {.data = (Complex *)samples};
    ISMRMRD_AcquisitionHeader *head = &acquisition.head;
    ismrmrd_init_acquisition_header(head);
    head->scan_counter = writer->rows++;
    head->number_of_samples = writer->samples;
    head->center_sample = writer->samples / 2;
    head->active_channels = head->available_channels = writer->channels;
    head->sample_time_us = 5;
    head->flags = slice < 0 ? 1ULL << (ISMRMRD_ACQ_IS_NOISE_MEASUREMENT - 1) : 0;
    head->idx.slice = slice < 0 ? 0 : slice;
    head->idx.kspace_encode_step_1 = step;
    head->user_float[0] = angle;
    const Frame *frame = &writer->volume->frames[head->idx.slice];
    for (int axis = 0; axis < 3; axis++) {
        head->position[axis] = (float)(frame->corner[axis] + volume_centre_offset(writer->volume, frame, axis));
        head->read_dir[axis] = (float)frame->across[axis];
        head->phase_dir[axis] = (float)frame->down[axis];
        head->slice_dir[axis] = (float)frame->normal[axis];
    }
    return check(writer, ismrmrd_append_acquisition(&writer->dataset, &acquisition));
}
