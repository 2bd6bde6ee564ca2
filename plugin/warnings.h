/* What the user should know about a result. Each text is kept once. */
#pragma once

enum { MAX_WARNINGS = 16, WARNING_SIZE = 240 };

typedef struct {
    int count;
    char texts[MAX_WARNINGS][WARNING_SIZE];
} Warnings;

void warnings_add(Warnings *warnings, const char *format, ...) __attribute__((format(printf, 2, 3)));
