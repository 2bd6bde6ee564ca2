#include "plugin/warnings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void warnings_add(Warnings *warnings, const char *format, ...) {
    if (warnings->count == MAX_WARNINGS)
        return;
    char *text = warnings->texts[warnings->count];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, WARNING_SIZE, format, arguments);
    va_end(arguments);
    for (int i = 0; i < warnings->count; i++)
        if (strcmp(warnings->texts[i], text) == 0)
            return;
    warnings->count++;
}
