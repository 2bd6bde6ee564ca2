#include "plugin/cli/process.h"

#include <errno.h>
#include <malloc.h>
#include <omp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "plugin/cli/options.h"
#include "plugin/input/input.h"
#include "recon/files.h"

/* Processor time that one row may take: over twenty times what all of a sound file needs. */
enum { READ_SECONDS = 10, READ_BYTES_A_SECOND = 1 << 20 };
enum { LARGEST_KEPT_BLOCK = 31 << 20 };

static atomic_int holding, interrupts, stop_event = -1;
static _Thread_local const char *volatile blamed;
static const char DAMAGED_HDF5[] = "conrecon: the input file is damaged: HDF5 cannot get through it\n";

static void say_and_exit(const char *message) {
    (void)!write(STDERR_FILENO, message, strlen(message));
    _exit(EXIT_FAILED);
}

static void on_interrupt(int signal) {
    (void)signal;
    if (!holding || interrupts++)
        say_and_exit("conrecon: interrupted\n");
    int saved = errno;
    if (stop_event >= 0)
        (void)!write(stop_event, &(uint64_t){1}, sizeof(uint64_t));
    errno = saved;
}

static void on_fault(int signal) {
    say_and_exit(signal == SIGVTALRM ? DAMAGED_HDF5
                 : blamed            ? blamed
                                     : "conrecon: internal error; please report it with the input that caused it\n");
}

static void handle(const int *signals, int count, void (*handler)(int)) {
    for (int i = 0; i < count; i++) {
        struct sigaction before;
        sigaction(signals[i], NULL, &before);
        if (before.sa_handler == SIG_DFL) /* nohup and the sanitizers keep theirs */
            sigaction(signals[i], &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_RESTART},
                      NULL);
    }
}

void process_start(void) {
    static char fault_stack[1 << 16];
    static const int INTERRUPTS[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU}, IGNORED[] = {SIGPIPE, SIGXFSZ};
    static const int FAULTS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGVTALRM};
    /* The limits that malloc would grow to: what one stage frees then serves the next, with no page faults. */
    mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_KEPT_BLOCK);
    stack_t before;
    if (sigaltstack(NULL, &before) == 0 && before.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = fault_stack, .ss_size = sizeof fault_stack}, NULL);
    handle(INTERRUPTS, COUNT(INTERRUPTS), on_interrupt);
    handle(FAULTS, COUNT(FAULTS), on_fault);
    handle(IGNORED, COUNT(IGNORED), SIG_IGN);
}

void process_blame(const char *message) { blamed = message; }

void process_hold_interrupts(bool hold) { holding = hold; }

int process_ask_before_stopping(Error *error) {
    stop_event = eventfd(0, EFD_CLOEXEC);
    if (stop_event < 0)
        error_set(error, "%s", strerror(errno));
    holding = 1;
    return stop_event;
}

int process_fail(const Error *error) {
    fprintf(stderr, "%sconrecon: %s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "", error->message);
    return EXIT_FAILED;
}

void process_warn(const char *text) { fprintf(stderr, "conrecon: warning: %s\n", text ? text : ""); }

void process_show_progress(void *context, int done, int total) {
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\r\033[K%d of %d %s%s", done, total, (const char *)context, done == total ? "\r\033[K" : "");
}

bool process_deliver(Folder folder, const Output *output, Error *error) {
    process_hold_interrupts(true);
    if (!folder_write(folder, output, error))
        return false;
    process_hold_interrupts(false);
    const Volume *grid = output->whole->volume;
    const char *method = json_string_value(json_object_get(output->report, "method"));
    json_t *warnings = json_object_get(output->report, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        process_warn(json_string_value(json_array_get(warnings, i)));
    printf("%s: %d slice%s of %d x %d by %s in %.2f s", folder.path, grid->slices, grid->slices == 1 ? "" : "s",
           grid->columns, grid->rows, method ? method : "?", omp_get_wtime() - output->started);
    json_t *residual = json_object_get(output->report, "residual");
    printf(json_is_number(residual) ? ", residual %.2g\n" : "\n", json_number_value(residual));
    return true;
}

typedef struct {
    timer_t timer;
    time_t seconds, fed;
} Watchdog;

static void feed(void *context, bool is_last) {
    Watchdog *watchdog = context;
    time_t now = time(NULL);
    if (!is_last && now == watchdog->fed) /* a system call for each row would slow the reading */
        return;
    watchdog->fed = is_last ? 0 : now;
    timer_settime(watchdog->timer, 0, &(struct itimerspec){.it_value.tv_sec = is_last ? 0 : watchdog->seconds}, NULL);
    blamed = is_last ? NULL : DAMAGED_HDF5;
}

Scan *process_read_scan(const char *path, InputOptions options, Error *error) {
    size_t bytes = 0;
    file_size(path, &bytes, error);
    Watchdog watchdog = {.seconds = READ_SECONDS + (time_t)(bytes / READ_BYTES_A_SECOND)};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGVTALRM};
    if (!bytes || timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &watchdog.timer))
        return input_read(path, options, error);
    options.on_row = feed;
    options.context = &watchdog;
    feed(&watchdog, false);
    Scan *scan = input_read(path, options, error);
    timer_delete(watchdog.timer);
    return scan;
}
