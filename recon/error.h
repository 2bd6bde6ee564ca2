/* Failures carry a message for the user. Functions that can fail return false or NULL and fill an Error. */
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    char message[640];
    bool is_memory; /* it ran out, or a limit on it was reached */
} Error;

void error_set(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Puts "context: " before the message. */
void error_prefix(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define FAIL(error, ...) (error_set(error, __VA_ARGS__), false)
#define FAIL_IN(error, ...) (error_prefix(error, __VA_ARGS__), false)
#define FAIL_FOR_MEMORY(error, ...) (error_set(error, __VA_ARGS__), (error)->is_memory = true, false)
#define OUT_OF_MEMORY(error) FAIL_FOR_MEMORY(error, "out of memory")

#ifdef __cplusplus
}
#endif
