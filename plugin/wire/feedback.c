#include "plugin/wire/feedback.h"

#include <string.h>

enum { VERSION = 1 };

/* Then: `listed` positions as doubles, `listed` steps, and `rounds_left` ends. */
typedef struct {
    int32_t version, number, decision, acquired, total, rounds_left;
    double estimate, bound, width;
} Fixed;

_Static_assert(sizeof(Fixed) == 48 && sizeof(int) == 4, "the documented layout");

bool feedback_send(Channel *channel, const char *name, const void *payload, size_t size) {
    uint32_t name_size = strlen(name) + 1, payload_size = size;
    struct iovec parts[] = {{&(uint16_t){MESSAGE_FEEDBACK}, 2},
                            {&name_size, 4},
                            {(void *)name, name_size},
                            {&payload_size, 4},
                            {(void *)payload, size}};
    return channel_send(channel, parts, COUNT(parts));
}

const char *feedback_payload(const Message *message, const char *name, size_t *size) {
    size_t start = message_number(message->head.bytes, 0, 4) + 4;
    if (message->id != MESSAGE_FEEDBACK || strcmp(message->body, name) != 0)
        return NULL;
    *size = message->size - start;
    return message->body + start;
}

static size_t listed(const Fixed *fixed) { return fixed->rounds_left ? fixed->total - fixed->acquired : 0; }

static size_t payload_size(const Fixed *fixed) {
    return sizeof *fixed + listed(fixed) * (sizeof(double) + sizeof(int)) + fixed->rounds_left * sizeof(int);
}

const void *feedback_encode(const RoundReport *report, Arena *arena, size_t *size) {
    Fixed fixed = {VERSION,          report->number, report->decision,
                   report->acquired, report->total,  report->rounds_left,
                   report->estimate, report->bound,  report->width};
    char *payload = arena_allocate(arena, *size = payload_size(&fixed), 1), *next;
    if (payload && (next = mempcpy(payload, &fixed, sizeof fixed)) && fixed.rounds_left) {
        next = mempcpy(next, report->positions, listed(&fixed) * sizeof(double));
        next = mempcpy(next, report->steps, listed(&fixed) * sizeof(int));
        memcpy(next, report->ends, fixed.rounds_left * sizeof(int));
    }
    return payload;
}

bool feedback_decode(const char *payload, size_t size, Arena *arena, RoundReport *report, Error *error) {
    const Fixed *fixed = size >= sizeof *fixed ? arena_copy(arena, payload, size, 1) : NULL;
    bool sound = fixed && fixed->version == VERSION && fixed->number >= 0 && fixed->rounds_left >= 0 &&
                 fixed->rounds_left <= MAX_ROUNDS + 1 - fixed->number && fixed->decision >= 0 &&
                 fixed->decision <= DECISION_COMPLETE && fixed->acquired >= 0 && fixed->acquired <= fixed->total &&
                 size == payload_size(fixed);
    if (sound) {
        const double *positions = (const double *)(fixed + 1);
        const int *steps = (const int *)(positions + listed(fixed)), *ends = steps + listed(fixed);
        *report = (RoundReport){fixed->number,
                                fixed->decision,
                                fixed->acquired,
                                fixed->total,
                                fixed->estimate,
                                fixed->bound,
                                fixed->width,
                                0,
                                fixed->rounds_left,
                                ends,
                                steps,
                                positions};
        for (int i = 0; i < fixed->rounds_left; i++)
            sound &= ends[i] > (i ? ends[i - 1] : fixed->acquired) && ends[i] <= fixed->total;
    }
    return sound || FAIL(error, "the server's feedback is damaged, or of another version");
}
