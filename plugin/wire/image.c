#include "plugin/wire/image.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "plugin/placement.h"
#include "plugin/stacks.h"
#include "plugin/xml.h"
#include "recon/vectors.h"

static const char *const KIND_NAMES[] = {"CLASSICAL", "LEARNED", "STD_DEV", "PHASE", "COMPONENT"};

/* What is shown is slope * stored, and is `gain` times what DICOM holds. */
typedef struct {
    double gain, slope;
} Scale;

static double power_of_two_above(double value) { return exp2(ceil(log2(value))); }

/* A later slice may be brighter than the first. It then takes a slope, and is never clipped. */
static Scale choose_scale(const Picture *picture, size_t size, ImageFormat *format) {
    double peak = 0, top = exp2(format->bits) - 1, *gain = &format->gains[series_statistic(&picture->series) != NULL];
    for (size_t i = 0; format->integers && i < size; i++)
        peak = MAX(peak, fabsf(picture->pixels[i]));
    if (peak == 0)
        return (Scale){*gain ? *gain : 1, 1};
    if (picture->series.kind == SERIES_PHASE)
        return (Scale){1, power_of_two_above(M_PI / top)};
    if (volume_is_in_hu(picture->series.volume))
        return (Scale){1, series_statistic(&picture->series) ? power_of_two_above(peak / top)
                                                             : fmax(1, power_of_two_above(peak / INT16_MAX))};
    *gain = *gain ? *gain : 1 / power_of_two_above(2 * peak / top);
    return (Scale){*gain, fmax(1, power_of_two_above(peak * *gain / top))};
}

/* Gives the item, which may take more values. */
static xmlNode *put(xmlNode *root, const char *name, const char *value) {
    xmlNode *item = xmlNewChild(root, NULL, BAD_CAST "meta", NULL);
    xmlNewTextChild(item, NULL, BAD_CAST "name", BAD_CAST name);
    if (value)
        xmlNewTextChild(item, NULL, BAD_CAST "value", BAD_CAST value);
    return item;
}

static void add_number(xmlNode *item, double value) {
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    xmlNewTextChild(item, NULL, BAD_CAST "value", BAD_CAST text);
}

static void put_number(xmlNode *root, const char *name, double value) {
    if (isfinite(value))
        add_number(put(root, name, NULL), value);
}

static void put_round(xmlNode *root, const RoundReport *report, bool has_angles) {
    put_number(root, "conrecon_round", report->number);
    put(root, "conrecon_decision", DECISION_NAMES[report->decision]);
    put_number(root, "conrecon_fraction", (double)report->acquired / report->total);
    put_number(root, "conrecon_estimate", report->estimate);
    put_number(root, "conrecon_bound", report->bound);
    int count = round_next_count(report);
    xmlNode *steps = count ? put(root, "conrecon_next_steps", NULL) : NULL;
    xmlNode *angles = count && has_angles ? put(root, "conrecon_next_angles", NULL) : NULL;
    for (int i = 0; i < count; i++) {
        add_number(steps, report->steps[i]);
        if (angles)
            add_number(angles, report->positions[i]);
    }
}

static void put_display(xmlNode *root, const Picture *picture, Scale scale, bool integers) {
    const double *window = picture->series.window;
    double width = scale.gain * (window[1] - window[0]), centre = scale.gain * window[0] + width / 2;
    bool whole = integers || width >= 256; /* as the format wants, unless that would spoil the window */
    put_number(root, "WindowCenter", whole ? round(centre) : centre);
    put_number(root, "WindowWidth", whole ? ceil(width) : width);
    put_number(root, "RescaleSlope", scale.slope);
    put_number(root, "RescaleIntercept", 0);
    put_number(root, "conrecon_gain", scale.gain);
    put_number(root, "Keep_image_geometry", 1);
    xmlNode *row = put(root, "ImageRowDir", NULL), *column = put(root, "ImageColumnDir", NULL);
    for (int axis = 0; axis < 3; axis++) {
        add_number(row, picture->slice->frame.across[axis]);
        add_number(column, picture->slice->frame.down[axis]);
    }
}

static void put_origin(xmlNode *root, const Picture *picture, Arena *arena) {
    const Series *series = &picture->series;
    xmlNode *role = put(root, "DataRole", "Image"), *history = put(root, "ImageProcessingHistory", "CONRECON");
    if (volume_is_in_hu(series->volume) || series->kind >= SERIES_SPREAD)
        xmlNewTextChild(role, NULL, BAD_CAST "value", BAD_CAST "Quantitative");
    xmlNode *type = series_is_learned(series) ? put(root, "ImageType", NULL) : NULL;
    const char *marks[] = {KIND_NAMES[SERIES_LEARNED], series_statistic(series), NULL};
    for (const char **mark = marks; type && *mark; mark++) {
        xmlNewTextChild(type, NULL, BAD_CAST "value", BAD_CAST * mark);
        xmlNewTextChild(history, NULL, BAD_CAST "value", BAD_CAST * mark);
    }
    put(root, "SeriesDescription", series->description);
    put(root, "SequenceDescriptionAdditional", series_is_learned(series) ? "conrecon_learned" : "conrecon");
    put(root, "ImageComments",
        series->certificate ? arena_print(arena, "%s %s", series_notice(series), series->certificate)
                            : series_notice(series));
    put_number(root, "EchoTime", series->echo_ms > 0 ? series->echo_ms : NAN);
    put(root, "conrecon_kind", KIND_NAMES[series->kind]);
    put(root, "conrecon_derivation", series->derivation);
    if (series->certificate)
        put(root, "conrecon_certificate", series->certificate);
    if (picture->reason)
        put(root, "conrecon_reason", picture->reason);
}

