#include "plugin/wire/message.h"

#include <stdlib.h>
#include <string.h>

#include "recon/arena.h"
#include "recon/vectors.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire's byte order");
_Static_assert(sizeof(ISMRMRD_AcquisitionHeader) == 340 && sizeof(ISMRMRD_ImageHeader) == 198, "the wire's layouts");

enum { CONFIG_NAME_BYTES = 1024, FIRST_CAPACITY = 1 << 20 };

uint64_t message_number(const void *bytes, size_t offset, size_t size) {
    uint64_t value = 0;
    memcpy(&value, (const char *)bytes + offset, size);
    return value;
}

/* The head's size, and the place and width of the length in it, if it has one. */
static const struct {
    MessageId id;
    size_t head, length_at, length_size;
} LAYOUTS[] = {{MESSAGE_CONFIG_NAME, 0, 0, 0}, {MESSAGE_CONFIG_TEXT, 4, 0, 4}, {MESSAGE_HEADER, 4, 0, 4},
               {MESSAGE_CLOSE, 0, 0, 0},       {MESSAGE_TEXT, 4, 0, 4},        {MESSAGE_QUERY, 24, 16, 8},
               {MESSAGE_RESPONSE, 16, 8, 8},   {MESSAGE_ERROR, 8, 0, 8},       {MESSAGE_ACQUISITION, 340, 0, 0},
               {MESSAGE_IMAGE, 206, 198, 8},   {MESSAGE_WAVEFORM, 40, 0, 0},   {MESSAGE_FEEDBACK, 4, 0, 4},
               {MESSAGE_ARRAY, 6, 0, 0}};

/* Sizes are doubles so that no product of a peer's numbers can wrap. Memory grows only as the bytes really come. */
static bool read_more(Channel *channel, Message *message, double bytes, Error *error) {
    int limit = message->id <= MESSAGE_ERROR ? MAX_TEXT_BYTES : MAX_MESSAGE_BYTES;
    if (!(bytes + (double)message->size <= limit))
        return FAIL(error, "message %d claims %.0f bytes; the limit is %d MiB", message->id, bytes, limit >> 20);
    size_t end = message->size + (size_t)bytes;
    do {
        size_t next = MIN(end, MAX(MAX(message->capacity, FIRST_CAPACITY), 2 * message->size));
        if (next > message->capacity || !message->body) {
            char *body = realloc(message->body, next + 1);
            if (!body)
                return OUT_OF_MEMORY(error);
            message->body = body;
            message->capacity = next;
        }
        if (!channel_read(channel, message->body + message->size, next - message->size, error))
            return false;
        message->size = next;
    } while (message->size < end);
    message->body[end] = 0;
    return true;
}

static bool read_values(Channel *channel, Message *message, uint64_t type, double count, Error *error) {
    static const int SIZES[] = {2, 2, 4, 4, 4, 8, 8, 16};
    return type >= 1 && type <= COUNT(SIZES)
               ? read_more(channel, message, count * SIZES[type - 1], error)
               : FAIL(error, "message %d has the unknown data type %d", message->id, (int)type);
}

static bool read_array(Channel *channel, Message *message, Error *error) {
    size_t rank = message_number(message->head.bytes, 4, 2);
    double count = 1;
    if (!read_more(channel, message, 8.0 * (double)rank, error))
        return false;
    for (size_t axis = 0; axis < rank; axis++)
        count *= (double)message_number(message->body, 8 * axis, 8);
    return read_values(channel, message, message_number(message->head.bytes, 0, 2), count, error);
}

