#include "recon/error.h"

#include <stdarg.h>
#include <stdio.h>

/* Messages quote text from files, which must not steer a terminal or forge a log line. */
static void format_message(Error *error, const char *format, va_list arguments) {
    error->is_memory = false;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    for (char *c = error->message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 127)
            *c = ' ';
}

void error_set(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_message(error, format, arguments);
    va_end(arguments);
}

void error_prefix(Error *error, const char *format, ...) {
    Error context, cause = *error;
    va_list arguments;
    va_start(arguments, format);
    format_message(&context, format, arguments);
    va_end(arguments);
    error_set(error, "%s: %s", context.message, cause.message);
    error->is_memory = cause.is_memory;
}
