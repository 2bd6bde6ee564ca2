#include "recon/numbers.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool number_next(const char **text, double *value) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return false;
    char *end;
    *value = strtod_l(*text, &end, plain);
    freelocale(plain);
    if (end == *text || !isfinite(*value))
        return false;
    *text = end + strspn(end, " \t\r\n");
    return true;
}

bool number_parse(const char *text, double *value) { return number_next(&text, value) && !*text; }
