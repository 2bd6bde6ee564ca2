#include "plugin/header.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "plugin/xml.h"
#include "recon/numbers.h"

const char *const MODALITY_NAMES[3] = {"ct", "mri", NULL};

static const NumberRule MATRIX = {1, 2 * MAX_MATRIX, true, NAN}, LENGTH = {1e-6, 1e6, false, NAN};

static double number(Xml *xml, xmlNode *node, const char *path, NumberRule rule) {
    return xml_number(xml, xml_text(xml, node, path), path, rule);
}

/* Descriptive values never stop a reconstruction. */
static double remark(Xml *xml, xmlNode *node, const char *path) {
    double value;
    return number_parse(xml_text(xml, node, path), &value) && value > 0 && value < 1e15 ? value : 0;
}

static void read_study(Xml *xml, xmlNode *root, Study *out) {
    xmlNode *subject = xml_find(root, "subjectInformation"), *study = xml_find(root, "studyInformation");
    xmlNode *measurement = xml_find(root, "measurementInformation"),
            *system = xml_find(root, "acquisitionSystemInformation");
    *out = (Study){.patient_name = xml_text(xml, subject, "patientName"),
                   .patient_id = xml_text(xml, subject, "patientID"),
                   .birth_date = xml_text(xml, subject, "patientBirthdate"),
                   .sex = xml_text(xml, subject, "patientGender"),
                   .weight_kg = remark(xml, subject, "patientWeight_kg"),
                   .date = xml_text(xml, study, "studyDate"),
                   .time = xml_text(xml, study, "studyTime"),
                   .id = xml_text(xml, study, "studyID"),
                   .accession = xml_text(xml, study, "accessionNumber"),
                   .referrer = xml_text(xml, study, "referringPhysicianName"),
                   .description = xml_text(xml, study, "studyDescription"),
                   .uid = xml_text(xml, study, "studyInstanceUID"),
                   .patient_position = xml_text(xml, measurement, "patientPosition"),
                   .series_date = xml_text(xml, measurement, "seriesDate"),
                   .series_time = xml_text(xml, measurement, "seriesTime"),
                   .protocol = xml_text(xml, measurement, "protocolName"),
                   .frame_uid = xml_text(xml, measurement, "frameOfReferenceUID"),
                   .vendor = xml_text(xml, system, "systemVendor"),
                   .model = xml_text(xml, system, "systemModel"),
                   .institution = xml_text(xml, system, "institutionName"),
                   .station = xml_text(xml, system, "stationName"),
                   .field_strength = remark(xml, system, "systemFieldStrength_T"),
                   .frequency_hz = remark(xml, root, "experimentalConditions/H1resonanceFrequency_Hz"),
                   .repetition_ms = remark(xml, root, "sequenceParameters/TR"),
                   .echo_ms = remark(xml, root, "sequenceParameters/TE"),
                   .flip_degrees = remark(xml, root, "sequenceParameters/flipAngle_deg")};
}

typedef struct {
    int matrix[2];
    double pixel[2];
} Space;

static Space read_space(Xml *xml, xmlNode *encoding, const char *name) {
    Space space;
    char path[64];
    for (int axis = 0; axis < 2; axis++) {
        snprintf(path, sizeof path, "%s/matrixSize/%c", name, 'x' + axis);
        space.matrix[axis] = (int)number(xml, encoding, path, MATRIX);
        snprintf(path, sizeof path, "%s/fieldOfView_mm/%c", name, 'x' + axis);
        space.pixel[axis] = number(xml, encoding, path, LENGTH) / space.matrix[axis];
    }
    snprintf(path, sizeof path, "%s/matrixSize/z", name);
    if (number(xml, encoding, path, (NumberRule){0, 65535, true, 1}) > 1)
        XML_FAIL(xml, "3D scans are not supported (%s is above 1)", path);
    return space;
}

/* Writers mix up long and double parameters, so either kind serves. */
static double parameter(Xml *xml, xmlNode *description, const char *name, NumberRule rule) {
    const char *kinds[] = {"userParameterLong", "userParameterDouble"}, *text = "";
    for (int kind = 0; kind < COUNT(kinds); kind++)
        for (xmlNode *node = xml_find(description, kinds[kind]); node; node = xml_next_named(node)) {
            if (strcmp(xml_text(xml, node, "name"), name) != 0)
                continue;
            if (*text && strcmp(text, xml_text(xml, node, "value")) != 0)
                XML_FAIL(xml, "the header gives %s twice, with different values", name);
            text = xml_text(xml, node, "value");
        }
    return xml_number(xml, text, name, rule);
}

static void read_ct(Xml *xml, xmlNode *description, Space image, Header *header) {
    CtGeometry *geometry = &header->ct.geometry;
    *geometry =
        (CtGeometry){.columns = image.matrix[0], .rows = image.matrix[1], .pixel = {image.pixel[0], image.pixel[1]}};
    while (BEAM_NAMES[geometry->beam] && strcmp(header->trajectory + strlen("ct-"), BEAM_NAMES[geometry->beam]) != 0)
        geometry->beam++;
    if (!BEAM_NAMES[geometry->beam])
        XML_FAIL(xml, "the CT geometry '%.40s' is not supported", header->trajectory);
    if (parameter(xml, description, "ct_convention", (NumberRule){1, 1e6, true, NAN}) != 1)
        XML_FAIL(xml, "only ct_convention 1 is supported");
    geometry->pitch = parameter(xml, description, "detector_pitch_mm", LENGTH);
    geometry->centre = parameter(xml, description, "detector_center", (NumberRule){0, 65535, false, NAN});
    if (geometry->beam != BEAM_PARALLEL) {
        geometry->source_to_axis = parameter(xml, description, "source_to_isocenter_mm", LENGTH);
        geometry->source_to_detector = parameter(xml, description, "source_to_detector_mm", LENGTH);
    }
    header->ct.mu_water = parameter(xml, description, "mu_water_per_mm", LENGTH);
    header->ct.photons = parameter(xml, description, "photons_per_ray", (NumberRule){0, 1e30, false, 0});
}

