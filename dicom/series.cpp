#include "dicom/series.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <dcmtk/dcmdata/dcostrmb.h>
#include <dcmtk/dcmdata/dctk.h>
#include <dcmtk/ofstd/ofuuid.h>
#include <fstream>
#include <openssl/sha.h>
#include <random>
#include <stdexcept>

#include "dicom/text.hpp"

namespace {

using dicom::decimals;
using dicom::text;

constexpr size_t SHORT_STRING = 16, LONG_STRING = 64, SHORT_TEXT = 1024;

void check(const OFCondition &status) {
    if (status.bad())
        throw std::runtime_error(status.text());
}

void put(DcmItem &item, const DcmTagKey &tag, const std::string &value) {
    check(item.putAndInsertString(tag, value.c_str()));
}

void put_if_known(DcmItem &item, const DcmTagKey &tag, const std::string &value) {
    if (!value.empty())
        put(item, tag, value);
}

std::string if_positive(double value) { return value > 0 ? decimals({value}) : ""; }

std::string new_uid() {
    char uid[UID_SIZE];
    dicom_new_uid(uid);
    return uid;
}

void put_study(DcmItem &data, const Study &study) {
    put(data, DCM_SpecificCharacterSet, "ISO_IR 192");
    put(data, DCM_PatientName, dicom::person_name(study.patient_name));
    put(data, DCM_PatientID, text(study.patient_id, LONG_STRING));
    put(data, DCM_PatientBirthDate, dicom::date(study.birth_date));
    put(data, DCM_PatientSex, dicom::one_of(study.sex, {"M", "F", "O"}));
    put_if_known(data, DCM_PatientWeight, if_positive(study.weight_kg));
    put(data, DCM_StudyInstanceUID, study.uid);
    put(data, DCM_StudyDate, dicom::date(study.date));
    put(data, DCM_StudyTime, dicom::time(study.time));
    put(data, DCM_StudyID, text(study.id, SHORT_STRING));
    put(data, DCM_AccessionNumber, text(study.accession, SHORT_STRING));
    put(data, DCM_ReferringPhysicianName, dicom::person_name(study.referrer));
    put_if_known(data, DCM_StudyDescription, text(study.description, LONG_STRING));
    put_if_known(data, DCM_SeriesDate, dicom::date(study.series_date));
    put_if_known(data, DCM_SeriesTime, dicom::time(study.series_time));
    put_if_known(data, DCM_ProtocolName, text(study.protocol, LONG_STRING));
    put(data, DCM_Manufacturer, text(study.vendor, LONG_STRING));
    put_if_known(data, DCM_ManufacturerModelName, text(study.model, LONG_STRING));
    put_if_known(data, DCM_InstitutionName, text(study.institution, LONG_STRING));
    put_if_known(data, DCM_StationName, text(study.station, SHORT_STRING));
    put(data, DCM_Laterality, "");
}

// A CT Image must state its pixel size, so an image without one is a Secondary Capture.
void put_modality(DcmItem &data, const Study &study, const Series &series) {
    bool ct = series.volume->modality == MODALITY_CT;
    put(data, DCM_Modality, ct ? "CT" : series.volume->modality == MODALITY_MRI ? "MR" : "OT");
    if (series.volume->lacks_lengths) {
        put(data, DCM_SOPClassUID, UID_SecondaryCaptureImageStorage);
        put(data, DCM_ConversionType, "WSD");
        put(data, DCM_PatientOrientation, "");
        return;
    }
    put(data, DCM_SOPClassUID, ct ? UID_CTImageStorage : UID_MRImageStorage);
    put(data, DCM_FrameOfReferenceUID, study.frame_uid);
    put(data, DCM_PositionReferenceIndicator, "");
    put(data, DCM_PatientPosition,
        dicom::one_of(study.patient_position, {"HFP", "HFS", "HFDR", "HFDL", "FFP", "FFS", "FFDR", "FFDL"}));
    put(data, DCM_PixelSpacing, decimals({series.volume->pixel[1], series.volume->pixel[0]}));
    put(data, DCM_SliceThickness, if_positive(series.volume->thickness));
    put(data, DCM_AcquisitionNumber, "");
    if (ct) {
        put(data, DCM_KVP, "");
        return;
    }
    put(data, DCM_ScanningSequence, "RM");
    put(data, DCM_SequenceVariant, "NONE");
    put(data, DCM_ScanOptions, series.moments && !std::isnan(series.moments->trigger_ms) ? "CG" : "");
    put(data, DCM_MRAcquisitionType, series.is_3d ? "3D" : "2D");
    put(data, DCM_RepetitionTime, if_positive(study.repetition_ms));
    put(data, DCM_EchoTime, if_positive(series.echo_ms));
    put_if_known(data, DCM_EchoNumbers, if_positive(series.echo));
    put(data, DCM_EchoTrainLength, "");
    put(data, DCM_InPlanePhaseEncodingDirection, "COL");
    put_if_known(data, DCM_FlipAngle, if_positive(study.flip_degrees));
    put_if_known(data, DCM_MagneticFieldStrength, if_positive(study.field_strength));
    put_if_known(data, DCM_ImagingFrequency, if_positive(study.frequency_hz / 1e6));
}

void put_origin(DcmItem &data, const Series &series, bool ct) {
    // An ORIGINAL CT image must be in HU.
    bool learned = series_is_learned(&series), derived = learned || series.is_derived || series.volume->lacks_water;
    std::string type = std::string(derived ? "DERIVED" : "ORIGINAL") +
                       (series.is_derived ? "\\SECONDARY\\" : "\\PRIMARY\\") +
                       (ct                            ? "AXIAL"
                        : series.kind == SERIES_PHASE ? "PHASE MAP"
                                                      : "OTHER");
    put(data, DCM_ImageType,
        type + (learned ? "\\LEARNED" : "") +
            (series_statistic(&series) ? std::string("\\") + series_statistic(&series) : ""));
    put(data, DCM_SeriesInstanceUID, new_uid());
    put(data, DCM_SeriesNumber, std::to_string(series.number));
    put(data, DCM_SeriesDescription, text(series.description, LONG_STRING));
    put(data, DCM_DerivationDescription, text(series.derivation, SHORT_TEXT));
    put(data, DCM_ContentQualification, "RESEARCH");
    std::string comment = series_notice(&series);
    put(data, DCM_ImageComments, series.certificate ? comment + " " + text(series.certificate, SHORT_TEXT) : comment);

    DcmItem *equipment = nullptr, *purpose = nullptr;
    check(data.findOrCreateSequenceItem(DCM_ContributingEquipmentSequence, equipment));
    put(*equipment, DCM_Manufacturer, "conrecon");
    put(*equipment, DCM_SoftwareVersions, CONRECON_VERSION);
    check(equipment->findOrCreateSequenceItem(DCM_PurposeOfReferenceCodeSequence, purpose));
    put(*purpose, DCM_CodeValue, "109102");
    put(*purpose, DCM_CodingSchemeDesignator, "DCM");
    put(*purpose, DCM_CodeMeaning, "Processing Equipment");
}

// Real values are slope * stored. CT images keep whole HU where they fit; all else uses the 15 bits.
double choose_slope(const Series &series, bool in_hu) {
    const Volume &volume = *series.volume;
    float peak = 0;
    for (size_t i = 0, count = volume.slices * volume_slice_size(&volume); i < count; i++)
        peak = std::max(peak, std::abs(volume.values[i]));
    return (in_hu && peak <= INT16_MAX) || peak == 0 ? 1 : std::exp2(std::ceil(std::log2(double{peak} / INT16_MAX)));
}

void put_pixel_format(DcmItem &data, const Series &series, double slope, bool is_signed) {
    const Volume &volume = *series.volume;
    put(data, DCM_SamplesPerPixel, "1");
    put(data, DCM_PhotometricInterpretation, "MONOCHROME2");
    put(data, DCM_Rows, std::to_string(volume.rows));
    put(data, DCM_Columns, std::to_string(volume.columns));
    put(data, DCM_BitsAllocated, "16");
    put(data, DCM_BitsStored, "16");
    put(data, DCM_HighBit, "15");
    put(data, DCM_PixelRepresentation, is_signed ? "1" : "0");
    put(data, DCM_RescaleSlope, decimals({slope}));
    put(data, DCM_RescaleIntercept, "0");
    put(data, DCM_RescaleType, volume_is_in_hu(&volume) ? "HU" : "US");
    double width = series.window[1] - series.window[0];
    put(data, DCM_WindowCenter, decimals({series.window[0] + width / 2}));
    put(data, DCM_WindowWidth, decimals({width}));
    if (width < 256) // the default function assumes whole values, and a width of at least 1
        put(data, DCM_VOILUTFunction, "LINEAR_EXACT");
}

void put_place(DcmItem &data, const Frame &frame) {
    put(data, DCM_ImagePositionPatient, decimals({frame.corner[0], frame.corner[1], frame.corner[2]}));
    put(data, DCM_ImageOrientationPatient,
        decimals({frame.across[0], frame.across[1], frame.across[2], frame.down[0], frame.down[1], frame.down[2]}));
    put(data, DCM_SliceLocation, decimals({dot3(frame.corner, frame.normal)}));
}

void put_moment(DcmItem &data, const Moment &moment, bool ct) {
    constexpr long long DAY_MS = 86400000;
    if (moment.repetition)
        put(data, DCM_AcquisitionNumber, std::to_string(moment.repetition));
    if (moment.frames > 1 && !ct) {
        put(data, DCM_TemporalPositionIdentifier, std::to_string(moment.frame));
        put(data, DCM_NumberOfTemporalPositions, std::to_string(moment.frames));
    }
    if (!std::isnan(moment.trigger_ms) && !ct)
        put(data, DCM_TriggerTime, decimals({moment.trigger_ms}));
    data.findAndDeleteElement(DCM_AcquisitionTime);
    if (!std::isnan(moment.seconds)) {
        long long ticks = std::llround(moment.seconds * 1e4) % (10 * DAY_MS), whole = ticks / 10000;
        char time[64];
        std::snprintf(time, sizeof time, "%02lld%02lld%02lld.%04lld", whole / 3600, whole / 60 % 60, whole % 60,
                      ticks % 10000);
        put(data, DCM_AcquisitionTime, time);
    }
}

void put_source(DcmItem &data, const SourceImage &source) {
    DcmItem *item = nullptr;
    data.findAndDeleteElement(DCM_SourceImageSequence);
    if (!dicom_is_uid(source.sop_class) || !dicom_is_uid(source.uid))
        return;
    check(data.findOrCreateSequenceItem(DCM_SourceImageSequence, item));
    put(*item, DCM_ReferencedSOPClassUID, source.sop_class);
    put(*item, DCM_ReferencedSOPInstanceUID, source.uid);
    put_if_known(*item, DCM_ReferencedFrameNumber, if_positive(source.frame));
}

void put_slice(DcmItem &data, const Series &series, int slice, double slope) {
    const Volume &volume = *series.volume;
    put(data, DCM_SOPInstanceUID, new_uid());
    put(data, DCM_InstanceNumber, std::to_string(slice + 1));
    if (!volume.lacks_lengths)
        put_place(data, volume.frames[slice]);
    if (series.sources)
        put_source(data, series.sources[slice]);
    if (series.moments)
        put_moment(data, series.moments[slice], volume.modality == MODALITY_CT);
    std::vector<Uint16> stored(volume_slice_size(&volume));
    const float *values = volume_slice(&volume, slice);
    for (size_t i = 0; i < stored.size(); i++) {
        double value = values[i] / slope;
        stored[i] = static_cast<Uint16>(static_cast<int>(value + std::copysign(0.5, value)));
    }
    check(data.putAndInsertUint16Array(DCM_PixelData, stored.data(), stored.size()));
}

// Not DcmFileFormat::saveFile, which misses a full disk when the last bytes are flushed.
void save(DcmFileFormat &file, const std::string &path) {
    std::vector<char> buffer(1 << 16);
    DcmOutputBufferStream stream(buffer.data(), static_cast<offile_off_t>(buffer.size()));
    std::ofstream out(path, std::ios::binary);
    file.transferInit();
    OFCondition status;
    do {
        status = file.write(stream, EXS_LittleEndianExplicit, EET_ExplicitLength, nullptr, EGL_withoutGL, EPD_noChange,
                            0, 0, 0, EWM_createNewMeta);
        void *bytes = nullptr;
        offile_off_t length = 0;
        stream.flushBuffer(bytes, length);
        out.write(static_cast<char *>(bytes), length);
    } while (status == EC_StreamNotifyClient);
    file.transferEnd();
    check(status);
    out.close();
    if (!out)
        throw std::runtime_error(std::strerror(errno));
}

void write_series(const std::string &folder, const Study &study, const Series &series) {
    bool ct = series.volume->modality == MODALITY_CT, is_attenuation = ct && !series_statistic(&series);
    const float *values = series.volume->values, *end = volume_slice(series.volume, series.volume->slices);
    double slope = choose_slope(series, is_attenuation && volume_is_in_hu(series.volume));
    DcmFileFormat file;
    DcmDataset &data = *file.getDataset();
    put_study(data, study);
    put_modality(data, study, series);
    put_origin(data, series, ct);
    put_pixel_format(data, series, slope, is_attenuation || *std::min_element(values, end) < 0);
    for (int slice = 0; slice < series.volume->slices; slice++) {
        char name[32];
        std::snprintf(name, sizeof name, "/%05d.dcm", slice + 1);
        put_slice(data, series, slice, slope);
        save(file, folder + name);
    }
}

} // namespace

