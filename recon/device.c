#include "recon/device.h"

#include <string.h>

_Thread_local const Device *current_device;

const Device *device_enter(const Device *device) {
    const Device *before = current_device;
    current_device = device;
    return before;
}

float *array_new(Arena *arena, size_t count) {
    if (!current_device)
        return NEW(arena, float, count);
    return arena_adopt(arena, current_device->allocate(count * sizeof(float)), current_device->release);
}

static void *copy(void *to, const void *from, size_t bytes) {
    if (!current_device)
        return memcpy(to, from, bytes);
    current_device->copy(to, from, bytes);
    return to;
}

void *array_from(Arena *arena, const void *source, size_t bytes) {
    float *array = source ? array_new(arena, bytes / sizeof(float) + 1) : NULL;
    return array ? copy(array, source, bytes) : NULL;
}

float *array_copy(float *to, const float *from, size_t count) { return copy(to, from, count * sizeof *to); }

float *array_to_host(Arena *arena, const float *array, size_t count) {
    float *kept = NEW(arena, float, count);
    return kept && count ? array_copy(kept, array, count) : kept;
}
