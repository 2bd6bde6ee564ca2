#include "plugin/header.h"

#include <string.h>

#include "plugin/encoding.h"

const char *const MODALITY_NAMES[3] = {"ct", "mri", NULL};

static void read_study(Xml *xml, xmlNode *root, Study *out) {
    xmlNode *subject = xml_find(root, "subjectInformation"), *study = xml_find(root, "studyInformation");
    xmlNode *measurement = xml_find(root, "measurementInformation"),
            *system = xml_find(root, "acquisitionSystemInformation");
    *out = (Study){.patient_name = xml_text(xml, subject, "patientName"),
                   .patient_id = xml_text(xml, subject, "patientID"),
                   .birth_date = xml_text(xml, subject, "patientBirthdate"),
                   .sex = xml_text(xml, subject, "patientGender"),
                   .weight_kg = xml_remark(xml, subject, "patientWeight_kg"),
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
                   .field_strength = xml_remark(xml, system, "systemFieldStrength_T"),
                   .frequency_hz = xml_remark(xml, root, "experimentalConditions/H1resonanceFrequency_Hz"),
                   .repetition_ms = xml_remark(xml, root, "sequenceParameters/TR"),

                   .flip_degrees = xml_remark(xml, root, "sequenceParameters/flipAngle_deg")};
}

/* Only the first must be sound: a fault in another matters when a readout refers to it. */
static void read_encodings(Xml *xml, xmlNode *node, Header *header) {
    Encoding *all = NEW(xml->arena, Encoding, MAX_SPACES);
    KSpace spaces[MAX_SPACES] = {{.fov = {0}}};
    if (!all)
        XML_FAIL(xml, "out of memory");
    for (int i = 0; all && i < MAX_SPACES && (node || !i); i++, node = xml_next_named(node)) {
        Xml lenient = {xml->arena, &(Error){.is_memory = false}, .document = xml->document};
        encoding_read(i ? &lenient : xml, node, &all[i]);
        header->encodings[i] = lenient.failed ? NULL : &all[i];
        spaces[i] = lenient.failed ? spaces[i] : all[i].mri.spaces[0];
    }
    for (int i = 0; all && i < MAX_SPACES; i++) {
        memcpy(all[i].mri.spaces, spaces, sizeof spaces);
        all[i].mri.space = i;
    }
    header->encoding = all ? all[0] : header->encoding;
}

static void read_echoes(Xml *xml, xmlNode *node, Header *header) {
    for (int i = 0; node && i < MAX_CONTRASTS; i++, node = xml_next_named(node))
        header->echo_ms[i] = xml_remark(xml, node, "");
}

static void read_noise_facts(Xml *xml, xmlNode *measurement, xmlNode *system, Header *header) {
    double bandwidth = xml_remark(xml, system, "relativeReceiverNoiseBandwidth");
    header->noise_bandwidth = bandwidth > 0.1 && bandwidth < 10 ? bandwidth : 1;
    header->measurement_id = xml_text(xml, measurement, "measurementID");
    header->noise_id = "";
    for (xmlNode *node = xml_find(measurement, "measurementDependency"); node; node = xml_next_named(node))
        if (strcasecmp(xml_text(xml, node, "dependencyType"), "noise") == 0)
            header->noise_id = xml_text(xml, node, "measurementID");
    if (!(header->coil_names = NEW(xml->arena, const char *, MAX_COILS)))
        XML_FAIL(xml, "out of memory");
    for (xmlNode *node = xml_find(system, "coilLabel"); node && !xml->failed && header->coil_count < MAX_COILS;
         node = xml_next_named(node))
        header->coil_names[header->coil_count++] = xml_text(xml, node, "coilName");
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
    read_encodings(&xml, xml_find(root, "encoding"), header);
    read_echoes(&xml, xml_find(root, "sequenceParameters/TE"), header);
    read_user_parameters(&xml, xml_find(root, "userParameters"), header);
    read_noise_facts(&xml, xml_find(root, "measurementInformation"), xml_find(root, "acquisitionSystemInformation"),
                     header);
    xml_close(&xml);
    return !xml.failed;
}
