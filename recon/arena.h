/* Allocations that are freed together. Make them all, then check `failed` once. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    struct ArenaBlock *last;
    bool failed;
} Arena;

/* Zeroed, aligned for any vector, and followed by readable slack so that a vector load may start at any element. */
void *arena_allocate(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *source, size_t count, size_t size);

/* Memory from elsewhere, which the arena will release. NULL counts as a failure. */
void *arena_adopt(Arena *arena, void *memory, void (*release)(void *memory));

/* `items`, or a larger copy if it has no room for one more. The old one stays valid. */
void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size);

char *arena_print(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The arena may itself live in one of its allocations. */
void arena_free(Arena *arena);

#define NEW(arena, type, count) ((type *)arena_allocate(arena, count, sizeof(type)))

/* A local arena that is freed when it goes out of scope. */
#define SCRATCH(name) __attribute__((cleanup(arena_free))) Arena name = {0}

#define COUNT(array) ((int)(sizeof(array) / sizeof(__typeof__(*(array)))))

#ifdef __cplusplus
}
#endif
