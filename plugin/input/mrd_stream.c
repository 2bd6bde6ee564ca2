#include "plugin/input/mrd_stream.h"

#include <string.h>

#include "plugin/wire/message.h"

enum { HDF5_START = 0x4889 };

bool mrd_stream_starts_with(uint16_t first_bytes) {
    return first_bytes >= MESSAGE_CONFIG_NAME && first_bytes <= MESSAGE_TEXT;
}

static bool take(const Message *message, Intake *intake, Error *error) {
    if (message->id == MESSAGE_HEADER)
        return intake_header(intake, message->body, message_text_length(message), error);
    if (message->id == MESSAGE_TEXT && intake->scan && strcmp(message->body, CUT_OFF_NOTE) == 0)
        warnings_add(&intake->scan->warnings, CUT_OFF_NOTE);
    if (message->id != MESSAGE_ACQUISITION)
        return true;
    Acquisition row = message_acquisition(message);
    return intake_row(intake, &row, error);
}

bool mrd_stream_read(int descriptor, Intake *intake, Error *error) {
    Channel channel;
    Message message = {0};
    bool fine;
    channel_open(&channel, descriptor, 0);
    while ((fine = message_read(&channel, &message, error)) && message.id != MESSAGE_CLOSE &&
           (fine = take(&message, intake, error))) {
    }
    message_close(&message);
    if (!fine && message.id == HDF5_START)
        return FAIL(error, "this is an HDF5 file, not an MRD stream; give its path");
    return fine && (intake->scan || FAIL(error, "the stream has no header"));
}
