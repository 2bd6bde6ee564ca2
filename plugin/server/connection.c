#include "plugin/server/connection.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "plugin/folder.h"
#include "plugin/server/raw_copy.h"
#include "plugin/server/replies.h"
#include "plugin/staging.h"
#include "recon/vectors.h"

static const double GREETING_SECONDS = 60; /* of silence, before the header */
static const double PARTING_SECONDS = 3;   /* of silence, after an error */
enum { MAX_SETUP_MESSAGES = 64, RAW_COPY_OVER_MEMORY = 4 };

typedef struct {
    Server *server;
    const ServerSettings *settings;
    Arena arena;
    Replies replies;
    Message message;
    RawCopy raw;
    const char *name; /* of the scan, from its header on */
    char *xml;
    size_t xml_length;
    int setup_messages;
    Calibration calibration;
    Live *live;
    bool has_rows, has_images;
    bool failed, told, cut_off; /* told: the client has been sent the cause */
    Error error;
    double began, ended; /* when the header and the close came */
    const char *facts;   /* for the log */
} Connection;

static void on_picture(void *context, const Picture *picture) {
    Connection *self = context;
    /* With no folder to write to, there is nobody left to work for. */
    if (!replies_picture(&self->replies, picture) && !self->settings->output)
        live_cancel(picture->live);
}

static void on_round(void *context, const RoundReport *report) {
    replies_round(&((Connection *)context)->replies, report);
}
static void on_progress(void *context) { channel_touch(&((Connection *)context)->replies.channel); }

static bool find_noise(void *context, Scan *scan) {
    return noise_store_lend(&((Connection *)context)->server->noise, scan);
}

static void drop_scan(Connection *self) {
    live_free(self->live);
    calibration_close(&self->calibration);
    self->live = NULL;
    self->calibration = (Calibration){0};
}

static bool load_calibration(Connection *self, const char *name, Error *error) {
    SCRATCH(scratch);
    const char *dot = strrchr(name, '.'), *suffix = dot && strcmp(dot, ".json") == 0 ? "" : ".json";
    const char *path = arena_print(&scratch, "%s/%s%s", self->settings->calibrations, name, suffix);
    if (!path || access(path, F_OK))
        return FAIL(error, "the server has no calibration '%.80s'", name);
    return calibration_read(path, &self->calibration, error);
}

static bool start_scan(Connection *self, Error *error) {
    Configuration *wanted = &self->replies.configuration;
    for (int i = 0; i < wanted->warnings.count; i++)
        replies_say(&self->replies, "WARNING", wanted->warnings.texts[i]);
    wanted->warnings.count = 0;
    self->replies.format = (ImageFormat){configuration_wants_integers(wanted), .bits = MIN(wanted->bits, 15)};
    LiveSetup setup = {&self->settings->models,
                       wanted->calibration ? &self->calibration : NULL,
                       wanted->parameters,
                       self->settings->threads,
                       self->settings->scan_memory,
                       on_picture,
                       on_round,
                       on_progress,
                       self,
                       find_noise};
    Goal goal;
    setup.parameters.opened = self->settings->device;
    setup.parameters.perceptual = self->settings->perceptual;
    if (parameters_goal(&setup.parameters, wanted->calibration, &goal, error) && goal.metric != METRIC_PERCEPTUAL)
        setup.parameters.perceptual = NULL; /* it is slow to load */
    return (!wanted->calibration || load_calibration(self, wanted->calibration, error)) &&
           (self->live = live_start(&setup, self->xml, self->xml_length, error));
}

/* The scan starts with its first readout, since a JSON config may come until then; but a client that asks for
 * feedback waits to be told what to acquire. */
static bool start_if_awaited(Connection *self, Error *error) {
    const Configuration *wanted = &self->replies.configuration;
    return !(self->xml && wanted->feedback && wanted->calibration && wanted->parameters.target) ||
           start_scan(self, error);
}

static const char *new_name(Arena *arena) {
    char stamp[32];
    uint32_t unique = 0;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    return getrandom(&unique, sizeof unique, 0) > 0 ? arena_print(arena, "%s-%08x", stamp, unique) : NULL;
}

static bool take_header(Connection *self, Error *error) {
    const Message *message = &self->message;
    if (self->name)
        return FAIL(error, "there is a second header; one connection holds one scan");
    self->xml_length = message_text_length(message);
    if (!(self->xml = arena_copy(&self->arena, message->body, self->xml_length + 1, 1)) ||
        !(self->name = new_name(&self->arena)))
        return OUT_OF_MEMORY(error);
    self->server->scans++;
    self->began = omp_get_wtime();
    self->replies.channel.patience = self->settings->idle_seconds;
    self->replies.channel.interrupt = NULL;
    if (self->settings->output) {
        raw_copy_open(&self->raw, self->settings->output, self->name,
                      RAW_COPY_OVER_MEMORY * self->settings->scan_memory);
        raw_copy_add(&self->raw, message);
    }
    return configuration_from_header(&self->replies.configuration, self->xml, self->xml_length, error) &&
           start_if_awaited(self, error);
}

