#include "plugin/input/intake.h"

bool intake_header(Intake *intake, const char *xml, size_t length, Error *error) {
    Recording *recording = intake->options.recording;
    if (intake->scan)
        return FAIL(error, "there is a second header; one stream holds one scan");
    Scan *scan = intake->scan = scan_create(xml, length, intake->options.corrections, error);
    return scan &&
           (!intake->noise ||
            noise_borrow(&scan->noise, &scan->header, &intake->noise->noise, &intake->noise->header, &scan->arena) ||
            OUT_OF_MEMORY(error)) &&
           (!recording || (recording->xml = arena_print(&recording->arena, "%.*s", (int)length, xml)) ||
            OUT_OF_MEMORY(error));
}

bool intake_row(Intake *intake, const Acquisition *row, Error *error) {
    Recording *recording = intake->options.recording;
    if (!intake->scan)
        return FAIL(error, "a readout came before the header");
    if (intake->options.on_row)
        intake->options.on_row(intake->options.context, false);
    if (intake->noise_only && !(row->head.flags & FLAG(IS_NOISE_MEASUREMENT)))
        return true;
    if (!scan_add(intake->scan, row, error))
        return false;
    if (!recording)
        return true;
    Arena *arena = &recording->arena;
    Acquisition copy = *row;
    if (!budget_take(&intake->scan->budget, sizeof copy + sizeof(float) * (row->floats + row->trajectory_floats),
                     error))
        return false;
    copy.data = arena_copy(arena, row->data, row->floats, sizeof(float));
    copy.trajectory = arena_copy(arena, row->trajectory, row->trajectory_floats, sizeof(float));
    recording->rows = arena_grow(arena, recording->rows, recording->count, &recording->capacity, sizeof copy);
    if (arena->failed)
        return OUT_OF_MEMORY(error);
    recording->rows[recording->count++] = copy;
    return true;
}
