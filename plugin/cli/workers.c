#include "plugin/cli/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <omp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/cli/process.h"
#include "recon/vectors.h"

enum { BYTES_A_BYTE = 4, BYTES_A_SCAN = 300 << 20, LOG_SECONDS = 30 };

typedef struct {
    pid_t process; /* 0 where the place is free */
    const Item *item;
    int threads, messages;
} Worker;

static size_t memory_needed(const Item *item) { return BYTES_A_SCAN + BYTES_A_BYTE * item->bytes; }

static bool start(const Workers *self, Worker *worker, Error *error) {
    pid_t parent = getpid();
    fflush(NULL);
    if ((worker->messages = memfd_create("messages", MFD_CLOEXEC)) < 0 || (worker->process = fork()) < 0)
        return FAIL(error, "cannot start a process: %s", strerror(errno));
    if (worker->process)
        return true;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent || dup2(worker->messages, STDERR_FILENO) < 0 ||
        !freopen("/dev/null", "w", stdout))
        _exit(1);
    _exit(self->run(self->context, worker->item, worker->threads));
}

/* The cause is the last thing that it said. */
static bool finish(Workers *self, Worker *worker, int status, Error *error) {
    char said[4096] = {0};
    off_t length = lseek(worker->messages, 0, SEEK_END);
    ssize_t count = pread(worker->messages, said, sizeof said - 1, MAX(0, length - (off_t)sizeof said + 1));
    close(worker->messages);
    worker->process = 0;
    if (!status)
        return item_record_failure(worker->item, NULL, error);
    said[MAX(count - 1, 0)] = 0;
    const char *line = strrchr(said, '\n') ? strrchr(said, '\n') + 1 : said, *path = strstr(line, worker->item->path);
    line = path && path[strlen(worker->item->path)] == ':' ? path + strlen(worker->item->path) : strchr(line, ':');
    Error cause, shown;
    if (WIFSIGNALED(status))
        error_set(&cause, "its process was killed (%s), perhaps for lack of memory", strsignal(WTERMSIG(status)));
    else
        error_set(&cause, "%s", line && line[1] ? line + 2 : "its process failed");
    error_set(&shown, "%s: %s", worker->item->name, cause.message);
    process_fail(&shown);
    self->failed++;
    return item_record_failure(worker->item, cause.message, error);
}

/* The time left goes by bytes. A log gets a line now and then. */
static void show_progress(int done, int count, double seconds, double share, double *logged) {
    long left = (long)(seconds * (1 - share) / share);
    bool terminal = isatty(STDERR_FILENO);
    if (terminal || seconds > *logged + LOG_SECONDS) {
        fprintf(stderr, "%s%d of %d scans, %ld:%02ld:%02ld left%s", terminal ? "\r\033[K" : "", done, count,
                left / 3600, left / 60 % 60, left % 60,
                !terminal       ? "\n"
                : done == count ? "\r\033[K"
                                : "");
        *logged = seconds;
    }
}

bool workers_run(Workers *self, const Item *const *items, int count, Error *error) {
    SCRATCH(scratch);
    Worker *workers = NEW(&scratch, Worker, self->cores);
    double started = omp_get_wtime(), logged = 0, total = 0, finished = 0;
    for (int i = 0; i < count; i++)
        total += (double)items[i]->bytes + 1e5;
    size_t memory = 0;
    for (int next = 0, done = 0, busy = 0; workers && done < count;) {
        size_t needed = next < count ? memory_needed(items[next]) : 0;
        Worker *worker = workers;
        if (next < count && busy < self->cores && (!busy || memory + needed <= self->memory)) {
            /* A scan that takes a share of the memory takes that share of the cores. So do the last few. */
            int free = self->cores - busy, threads = (int)CLAMP(self->cores / MAX(self->memory / needed, 1),
                                                                (size_t)MAX(1, free / (count - next)), (size_t)free);
            while (worker->process)
                worker++;
            *worker = (Worker){.item = items[next++], .threads = threads};
            if (!start(self, worker, error))
                return false;
            busy += threads;
            memory += needed;
            continue;
        }
        int status;
        pid_t ended = wait(&status);
        if (ended < 0)
            return FAIL(error, "cannot wait for a process: %s", strerror(errno));
        while (worker < workers + self->cores && worker->process != ended)
            worker++;
        if (worker == workers + self->cores) /* inherited from a shell that ran exec */
            continue;
        if (!finish(self, worker, status, error))
            return false;
        busy -= worker->threads;
        memory -= memory_needed(worker->item);
        finished += (double)worker->item->bytes + 1e5;
        show_progress(++done, count, omp_get_wtime() - started, finished / total, &logged);
    }
    return workers || OUT_OF_MEMORY(error);
}