static bool take_config(Connection *self, Error *error) {
    const Message *message = &self->message;
    Configuration *configuration = &self->replies.configuration;
    size_t length = message_text_length(message);
    if (self->has_rows) /* a text is then a log line */
        return message->id == MESSAGE_TEXT || FAIL(error, "a config came after the first readout");
    drop_scan(self);
    if (message->id == MESSAGE_CONFIG_NAME)
        configuration_from_name(configuration, message->body);
    return (message->id == MESSAGE_CONFIG_NAME ||
            configuration_from_config_text(configuration, message->body, length, error)) &&
           start_if_awaited(self, error);
}

static bool take_row(Connection *self, Error *error) {
    Acquisition row = message_acquisition(&self->message);
    self->has_rows = true;
    return (self->xml || FAIL(error, "a readout came before the header")) && (self->live || start_scan(self, error)) &&
           live_push(self->live, &row, error);
}

static void answer_query(Connection *self) {
    SCRATCH(scratch);
    const char *answer =
        strcmp(self->message.body, HEALTH_QUERY) != 0
            ? "conrecon " CONRECON_VERSION
            : arena_print(&scratch,
                          "{\"status\": \"ok\", \"version\": \"%s\", \"scans\": %d, \"waiting_for_pacs\": %d}",
                          CONRECON_VERSION, (int)self->server->scans, outbox_waiting(self->server->outbox));
    uint64_t head[] = {message_number(self->message.head.bytes, 8, 8), answer ? strlen(answer) : 0};
    message_send(&self->replies.channel, MESSAGE_RESPONSE, head, sizeof head, answer, head[1]);
}

static bool take(Connection *self, Error *error) {
    const Message *message = &self->message;
    bool is_config = message->id == MESSAGE_CONFIG_NAME || message->id == MESSAGE_CONFIG_TEXT ||
                     (message->id == MESSAGE_TEXT && configuration_is_json(message->body));
    if (message->id == MESSAGE_ACQUISITION)
        return take_row(self, error);
    if (!self->has_rows && (is_config || !self->name) && ++self->setup_messages > MAX_SETUP_MESSAGES)
        return FAIL(error, "more than %d messages came before the scan", MAX_SETUP_MESSAGES);
    if (message->id == MESSAGE_QUERY)
        answer_query(self);
    self->has_images |= message->id == MESSAGE_IMAGE;
    return message->id == MESSAGE_HEADER ? take_header(self, error) : !is_config || take_config(self, error);
}

static void note_facts(Connection *self) {
    const Scan *scan = self->live ? live_scan(self->live) : NULL;
    if (scan)
        self->facts = arena_print(&self->arena, " modality=%s matrix=%dx%d slices=%d readouts=%zu",
                                  MODALITY_NAMES[scan_grid(scan)->modality], scan_grid(scan)->columns,
                                  scan_grid(scan)->rows, scan_images(scan), scan->rows);
}

static void fail(Connection *self, const Error *error) {
    if (self->failed)
        return;
    self->failed = true;
    self->error = *error;
    note_facts(self);
    /* The worker may be sending to a client that reads nothing until it has sent all, so it is not waited for yet. */
    if (self->live)
        live_cancel(self->live);
}

static void tell_failure(Connection *self) {
    drop_scan(self);
    replies_say(&self->replies, "ERROR", self->error.message);
    self->told = true;
}

/* Until the client's close. After a failure it reads on: a client that is still sending would otherwise be reset and
 * never see the cause. Stock clients stop at the server's close, so that waits while there are raw data to keep. */
static bool receive(Connection *self) {
    Channel *channel = &self->replies.channel;
    Error error;
    for (;;) {
        if (self->failed && !self->told && (channel_can_send(channel) || !channel_wait(channel, PARTING_SECONDS)))
            tell_failure(self);
        if (self->told && !self->replies.closed && (!self->raw.path || !channel_wait(channel, PARTING_SECONDS))) {
            replies_close(&self->replies);
            channel->interrupt = &self->server->stopping;
            channel->patience = self->raw.path ? channel->patience : PARTING_SECONDS;
        }
        if (!message_read(channel, &self->message, &error)) {
            self->cut_off = !self->failed && (channel->ended || channel->timed_out);
            if (channel->received)
                fail(self, &error);
            return false;
        }
        raw_copy_add(&self->raw, &self->message);
        if (self->message.id == MESSAGE_CLOSE)
            return true;
        if (self->failed && channel->received > RAW_COPY_OVER_MEMORY * self->settings->scan_memory)
            return false;
        if (!self->failed && !take(self, &error))
            fail(self, &error);
    }
}

