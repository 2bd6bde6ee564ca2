#include "plugin/library/conrecon.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "plugin/folder.h"
#include "plugin/live.h"

struct conrecon_model {
    Models models;
};

struct conrecon_calibration {
    Calibration calibration;
};

struct conrecon_session {
    Arena arena;
    LiveSetup setup;
    int memory_mib;
    conrecon_image_callback *on_image;
    conrecon_decision_callback *on_decision;
    void *image_context, *decision_context;
    Live *_Atomic live;
    atomic_bool cancelled;
    const Output *output;
};

static _Thread_local Error last_error;

static conrecon_status status_of(bool done, const Error *error, conrecon_status otherwise) {
    if (done)
        return CONRECON_OK;
    last_error = *error;
    return error->is_memory ? CONRECON_ERROR_MEMORY : otherwise;
}

static conrecon_status misuse(const char *function, const char *rule) {
    error_set(&last_error, "%s needs %s", function, rule);
    return CONRECON_ERROR_USAGE;
}

#define REQUIRE(condition, rule) \
    if (!(condition))            \
    return misuse(__func__, rule)

static conrecon_status no_memory(void) {
    Error error;
    return status_of(OUT_OF_MEMORY(&error), &error, CONRECON_ERROR_MEMORY);
}

const char *conrecon_message(void) { return last_error.message; }
const char *conrecon_version(void) { return CONRECON_VERSION; }

conrecon_status conrecon_model_load(const char *path, conrecon_model **model) {
    REQUIRE(model, "a place for the model");
    if (!(*model = calloc(1, sizeof **model)))
        return no_memory();
    Error error;
    struct stat status;
    bool is_folder = !path || (stat(path, &status) == 0 && S_ISDIR(status.st_mode));
    if ((is_folder ? models_complete : models_load_file)(&(*model)->models, path, &error))
        return CONRECON_OK;
    conrecon_model_free(*model);
    *model = NULL;
    return status_of(false, &error, CONRECON_ERROR_FILE);
}

void conrecon_model_free(conrecon_model *model) {
    if (model)
        models_close(&model->models);
    free(model);
}

conrecon_status conrecon_calibration_load(const char *path, conrecon_calibration **calibration) {
    REQUIRE(path && calibration, "a path, and a place for the calibration");
    if (!(*calibration = calloc(1, sizeof **calibration)))
        return no_memory();
    Error error;
    if (calibration_read(path, &(*calibration)->calibration, &error))
        return CONRECON_OK;
    conrecon_calibration_free(*calibration);
    *calibration = NULL;
    return status_of(false, &error, CONRECON_ERROR_FILE);
}

void conrecon_calibration_free(conrecon_calibration *calibration) {
    if (calibration)
        calibration_close(&calibration->calibration);
    free(calibration);
}

conrecon_status conrecon_session_create(const conrecon_model *model, const conrecon_calibration *calibration,
                                        conrecon_session **session) {
    static const Models NONE;
    REQUIRE(session, "a place for the session");
    if (!(*session = calloc(1, sizeof **session)))
        return no_memory();
    (*session)->setup = (LiveSetup){model ? &model->models : &NONE, calibration ? &calibration->calibration : NULL,
                                    parameters_default(), .context = *session};
    return CONRECON_OK;
}

conrecon_status conrecon_session_set(conrecon_session *session, const char *name, const char *value) {
    REQUIRE(session && !session->live && name && value, "a session that has not started, a name and a value");
    Option option =
        strcmp(name, "threads") == 0  ? (Option){name, .integer = &session->setup.threads, .low = 1, .high = 1024}
        : strcmp(name, "memory") == 0 ? (Option){name, .integer = &session->memory_mib, .low = 1, .high = 1 << 30}
                                      : parameters_option(&session->setup.parameters, name);
    const char *kept = arena_print(&session->arena, "%s", value);
    Error error;
    bool done = (option.name || FAIL(&error, "there is no parameter '%.80s'", name)) &&
                (kept || OUT_OF_MEMORY(&error)) && option_set(&option, kept, &error);
    return status_of(done, &error, CONRECON_ERROR_USAGE);
}

