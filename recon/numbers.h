/* Numbers in text, whatever locale the host program has set. */
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads a finite number and moves `text` past it and any white space after it. */
bool number_next(const char **text, double *value);

/* The whole text is one finite number, apart from white space around it. */
bool number_parse(const char *text, double *value);

#ifdef __cplusplus
}
#endif