void dicom_warm_up() { dcmDataDict.isDictionaryLoaded(); }

bool dicom_is_uid(const char *text) { return *text && DcmUniqueIdentifier::checkStringValue(text, "1").good(); }

// A UUID under the root 2.25 needs no registration, and these say nothing of the machine.
static void format_uid(OFUUID::BinaryRepresentation uuid, Uint8 version, char uid[UID_SIZE]) {
    uuid.value[6] = (uuid.value[6] & 0x0f) | version << 4;
    uuid.value[8] = (uuid.value[8] & 0x3f) | 0x80;
    OFString digits;
    std::snprintf(uid, UID_SIZE, "%s", OFUUID(uuid).toString(digits, OFUUID::ER_RepresentationOID).c_str());
}

void dicom_new_uid(char uid[UID_SIZE]) {
    OFUUID::BinaryRepresentation uuid{};
    std::random_device source;
    for (Uint8 &byte : uuid.value)
        byte = static_cast<Uint8>(source());
    format_uid(uuid, 4, uid);
}

void dicom_derive_uid(const char *text, char uid[UID_SIZE]) {
    OFUUID::BinaryRepresentation uuid{};
    unsigned char hash[SHA256_DIGEST_LENGTH];
    std::memcpy(uuid.value, SHA256(reinterpret_cast<const unsigned char *>(text), std::strlen(text), hash),
                sizeof uuid.value);
    format_uid(uuid, 8, uid);
}

bool dicom_write_series(const char *folder, const Study *study, const Series *series, Error *error) {
    try {
        write_series(folder, *study, *series);
        return true;
    } catch (const std::exception &failure) {
        return FAIL(error, "cannot write series %d: %s", series->number, failure.what());
    }
}
