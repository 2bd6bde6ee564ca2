#include "plugin/server/scanner.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/stacks.h"
#include "plugin/tally.h"
#include "plugin/wire/address.h"
#include "plugin/wire/feedback.h"
#include "plugin/wire/image.h"
#include "recon/vectors.h"

static const double PATIENCE = 3600; /* seconds of silence after which the connection counts as lost */

struct Scanner {
    const ScannerSetup *setup;
    const Scan *scan;
    const Recording *recording;
    Channel channel;
    Message message;
    bool opened, closed, lost, refused;
    Error cause; /* of the last two */

    Certification record; /* its arena, the server's schedule and its decisions */
    Volume volumes[SERIES_OF_ANY];
    bool *received; /* [SERIES_OF_ANY][images] */
    Session *fallback;
    Output output;
};

static bool send_setup(Scanner *self) {
    Parameters given = self->setup->parameters, defaults = parameters_default();
    Option options[PARAMETER_COUNT], standard[PARAMETER_COUNT];
    given.round_ends = ROUND_ENDS_FLAGGED;
    given.perceptual = NULL;
    given.device = defaults.device;
    parameters_list(&given, options);
    parameters_list(&defaults, standard);
    json_t *values = json_pack("{ss sb sb ss}", "calibration", self->setup->calibration, "feedback", true, "report",
                               true, "pixels", "float");
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        const Option *option = &options[i];
        json_t *value = option->text ? json_string(*option->text) : option->list ? json_array() : NULL;
        for (int k = 0; option->list && k < option->list->count; k++)
            json_array_append_new(value, json_string(option->list->items[k]));
        if (option->integer && *option->integer != *standard[i].integer)
            value = option->choices ? json_string(option->choices[*option->integer]) : json_integer(*option->integer);
        if (option->number && *option->number != *standard[i].number)
            value = json_real(*option->number);
        if (option->flag && *option->flag)
            value = json_true();
        if (value)
            json_object_set_new(values, option->name, value);
    }
    json_t *config = json_pack("{ss so}", "version", "1.1.0", "parameters", values);
    char *text = json_dumps(config, 0), name[1024] = "conrecon";
    bool sent = text && message_send(&self->channel, MESSAGE_CONFIG_NAME, NULL, 0, name, sizeof name) &&
                message_send_text(&self->channel, MESSAGE_HEADER, self->recording->xml) &&
                message_send_text(&self->channel, MESSAGE_TEXT, text);
    free(text);
    json_decref(config);
    return sent;
}

static void note_round(Scanner *self, RoundReport report) {
    const Request *request = &self->setup->request;
    self->record.rounds[self->record.round_count++] = report;
    if (request->on_round)
        request->on_round(request->context, &report, self->scan);
}

static bool take_round(Scanner *self, const char *payload, size_t size) {
    Schedule *schedule = &self->record.schedule;
    RoundReport report;
    if (!feedback_decode(payload, size, &self->record.arena, &report, &self->cause))
        return false;
    if (report.number == 0 && !self->record.round_count) {
        *schedule =
            (Schedule){report.total, (int *)report.steps, (double *)report.positions, .rounds = report.rounds_left - 1};
        schedule->count *= report.rounds_left > 0 && report.acquired == 0;
        memcpy(schedule->ends, report.ends, report.rounds_left * sizeof *report.ends);
        return (self->opened = true);
    }
    if (report.number != self->record.round_count + 1 || !report.total)
        return FAIL(&self->cause, "the server's decisions are out of order");
    note_round(self, report);
    return true;
}

static const Slice *slice_of(const Scan *scan, const ISMRMRD_ImageHeader *head) {
    for (const Slice *slice = scan->slices; slice < scan->slices + scan->slice_count; slice++) {
        const ISMRMRD_EncodingCounters *idx = &slice->first.idx;
        if (slice->number == head->user_int[0] && idx->contrast == head->contrast && idx->set == head->set &&
            idx->phase == head->phase && idx->repetition == head->repetition)
            return slice;
    }
    return NULL;
}