/* What follows the part that the head gives a plain length for. */
static bool read_rest(Channel *channel, Message *message, Error *error) {
    const ISMRMRD_AcquisitionHeader *row = &message->head.acquisition;
    const ISMRMRD_ImageHeader *image = &message->head.image;
    switch (message->id) {
    case MESSAGE_CONFIG_NAME:
        return read_more(channel, message, CONFIG_NAME_BYTES, error);
    case MESSAGE_ACQUISITION:
        if (row->flags & COMPRESSED_FLAGS)
            return FAIL(error, "compressed readouts (flags 53 to 56) are not supported");
        return read_more(channel, message,
                         4.0 * row->number_of_samples * (row->trajectory_dimensions + 2.0 * row->active_channels),
                         error);
    case MESSAGE_IMAGE:
        return read_values(
            channel, message, image->data_type,
            1.0 * image->matrix_size[0] * image->matrix_size[1] * image->matrix_size[2] * image->channels, error);
    case MESSAGE_WAVEFORM:
        return read_more(channel, message, 4.0 * (double)(message_number(row, 28, 2) * message_number(row, 30, 2)),
                         error);
    case MESSAGE_FEEDBACK:
        return read_more(channel, message, 4, error) &&
               read_more(channel, message, (double)message_number(message->body, message->size - 4, 4), error);
    case MESSAGE_ARRAY:
        return read_array(channel, message, error);
    default:
        return true;
    }
}

bool message_read(Channel *channel, Message *message, Error *error) {
    message->size = 0;
    if (!channel_read(channel, &message->id, sizeof message->id, error))
        return false;
    for (int i = 0; i < COUNT(LAYOUTS); i++) {
        if (LAYOUTS[i].id != message->id)
            continue;
        message->head_size = LAYOUTS[i].head;
        return channel_read(channel, &message->head, message->head_size, error) &&
               read_more(channel, message,
                         (double)message_number(&message->head, LAYOUTS[i].length_at, LAYOUTS[i].length_size), error) &&
               read_rest(channel, message, error);
    }
    bool accumulated = message->id == 1023 || message->id == 1050 || message->id == 1051;
    return FAIL(error, "the message id %d is not one of MRD v1%s", message->id,
                accumulated ? "; put the external node before any gadget that accumulates readouts" : "");
}

void message_close(Message *message) { free(message->body); }

size_t message_text_length(const Message *message) {
    size_t length = message->size;
    bool wide = length >= 2 && (uint8_t)message->body[0] >= 0xFE; /* UTF-16, whose last character has a NUL in it */
    while (length && !message->body[length - 1])
        length--;
    return wide && length < message->size ? length + length % 2 : length;
}

Acquisition message_acquisition(const Message *message) {
    const ISMRMRD_AcquisitionHeader *head = &message->head.acquisition;
    const float *values = (const float *)message->body;
    size_t places = (size_t)head->number_of_samples * head->trajectory_dimensions;
    return (Acquisition){*head, values, values + places, places, message->size / sizeof(float) - places};
}

bool message_send(Channel *channel, MessageId id, const void *head, size_t head_size, const void *body, size_t size) {
    struct iovec parts[] = {{&(uint16_t){id}, 2}, {(void *)head, head_size}, {(void *)body, size}};
    return channel_send(channel, parts, COUNT(parts));
}

bool message_send_text(Channel *channel, MessageId id, const char *text) {
    uint64_t length = strlen(text);
    return message_send(channel, id, &length, id == MESSAGE_ERROR ? 8 : 4, text, length);
}

bool message_send_acquisition(Channel *channel, const Acquisition *row) {
    ISMRMRD_AcquisitionHeader head = row->head;
    head.trajectory_dimensions = head.number_of_samples ? row->trajectory_floats / head.number_of_samples : 0;
    struct iovec parts[] = {
        {&(uint16_t){MESSAGE_ACQUISITION}, 2},
        {&head, sizeof head},
        {(void *)row->trajectory, sizeof(float) * head.trajectory_dimensions * head.number_of_samples},
        {(void *)row->data, sizeof(float) * row->floats}};
    return channel_send(channel, parts, COUNT(parts));
}

bool message_send_close(Channel *channel) { return message_send(channel, MESSAGE_CLOSE, NULL, 0, NULL, 0); }
