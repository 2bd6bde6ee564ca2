/* Counts the memory of scans, so that one is refused before the system would have to kill the process for it. */
#pragma once

#include <stddef.h>

#include "recon/error.h"

typedef struct {
    size_t limit, used;
} Budget;

/* What all budgets of the process may use together: three quarters of the machine. */
size_t budget_shared_limit(void);

bool budget_take(Budget *budget, size_t bytes, Error *error);
void budget_release(Budget *budget);
