#include "dicom/reading.hpp"

#include <cstring>
#include <dcmtk/dcmdata/dcspchrs.h>
#include <fstream>
#include <iconv.h>

#include "dicom/text.hpp"

namespace dicom {

// Private elements have no type in an implicit transfer syntax, and then come as bytes.
std::string raw_bytes(DcmElement *element) {
    Uint8 *bytes = nullptr;
    return element->getUint8Array(bytes).good() && bytes
               ? std::string(reinterpret_cast<char *>(bytes), element->getLength())
               : "";
}

DcmElement *find(DcmItem &data, Uint16 group, Uint16 number) {
    DcmElement *element = nullptr;
    return data.findAndGetElement(DcmTagKey(group, number), element).good() && element->getLength() ? element : nullptr;
}

std::string text_of(DcmElement *element) {
    OFString text;
    std::string value = !element ? ""
                        : element->isaString() && element->getOFStringArray(text).good()
                            ? std::string(text.data(), text.size())
                            : raw_bytes(element);
    return value.substr(0, value.find_last_not_of(std::string(" \0", 2)) + 1);
}

// Debian's DCMTK lacks the Japanese sets. iconv has them, once 8-bit katakana are behind their escape.
static std::string from_japanese(const std::string &value) {
    std::string escaped, converted(4 * value.size(), 0);
    for (char byte : value)
        escaped +=
            byte & 0x80 ? std::string("\033(I") + static_cast<char>(byte & 0x7f) + "\033(B" : std::string(1, byte);
    char *in = escaped.data(), *out = converted.data();
    size_t left = escaped.size(), room = converted.size();
    if (iconv_t converter = iconv_open("UTF-8", "ISO-2022-JP-2"); converter != reinterpret_cast<iconv_t>(-1)) {
        iconv(converter, &in, &left, &out, &room);
        iconv_close(converter);
    }
    return converted.substr(0, converted.size() - room);
}

std::string utf8(DcmDataset &data, const DcmTagKey &tag) {
    std::string value = text_of(find(data, tag.getGroup(), tag.getElement())),
                sets = text_of(find(data, 0x0008, 0x0005));
    if (sets.find("IR 87") != std::string::npos || sets.find("IR 159") != std::string::npos)
        return from_japanese(value);
    DcmSpecificCharacterSet converter;
    OFString converted;
    return converter.selectCharacterSet(data).good() &&
                   converter.convertString(value.data(), value.size(), converted, "\\^=").good()
               ? converted
               : value;
}

void read_study(DcmDataset &data, Arena *arena, Study &study) {
    study = dicom_blank_study();
    auto text = [&](const DcmTagKey &tag) {
        std::string value = dicom::text(utf8(data, tag).c_str(), 256);
        return arena_print(arena, "%s", value.c_str());
    };
    study.patient_name = text(DCM_PatientName);
    study.patient_id = text(DCM_PatientID);
    study.birth_date = text(DCM_PatientBirthDate);
    study.sex = text(DCM_PatientSex);
    study.date = text(DCM_StudyDate);
    study.time = text(DCM_StudyTime);
    study.id = text(DCM_StudyID);
    study.accession = text(DCM_AccessionNumber);
    study.uid = text(DCM_StudyInstanceUID);
    study.patient_position = text(DCM_PatientPosition);
    study.protocol = text(DCM_ProtocolName);
    study.referrer = text(DCM_ReferringPhysicianName);
    study.description = text(DCM_StudyDescription);
    study.frame_uid = text(DCM_FrameOfReferenceUID);
    study.vendor = text(DCM_Manufacturer);
    study.model = text(DCM_ManufacturerModelName);
}

bool looks_like_dicom(const char *path) {
    char start[132] = {};
    const char *dot = std::strrchr(path, '.');
    std::ifstream(path, std::ios::binary).read(start, sizeof start);
    return std::memcmp(start + 128, "DICM", 4) == 0 || (dot && strcasecmp(dot, ".dcm") == 0);
}

bool silence() {
    static const bool silenced = (OFLog::configure(OFLogger::OFF_LOG_LEVEL), true);
    return silenced;
}

} // namespace dicom

Study dicom_blank_study() {
    Study study{};
    for (const char **text :
         {&study.patient_name, &study.patient_id,  &study.birth_date,  &study.sex,       &study.patient_position,
          &study.date,         &study.time,        &study.id,          &study.accession, &study.referrer,
          &study.description,  &study.series_date, &study.series_time, &study.protocol,  &study.vendor,
          &study.model,        &study.institution, &study.station,     &study.uid,       &study.frame_uid})
        *text = "";
    return study;
}