static void give_image(void *context, const Picture *picture) {
    const conrecon_session *session = context;
    const Series *series = &picture->series;
    const Volume *grid = series->volume;
    conrecon_image image = {series->number,
                            picture->slice->number,
                            grid->columns,
                            grid->rows,
                            picture->pixels,
                            {grid->pixel[0], grid->pixel[1]},
                            grid->thickness,
                            .learned = series_is_learned(series),
                            series->description,
                            series->certificate,
                            &picture->slice->first,
                            picture->plane,
                            scan_planes(picture->scan)};
    picture_position(picture, image.position_mm);
    if (grid->lacks_lengths)
        image.spacing_mm[0] = image.spacing_mm[1] = image.thickness_mm = 0;
    for (int axis = 0; axis < 3; axis++) {
        image.read_dir[axis] = picture->slice->frame.across[axis];
        image.phase_dir[axis] = picture->slice->frame.down[axis];
    }
    if (series->number != ROUND_SERIES)
        session->on_image(session->image_context, &image);
}

static void give_decision(void *context, const RoundReport *report) {
    _Static_assert((int)CONRECON_STOP == DECISION_STOP && (int)CONRECON_COMPLETE == DECISION_COMPLETE, "one order");
    const conrecon_session *session = context;
    session->on_decision(session->decision_context,
                         &(conrecon_decision){report->number, (conrecon_verdict)report->decision, report->acquired,
                                              report->total, report->estimate, report->bound, round_next_count(report),
                                              report->rounds_left, report->ends, report->steps, report->positions});
}

conrecon_status conrecon_session_on_image(conrecon_session *session, conrecon_image_callback *callback, void *context) {
    REQUIRE(session && !session->live, "a session that has not started");
    session->setup.on_picture = callback ? give_image : NULL;
    session->on_image = callback;
    session->image_context = context;
    return CONRECON_OK;
}

conrecon_status conrecon_session_on_decision(conrecon_session *session, conrecon_decision_callback *callback,
                                             void *context) {
    REQUIRE(session && !session->live, "a session that has not started");
    session->setup.on_round = callback ? give_decision : NULL;
    session->on_decision = callback;
    session->decision_context = context;
    return CONRECON_OK;
}

static conrecon_status scan_status(const conrecon_session *session, bool done, const Error *error) {
    return status_of(done, error, session->cancelled ? CONRECON_CANCELLED : CONRECON_ERROR_SCAN);
}

conrecon_status conrecon_session_start(conrecon_session *session, const char *xml, size_t length) {
    REQUIRE(session && !session->live && xml, "a session that has not started, and a header");
    Error error;
    if (!parameters_goal(&session->setup.parameters, session->setup.calibration, &(Goal){0}, &error))
        return status_of(false, &error, CONRECON_ERROR_USAGE);
    while (length && !xml[length - 1] && (unsigned char)*xml < 0xFE) /* as from sizeof; but UTF-16 ends in one */
        length--;
    session->setup.memory = (size_t)session->memory_mib << 20;
    Live *live = live_start(&session->setup, xml, length, &error);
    session->live = live;
    if (live && session->cancelled)
        live_cancel(live);
    return scan_status(session, live, &error);
}

conrecon_status conrecon_session_push(conrecon_session *session, const void *head, const float *trajectory,
                                      size_t trajectory_floats, const float *samples, size_t sample_floats) {
    REQUIRE(session && session->live && !session->output, "a session that has started and has not finished");
    REQUIRE(head && (trajectory || !trajectory_floats) && (samples || !sample_floats), "a head and its arrays");
    Acquisition row = {.trajectory = trajectory, samples, trajectory_floats, sample_floats};
    memcpy(&row.head, head, sizeof row.head);
    Error error;
    return scan_status(session, live_push(session->live, &row, &error), &error);
}

conrecon_status conrecon_session_finish(conrecon_session *session) {
    REQUIRE(session && session->live && !session->output, "a session that has started and has not finished");
    Error error;
    session->output = live_finish(session->live, &error);
    return scan_status(session, session->output, &error);
}

conrecon_status conrecon_session_report(conrecon_session *session, const char **json) {
    REQUIRE(session && session->output && json, "a finished session, and a place for the text");
    char *text = json_dumps(session->output->report, REPORT_JSON_FLAGS);
    *json = text ? arena_print(&session->arena, "%s", text) : NULL;
    free(text);
    return *json ? CONRECON_OK : no_memory();
}

conrecon_status conrecon_session_write(conrecon_session *session, const char *folder) {
    REQUIRE(session && session->output && folder && *folder, "a finished session and a folder");
    Error error;
    return status_of(folder_write((Folder){.path = folder}, session->output, &error), &error, CONRECON_ERROR_FILE);
}

void conrecon_session_cancel(conrecon_session *session) {
    if (!session)
        return;
    session->cancelled = true;
    Live *live = session->live;
    if (live)
        live_cancel(live);
}

void conrecon_session_free(conrecon_session *session) {
    if (session) {
        live_free(session->live);
        arena_free(&session->arena);
    }
    free(session);
}
