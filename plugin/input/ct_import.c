#include "plugin/input/ct_import.h"

#include <math.h>
#include <stdio.h>

CtFacts ct_import_unknown(void) { return (CtFacts){.planes = 1, .pitch = NAN, NAN, NAN, NAN, NAN, NAN, NAN}; }

static xmlNode *add(xmlNode *parent, const char *name, const char *text) {
    return xmlNewTextChild(parent, NULL, BAD_CAST name, BAD_CAST text);
}

static void add_number(xmlNode *parent, const char *name, double value) {
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    add(parent, name, text);
}

static void add_study(xmlNode *root, const Study *study) {
    xmlNode *subject = add(root, "subjectInformation", NULL), *exam = add(root, "studyInformation", NULL);
    xmlNode *measurement = add(root, "measurementInformation", NULL),
            *system = add(root, "acquisitionSystemInformation", NULL);
    const struct {
        xmlNode *parent;
        const char *name, *text;
    } fields[] = {{subject, "patientName", study->patient_name},
                  {subject, "patientID", study->patient_id},
                  {subject, "patientBirthdate", study->birth_date},
                  {subject, "patientGender", study->sex},
                  {exam, "studyDate", study->date},
                  {exam, "studyTime", study->time},
                  {exam, "studyID", study->id},
                  {exam, "accessionNumber", study->accession},
                  {exam, "studyInstanceUID", study->uid},
                  {measurement, "patientPosition", study->patient_position},
                  {measurement, "protocolName", study->protocol},
                  {system, "systemVendor", study->vendor},
                  {system, "systemModel", study->model}};
    for (int i = 0; i < COUNT(fields); i++)
        add(fields[i].parent, fields[i].name, fields[i].text);
}

static void add_encoding(xmlNode *encoding, const CtFacts *facts) {
    xmlNode *space = add(encoding, "reconSpace", NULL), *matrix = add(space, "matrixSize", NULL),
            *fov = add(space, "fieldOfView_mm", NULL);
    for (const char *axis = "x\0y\0z\0"; *axis; axis += 2) {
        add_number(matrix, axis, *axis == 'z' ? facts->planes : facts->matrix);
        add_number(fov, axis, *axis == 'z' ? facts->planes * facts->thickness : facts->matrix * facts->pixel);
    }
    add(encoding, "trajectory", "other");
    xmlNode *description = add(encoding, "trajectoryDescription", NULL);
    add(description, "identifier", facts->identifier);
    const struct {
        const char *name;
        double value;
    } parameters[] = {{"ct_convention", 2},
                      {"detector_pitch_mm", facts->pitch},
                      {"detector_row_pitch_mm", facts->row_pitch},
                      {"detector_center", facts->centre},
                      {"detector_center_row", facts->centre_row},
                      {"source_to_isocenter_mm", facts->source_to_axis},
                      {"source_to_detector_mm", facts->source_to_detector},
                      {"mu_water_per_mm", facts->mu_water},
                      {"photon_counts", facts->has_counts},
                      {"lengths_in_pixels", facts->lacks_lengths}};
    for (int i = 0; i < COUNT(parameters); i++) {
        xmlNode *parameter = isnan(parameters[i].value) ? NULL : add(description, "userParameterDouble", NULL);
        add(parameter, "name", parameters[i].name);
        add_number(parameter, "value", parameters[i].value);
    }
}

bool ct_import_header(Intake *intake, const CtFacts *facts, Error *error) {
    xmlDoc *document = xmlNewDoc(BAD_CAST "1.0");
    xmlNode *root = xmlNewDocNode(document, NULL, BAD_CAST "ismrmrdHeader", NULL);
    xmlDocSetRootElement(document, root);
    add_study(root, &facts->study);
    add_encoding(add(root, "encoding", NULL), facts);
    xmlChar *text = NULL;
    int length = 0;
    xmlDocDumpMemoryEnc(document, &text, &length, "UTF-8");
    xmlFreeDoc(document);
    bool taken = text ? intake_header(intake, (const char *)text, length, error) : OUT_OF_MEMORY(error);
    xmlFree(text);
    return taken;
}

ISMRMRD_AcquisitionHeader ct_import_head(const CtFacts *facts, int view, double angle) {
    return (ISMRMRD_AcquisitionHeader){.version = 1,
                                       .number_of_samples = facts->cells,
                                       .active_channels = facts->rows,
                                       .read_dir = {1, 0, 0},
                                       .phase_dir = {0, 1, 0},
                                       .slice_dir = {0, 0, 1},
                                       .idx.kspace_encode_step_1 = view,
                                       .user_float = {(float)angle}};
}

bool ct_import_view(Intake *intake, ISMRMRD_AcquisitionHeader head, const float *values, size_t row_stride, float *work,
                    Error *error) {
    size_t cells = head.number_of_samples;
    for (size_t row = 0; row < head.active_channels; row++)
        for (size_t cell = 0; cell < cells; cell++)
            work[2 * (row * cells + cell)] = values[row * row_stride + cell];
    return intake_row(intake, &(Acquisition){head, .data = work, .floats = 2 * cells * head.active_channels}, error);
}