static void read_mri(Xml *xml, xmlNode *encoding, Space image, Header *header) {
    Space encoded = read_space(xml, encoding, "encodedSpace");
    for (int axis = 0; axis < 2; axis++) {
        header->mri.encoded[axis] = encoded.matrix[axis];
        header->mri.matrix[axis] = image.matrix[axis];
        if (fabs(encoded.pixel[axis] / image.pixel[axis] - 1) > 0.005 || image.matrix[axis] > encoded.matrix[axis])
            XML_FAIL(xml,
                     "interpolating from encodedSpace (%d pixels of %g mm along %c) to reconSpace (%d of %g mm) is not "
                     "supported",
                     encoded.matrix[axis], encoded.pixel[axis], 'x' + axis, image.matrix[axis], image.pixel[axis]);
        header->grid.pixel[axis] = encoded.pixel[axis];
    }
    int middle = encoded.matrix[1] / 2;
    header->mri.centre_step = (int)number(xml, encoding, "encodingLimits/kspace_encoding_step_1/center",
                                          (NumberRule){0, 65535, true, middle});
    const char *mode = xml_text(xml, encoding, "parallelImaging/calibrationMode");
    header->separate_calibration = strcmp(mode, "separate") == 0 || strcmp(mode, "external") == 0;
}

static int stated_count(Xml *xml, xmlNode *encoding, const char *counter) {
    static const NumberRule COUNTER = {0, 65535, true, 0};
    char path[64];
    snprintf(path, sizeof path, "encodingLimits/%s/minimum", counter);
    int low = (int)number(xml, encoding, path, COUNTER);
    snprintf(path, sizeof path, "encodingLimits/%s/maximum", counter);
    int high = (int)number(xml, encoding, path, COUNTER);
    return xml_find(encoding, path) && high >= low ? high - low + 1 : 0;
}

static void read_encoding(Xml *xml, xmlNode *encoding, Header *header) {
    const char *trajectory = xml_text(xml, encoding, "trajectory"),
               *identifier = xml_text(xml, encoding, "trajectoryDescription/identifier");
    bool ct = strncmp(identifier, "ct-", strlen("ct-")) == 0;
    if (!*trajectory)
        XML_FAIL(xml, "the header lacks encoding/trajectory");
    if (!ct && strcmp(trajectory, "cartesian") != 0)
        XML_FAIL(xml, "the trajectory '%.40s' is not supported: only Cartesian MRI and parallel or fan-beam CT are",
                 trajectory);
    header->trajectory = ct ? identifier : trajectory;
    Space image = read_space(xml, encoding, "reconSpace");
    for (int axis = 0; axis < 2; axis++)
        if (image.matrix[axis] < 8 || image.matrix[axis] > MAX_MATRIX)
            XML_FAIL(xml, "reconSpace/matrixSize/%c is %d; it must be from 8 to %d", 'x' + axis, image.matrix[axis],
                     MAX_MATRIX);
    header->grid = (Volume){.modality = ct ? MODALITY_CT : MODALITY_MRI,
                            .columns = image.matrix[0],
                            .rows = image.matrix[1],
                            .pixel = {image.pixel[0], image.pixel[1]},
                            .thickness = remark(xml, encoding, "reconSpace/fieldOfView_mm/z")};
    header->stated_slices = stated_count(xml, encoding, "slice");
    header->averages = stated_count(xml, encoding, "average");
    header->averages += !header->averages;
    if (ct)
        read_ct(xml, xml_find(encoding, "trajectoryDescription"), image, header);
    else
        read_mri(xml, encoding, image, header);
}

static void read_user_parameters(Xml *xml, xmlNode *list, Header *header) {
    if (!(header->parameters = NEW(xml->arena, UserParameter, xmlChildElementCount(list))))
        XML_FAIL(xml, "out of memory");
    for (xmlNode *node = xmlFirstElementChild(list); node && !xml->failed; node = xmlNextElementSibling(node))
        header->parameters[header->parameter_count++] =
            (UserParameter){xml_text(xml, node, "name"), xml_text(xml, node, "value")};
}

bool header_parse(const char *text, size_t length, Arena *arena, Header *header, Error *error) {
    Xml xml = {.arena = arena, .error = error};
    xmlNode *root = xml_open(&xml, text, length);
    *header = (Header){0};
    if (root && strcmp((const char *)root->name, "ismrmrdHeader") != 0)
        XML_FAIL(&xml, "the XML header's root is not ismrmrdHeader");
    read_study(&xml, root, &header->study);
    read_encoding(&xml, xml_find(root, "encoding"), header);
    read_user_parameters(&xml, xml_find(root, "userParameters"), header);
    double bandwidth = remark(&xml, root, "acquisitionSystemInformation/relativeReceiverNoiseBandwidth");
    header->noise_bandwidth = bandwidth > 0.1 && bandwidth < 10 ? bandwidth : 1;
    xml_close(&xml);
    return !xml.failed;
}