static ISMRMRD_ImageHeader describe(const Picture *picture, bool integers, int attribute_length) {
    const ISMRMRD_AcquisitionHeader *first = &picture->slice->first;
    const Volume *grid = picture->series.volume;
    const Frame *frame = &picture->slice->frame;
    ISMRMRD_ImageHeader head = {.version = 1,
                                .data_type = integers ? ISMRMRD_SHORT : ISMRMRD_FLOAT,
                                .measurement_uid = first->measurement_uid,
                                .matrix_size = {grid->columns, grid->rows, 1},
                                .field_of_view = {(float)(grid->columns * grid->pixel[0]),
                                                  (float)(grid->rows * grid->pixel[1]), (float)grid->thickness},
                                .channels = 1,
                                .slice = first->idx.slice,
                                .contrast = first->idx.contrast,
                                .phase = first->idx.phase,
                                .repetition = first->idx.repetition,
                                .set = first->idx.set,
                                .acquisition_time_stamp = first->acquisition_time_stamp,
                                .image_type = picture->series.kind == SERIES_PHASE ? ISMRMRD_IMTYPE_PHASE
                                                                                   : ISMRMRD_IMTYPE_MAGNITUDE,
                                .image_index = picture->series.number == ROUND_SERIES && picture->round
                                                   ? picture->round->number
                                                   : stack_image_index(picture->scan, picture->slice, picture->plane),
                                .image_series_index = picture->series.number,
                                .user_int = {picture->slice->number, picture->plane},
                                .attribute_string_len = attribute_length};
    double position[3], handedness = placement_is_reversed(picture->slice) ? -1 : 1; /* a scanner sorts by its own */
    picture_position(picture, position);
    for (int axis = 0; axis < 3; axis++) {
        head.position[axis] = (float)position[axis];
        head.read_dir[axis] = (float)frame->across[axis];
        head.phase_dir[axis] = (float)frame->down[axis];
        head.slice_dir[axis] = (float)(handedness * frame->normal[axis]);
        head.patient_table_position[axis] = first->patient_table_position[axis];
        head.physiology_time_stamp[axis] = first->physiology_time_stamp[axis];
    }
    return head;
}

bool image_describe(const Picture *picture, ImageFormat *format, Arena *arena, ISMRMRD_Image *image) {
    size_t size = volume_slice_size(picture->series.volume);
    Scale scale = choose_scale(picture, size, format);
    int16_t *stored = format->integers ? NEW(arena, int16_t, size) : NULL;
    for (size_t i = 0; stored && i < size; i++)
        stored[i] = (int16_t)lrint(picture->pixels[i] * (scale.gain / scale.slope));

    xmlDoc *document = xmlNewDoc(BAD_CAST "1.0");
    xmlNode *root = xmlNewDocNode(document, NULL, BAD_CAST "ismrmrdMeta", NULL);
    xmlDocSetRootElement(document, root);
    put_origin(root, picture, arena);
    put_display(root, picture, scale, format->integers);
    if (picture->round)
        put_round(root, picture->round, scan_has_angles(picture->scan));
    xmlChar *attributes = NULL;
    int length = 0;
    xmlDocDumpMemory(document, &attributes, &length);
    xmlFreeDoc(document);

    *image = (ISMRMRD_Image){describe(picture, format->integers, length),
                             attributes ? arena_print(arena, "%s", attributes) : NULL,
                             stored ? stored : (void *)picture->pixels};
    xmlFree(attributes);
    return image->attribute_string && !arena->failed;
}

bool image_send(Channel *channel, const Picture *picture, ImageFormat *format) {
    SCRATCH(scratch);
    ISMRMRD_Image image;
    if (!image_describe(picture, format, &scratch, &image))
        return false;
    struct iovec parts[] = {
        {&(uint16_t){MESSAGE_IMAGE}, 2},
        {&image.head, sizeof image.head},
        {&(uint64_t){image.head.attribute_string_len}, 8},
        {image.attribute_string, image.head.attribute_string_len},
        {image.data, volume_slice_size(picture->series.volume) * (format->integers ? sizeof(int16_t) : sizeof(float))}};
    return channel_send(channel, parts, COUNT(parts));
}

static const char *attribute(Xml *xml, xmlNode *root, const char *name) {
    for (xmlNode *item = xml_find(root, "meta"); item; item = xml_next_named(item))
        if (strcmp(xml_text(xml, item, "name"), name) == 0)
            return xml_text(xml, item, "value");
    return NULL;
}

bool image_parse(const Message *message, const Volume *grid, Arena *arena, Series *series, const void **pixels,
                 Error *error) {
    const ISMRMRD_ImageHeader *head = &message->head.image;
    size_t length = message_number(head, sizeof *head, 8);
    Xml xml = {.arena = arena, .error = error};
    xmlNode *root = xml_open(&xml, message->body, length);
    const char *kind = attribute(&xml, root, "conrecon_kind");
    *series = (Series){head->image_series_index, SERIES_CLASSICAL, attribute(&xml, root, "SeriesDescription"),
                       attribute(&xml, root, "conrecon_derivation"),
                       .certificate = attribute(&xml, root, "conrecon_certificate")};
    xml_close(&xml);
    while (kind && series->kind < SERIES_COMPONENT && strcmp(kind, KIND_NAMES[series->kind]) != 0)
        series->kind++;
    *pixels = message->body + length;
    return (kind && series->description && series->derivation && head->data_type == ISMRMRD_FLOAT &&
            message->size - length == volume_slice_size(grid) * sizeof(float)) ||
           FAIL(error, "the server sent an image that is not conrecon's for this scan");
}
