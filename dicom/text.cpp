#include "dicom/text.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <dcmtk/dcmdata/dcvrda.h>
#include <dcmtk/dcmdata/dcvrtm.h>
#include <dcmtk/ofstd/ofcrc32.h>

namespace dicom {

std::string text(const char *utf8, size_t limit) {
    std::string value = utf8;
    for (char &c : value)
        c = c == '\\' ? '/' : static_cast<unsigned char>(c) < ' ' || c == 127 ? ' ' : c;
    if (value.size() <= limit)
        return value;
    char suffix[10];
    std::snprintf(suffix, sizeof suffix, "~%08x", OFCRC32::compute(utf8, std::strlen(utf8)));
    size_t kept = limit - std::strlen(suffix);
    while ((value[kept] & 0xc0) == 0x80) // not in the middle of a character
        kept--;
    return value.substr(0, kept) + suffix;
}

std::string person_name(const char *utf8) {
    std::string name = text(utf8, 64);
    int groups = 1, parts = 1;
    for (char &c : name) {
        if (c == '=' && groups < 3) {
            groups++;
            parts = 1;
        } else if (c == '=' || (c == '^' && ++parts > 5)) {
            c = ' ';
        }
    }
    return name;
}

static std::string without(std::string value, char separator) {
    value.erase(std::remove(value.begin(), value.end(), separator), value.end());
    return value;
}

std::string date(const char *value) {
    std::string digits = without(std::string(value).substr(0, 10), '-');
    OFDate parsed;
    return digits.size() == 8 && DcmDate::getOFDateFromString(digits, parsed).good() && parsed.isValid() ? digits : "";
}

std::string time(const char *value) {
    std::string digits = without(std::string(value, std::strcspn(value, "Z+-")), ':').substr(0, 13);
    return DcmTime::checkStringValue(digits, "1").good() ? digits : "";
}

std::string one_of(const char *value, const std::vector<std::string> &allowed) {
    return std::find(allowed.begin(), allowed.end(), value) != allowed.end() ? value : "";
}

std::string decimals(const std::vector<double> &values) {
    std::string joined;
    for (double value : values) {
        char digits[32]; // nine significant digits, a sign, a point and an exponent fit DICOM's 16 characters
        char *end = std::to_chars(digits, std::end(digits), value + 0.0, std::chars_format::general, 9).ptr;
        joined += (joined.empty() ? "" : "\\") + std::string(digits, end);
    }
    return joined;
}

} // namespace dicom