static bool take_image(Scanner *self) {
    const Scan *scan = self->scan;
    Series series;
    const void *pixels;
    if (!image_parse(&self->message, scan_grid(scan), &self->record.arena, &series, &pixels, &self->cause))
        return false;
    const Slice *slice = slice_of(scan, &self->message.head.image);
    int kind = series.number % 10 - 1, plane = self->message.head.image.user_int[1];
    if (kind < 0 || kind >= SERIES_OF_ANY || !slice || plane < 0 || plane >= scan_planes(scan))
        return true;
    Arena *arena = &self->record.arena;
    Volume *volume = &self->volumes[kind];
    if (!volume->values) {
        *volume = scan_new_volume(scan, arena);
        series.volume = volume;
        self->output.whole[kind] = stack_whole_series(scan, slice, series, arena);
    }
    if (arena->failed)
        return OUT_OF_MEMORY(&self->cause);
    int image = (int)(slice - scan->slices) * scan_planes(scan) + plane;
    memcpy(volume_slice(volume, image), pixels, volume_slice_size(volume) * sizeof(float));
    self->received[kind * scan_images(scan) + image] =
        vector_is_finite(volume_slice(volume, image), volume_slice_size(volume));
    return true;
}

static void receive(Scanner *self) {
    const Message *message = &self->message;
    const char *payload;
    size_t size;
    if (!message_read(&self->channel, &self->message, &self->cause)) {
        self->lost = true;
    } else if (message->id == MESSAGE_TEXT && strncmp(message->body, "ERROR ", strlen("ERROR ")) == 0) {
        error_set(&self->cause, "%s", message->body + strlen("ERROR") + strspn(message->body + strlen("ERROR"), " "));
        self->refused = true;
    } else if ((payload = feedback_payload(message, FEEDBACK_ROUND, &size))) {
        self->refused = !take_round(self, payload, size);
    } else if ((payload = feedback_payload(message, FEEDBACK_REPORT, &size)) && !self->output.report) {
        self->output.report = json_loadb(payload, size, 0, NULL);
    } else {
        self->refused = message->id == MESSAGE_IMAGE && !take_image(self);
        self->closed = message->id == MESSAGE_CLOSE;
    }
}

static bool is_talking(const Scanner *self) { return !self->closed && !self->lost && !self->refused; }

/* What is no line or view of the schedule, such as noise or a separate calibration scan, comes first; what the
 * schedule lacks comes last. */
static int round_of(const Scanner *self, const Acquisition *row) {
    const Schedule *schedule = &self->record.schedule;
    const ISMRMRD_AcquisitionHeader *head = &row->head;
    if (!schedule->count || !scan_is_imaging_row(self->scan, head))
        return 0;
    Readout readout = scan_locate(self->scan, row);
    int rank = rounds_rank(self->scan, schedule, &readout), round = 0;
    while (round < schedule->rounds && (rank < 0 || rank >= schedule->ends[round]))
        round++;
    return round;
}

/* False if the scan has nothing for this round. */
static bool send_round(Scanner *self, const int *rounds, int round) {
    const Recording *recording = self->recording;
    int last = recording->count - 1;
    while (last >= 0 && rounds[last] != round)
        last--;
    for (int i = 0; i <= last && !self->channel.broken; i++) {
        Acquisition row = recording->rows[i];
        row.head.flags = (row.head.flags & ~ROUND_END_FLAG) | (i == last ? ROUND_END_FLAG : 0);
        if (rounds[i] == round)
            message_send_acquisition(&self->channel, &row);
    }
    return last >= 0;
}

static bool await_stop(Scanner *self, int round) {
    const Certification *record = &self->record;
    double due = omp_get_wtime() + self->setup->deadline;
    while (is_talking(self) && record->round_count <= round && channel_wait(&self->channel, due - omp_get_wtime()))
        receive(self);
    return record->round_count > round && record->rounds[round].decision == DECISION_STOP;
}