static bool store(Connection *self, const Output *output, Error *error) {
    const ServerSettings *settings = self->settings;
    if (!folder_write_inside((Folder){settings->output, .for_pacs = settings->pacs}, self->name, output, error))
        return false;
    outbox_add(self->server->outbox, self->name);
    const char *text = arena_print(&self->arena, "written as %s", self->name);
    replies_say(&self->replies, "INFO", text ? text : "written");
    return true;
}

static bool conclude(Connection *self, Error *error) {
    if (!self->has_rows)
        return FAIL(error, self->has_images ? "only images came, and conrecon takes raw readouts" : "no readouts came");
    note_facts(self);
    const Scan *scan = live_scan(self->live);
    noise_store_keep(&self->server->noise, scan);
    if (!scan->slice_count && scan->noise.count && !scan->noise.is_borrowed) { /* scanners send one ahead of a study */
        replies_say(&self->replies, "INFO", "a noise scan has no image");
        return true;
    }
    const Output *output = live_finish(self->live, error);
    if (!output)
        return false;
    replies_outcome(&self->replies, output);
    self->facts =
        arena_print(&self->arena, "%s method=%s rounds=%d certified=%s first_image_s=%.3f",
                    self->facts ? self->facts : "", json_string_value(json_object_get(output->report, "method")),
                    output->round_count, json_is_object(json_object_get(output->report, "certificate")) ? "yes" : "no",
                    self->replies.first_picture - self->began);
    return !self->settings->output || store(self, output, error);
}

/* The cause is cut where it would quote the client's text, which may name the patient. */
static void write_log(Connection *self, bool closed, bool raw_kept) {
    char *cause = self->error.message, *quote = strstr(cause, " '"), *parser = strstr(cause, "well formed");
    if (parser)
        parser[strlen("well formed")] = 0;
    if (quote)
        *quote = 0;
    cause[strcspn(cause, "\"")] = 0;
    double now = omp_get_wtime(), began = self->name ? self->began : now,
           ended = closed && self->name ? self->ended : now;
    self->settings->log("scan=%s status=%s%s receive_s=%.3f finish_s=%.3f%s%s%s%s", self->name ? self->name : "none",
                        !self->failed   ? "done"
                        : self->cut_off ? "cut-off"
                                        : "failed",
                        self->facts ? self->facts : "", ended - began, now - ended, raw_kept ? " raw=kept" : "",
                        self->failed ? " cause=\"" : "", cause, self->failed ? "\"" : "");
}

/* Where the next message cannot be found, the bytes are read for the same reason as in receive. */
static void discard_rest(Connection *self) {
    Channel *channel = &self->replies.channel;
    char bytes[1 << 16];
    Error end;
    size_t limit = channel->received + self->settings->scan_memory;
    channel->patience = PARTING_SECONDS;
    channel->interrupt = &self->server->stopping;
    while (!channel->ended && !channel->timed_out && channel->received < limit &&
           channel_read(channel, bytes, sizeof bytes, &end)) {
    }
}

void connection_serve(Server *server, int socket, bool admitted) {
    Connection *self = calloc(1, sizeof *self);
    if (!self)
        return;
    self->server = server;
    self->settings = server->settings;
    configuration_init(&self->replies.configuration);
    Channel *channel = &self->replies.channel;
    channel_open(channel, socket, MIN(GREETING_SECONDS, self->settings->idle_seconds));
    channel->interrupt = &server->stopping;
    Error error;
    if (!admitted) {
        error_set(&error, "the server is at its limit of %d connections", self->settings->max_connections);
        fail(self, &error);
    }

    bool closed = receive(self);
    self->ended = omp_get_wtime();
    if (closed && !self->failed && (self->name || self->has_images) && !conclude(self, &error))
        fail(self, &error);
    if (self->failed && !self->told) {
        channel->patience = MIN(channel->patience, PARTING_SECONDS);
        tell_failure(self);
    }
    bool raw_kept = raw_copy_close(&self->raw, self->failed ? self->error.message : NULL, !closed);
    if (self->name || self->failed)
        write_log(self, closed, raw_kept);
    replies_close(&self->replies);
    drop_scan(self);
    server->scans -= !!self->name;
    if (!closed)
        discard_rest(self);
    message_close(&self->message);
    arena_free(&self->replies.configuration.arena);
    arena_free(&self->arena);
    free(self);
}
