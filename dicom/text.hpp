// Values as DICOM's value representations want them. An input that cannot be made valid gives "".
#pragma once

#include <string>
#include <vector>

namespace dicom {

// At most `limit` bytes of UTF-8, with no control character and no backslash, which would start a second value.
// A text that is cut ends in its own checksum, so that two long IDs stay different.
std::string text(const char *utf8, size_t limit);
std::string person_name(const char *utf8);

// From xs:date and xs:time, or from DICOM's own forms.
std::string date(const char *value);
std::string time(const char *value);

std::string one_of(const char *value, const std::vector<std::string> &allowed);
std::string decimals(const std::vector<double> &values);

} // namespace dicom
