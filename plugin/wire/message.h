/* The messages of the MRD v1 streaming protocol. Numbers are little-endian, as on every machine that this runs on. */
#pragma once

#include "plugin/scan.h"
#include "plugin/wire/channel.h"

typedef enum {
    MESSAGE_CONFIG_NAME = 1,
    MESSAGE_CONFIG_TEXT = 2,
    MESSAGE_HEADER = 3,
    MESSAGE_CLOSE = 4,
    MESSAGE_TEXT = 5,
    MESSAGE_QUERY = 6,
    MESSAGE_RESPONSE = 7,
    MESSAGE_ERROR = 8,
    MESSAGE_ACQUISITION = 1008,
    MESSAGE_IMAGE = 1022,
    MESSAGE_WAVEFORM = 1026,
    MESSAGE_FEEDBACK = 1028,
    MESSAGE_ARRAY = 1030,
} MessageId;

enum { MAX_MESSAGE_BYTES = 256 << 20, MAX_TEXT_BYTES = 16 << 20 };

/* Zero it once, read into it many times, and close it. The id, the head and the body are its bytes, in that order. */
typedef struct {
    uint16_t id;
    union {
        ISMRMRD_AcquisitionHeader acquisition;
        ISMRMRD_ImageHeader image;
        char bytes[sizeof(ISMRMRD_AcquisitionHeader)];
    } head;
    size_t head_size, size, capacity;
    char *body; /* aligned, and followed by a NUL */
} Message;

/* After a failure the next message cannot be found: the protocol has no common length field. */
bool message_read(Channel *channel, Message *message, Error *error);
void message_close(Message *message);

/* Of a text, without the NULs that some peers end it with. */
size_t message_text_length(const Message *message);

/* Points into the message. */
Acquisition message_acquisition(const Message *message);

uint64_t message_number(const void *bytes, size_t offset, size_t size);

bool message_send(Channel *channel, MessageId id, const void *head, size_t head_size, const void *body, size_t size);

/* A config text, a header, a text or an error. */
bool message_send_text(Channel *channel, MessageId id, const char *text);

bool message_send_acquisition(Channel *channel, const Acquisition *row);
bool message_send_close(Channel *channel);
