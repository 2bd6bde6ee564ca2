#include "plugin/server/replies.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <zlib.h>

#include "plugin/wire/feedback.h"

void replies_say(Replies *self, const char *level, const char *text) {
    SCRATCH(scratch);
    bool node = self->configuration.is_gadgetron_node;
    char *line = arena_print(&scratch, "%-8s %s", level, text);
    /* A message may quote bytes that are no UTF-8, which would fail in the client's decoder. */
    for (char *c = line; c && *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    if (line && (!node || strcmp(level, "ERROR") == 0))
        message_send_text(&self->channel, node ? MESSAGE_ERROR : MESSAGE_TEXT, line);
}

bool replies_picture(Replies *self, const Picture *picture) {
    bool sent = image_send(&self->channel, picture, &self->format);
    self->first_picture = self->first_picture ? self->first_picture : omp_get_wtime();
    return sent;
}

void replies_round(Replies *self, const RoundReport *report) {
    SCRATCH(scratch);
    size_t size;
    const void *payload = feedback_encode(report, &scratch, &size);
    if (!payload || !self->configuration.feedback || self->configuration.is_gadgetron_node)
        return;
    /* A JSON config after the header starts the scan again, most often with the same plan. */
    uint64_t checksum = 1 + crc32_z(0, payload, size);
    if (report->number > 0 || checksum != self->opening)
        feedback_send(&self->channel, FEEDBACK_ROUND, payload, size);
    self->opening = checksum;
}

void replies_outcome(Replies *self, const Output *output) {
    SCRATCH(scratch);
    json_t *warnings = json_object_get(output->report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        replies_say(self, "WARNING", json_string_value(json_array_get(warnings, i)));
    const char *verdict = self->configuration.calibration ? output_verdict(output, &scratch) : NULL;
    if (verdict)
        replies_say(self, "INFO", verdict);
    char *report = self->configuration.report && !self->configuration.is_gadgetron_node
                       ? json_dumps(output->report, REPORT_JSON_FLAGS)
                       : NULL;
    if (report)
        feedback_send(&self->channel, FEEDBACK_REPORT, report, strlen(report));
    free(report);
}

void replies_close(Replies *self) {
    if (!self->closed && message_send_close(&self->channel))
        shutdown(self->channel.descriptor, SHUT_WR);
    self->closed = true;
}