static bool play(Scanner *self, Error *error) {
    const Schedule *schedule = &self->record.schedule;
    int *rounds = NEW(&self->record.arena, int, self->recording->count);
    if (!rounds)
        return OUT_OF_MEMORY(error);
    send_setup(self);
    while (is_talking(self) && !self->opened)
        receive(self);
    for (int i = 0; i < self->recording->count; i++)
        rounds[i] = round_of(self, &self->recording->rows[i]);
    bool in_step = true, stop = false;
    for (int round = 0; round <= MAX(schedule->rounds, 0) && !stop && is_talking(self); round++) {
        in_step &= send_round(self, rounds, round);
        stop = in_step && round < schedule->rounds && await_stop(self, round);
    }
    message_send_close(&self->channel);
    while (is_talking(self))
        receive(self);
    return true;
}

/* With no word from the server, a scanner acquires the whole protocol. */
static bool complete_alone(Scanner *self, double started, Error *error) {
    Certification *record = &self->record;
    const Schedule *schedule = &record->schedule;
    record->request = self->setup->request;
    record->p_value = NAN;
    record->reason =
        "the connection to the server was lost, so the scan was completed; series 1 is the reference itself";
    for (int round = 0; round < record->round_count; round++)
        record->rounds[round].bound = NAN;
    for (int round = record->round_count; schedule->count && round <= schedule->rounds; round++)
        note_round(self, round_describe(schedule, round + 1,
                                        round < schedule->rounds ? DECISION_CONTINUE : DECISION_COMPLETE));
    Settings settings = parameters_settings(&self->setup->parameters, NULL, NULL);
    settings.method = METHOD_DIRECT;
    output_close(&self->output);
    self->output = (Output){0};
    return (self->fallback = session_reconstruct(self->scan, &settings, error)) &&
           output_describe(&self->output, session_result(self->fallback), record, started, error);
}

static bool assemble(Scanner *self, double started, Error *error) {
    Output *output = &self->output;
    bool whole = json_is_object(output->report) && output->whole->volume;
    for (int i = 0; i < SERIES_OF_ANY * scan_images(self->scan); i++)
        whole &= self->received[i] || !output->whole[i / scan_images(self->scan)].volume;
    output->started = started;
    output->goal = self->setup->request.goal;
    output->rounds = self->record.rounds;
    output->round_count = self->record.round_count;
    return whole ? output_complete(output, &self->scan->header.study, self->scan, error)
                 : FAIL(error, "the server closed without its images and report; is it conrecon?");
}

static bool run(Scanner *self, Error *error) {
    double started = omp_get_wtime();
    if (!certification_check_full(self->scan, error))
        return false;
    if (!(self->received = NEW(&self->record.arena, bool, (size_t)SERIES_OF_ANY *scan_images(self->scan))))
        return OUT_OF_MEMORY(error);
    int socket = address_connect(self->setup->address, error);
    if (socket < 0)
        return false;
    channel_open(&self->channel, socket, PATIENCE);
    bool played = play(self, error);
    close(socket);
    if (played && (self->refused || (self->lost && !self->opened)))
        return FAIL(error, "the server at %s: %s", self->setup->address, self->cause.message);
    return played && (self->lost ? complete_alone : assemble)(self, started, error);
}

Scanner *scanner_play(const ScannerSetup *setup, const Scan *scan, const Recording *recording, Error *error) {
    Scanner *self = malloc(sizeof *self);
    if (self)
        *self = (Scanner){setup, scan, .recording = recording};
    if (self ? run(self, error) : OUT_OF_MEMORY(error))
        return self;
    scanner_free(self);
    return NULL;
}

const Output *scanner_output(const Scanner *scanner) { return &scanner->output; }

void scanner_free(Scanner *scanner) {
    if (!scanner)
        return;
    output_close(&scanner->output);
    session_free(scanner->fallback);
    certification_close(&scanner->record);
    message_close(&scanner->message);
    free(scanner);
}
