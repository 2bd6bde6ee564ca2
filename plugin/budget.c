#include "plugin/budget.h"

#include <stdatomic.h>

#include "recon/cpu.h"

static atomic_size_t used_by_all;

size_t budget_shared_limit(void) { return machine_memory() / 4 * 3; }

bool budget_take(Budget *budget, size_t bytes, Error *error) {
    if (budget->used + bytes > budget->limit)
        return FAIL_FOR_MEMORY(error,
                               "the scan and its images need more memory than the %zu MiB that are left for them",
                               budget->limit >> 20);
    if (atomic_fetch_add(&used_by_all, bytes) + bytes > budget_shared_limit()) {
        used_by_all -= bytes;
        return FAIL_FOR_MEMORY(error, "the scans in progress need more than three quarters of this machine's memory");
    }
    budget->used += bytes;
    return true;
}

void budget_release(Budget *budget) {
    used_by_all -= budget->used;
    budget->used = 0;
}
