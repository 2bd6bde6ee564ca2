#include "recon/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64, SLACK = 160, HUGE_PAGE = 2 << 20 };

struct ArenaBlock {
    struct ArenaBlock *previous;
    void *adopted;
    void (*release)(void *memory);
};

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    struct ArenaBlock *block = NULL;
    if (size == 0 || count <= PTRDIFF_MAX / 2 / size)
        block = calloc(1, sizeof *block + ALIGNMENT + count * size + SLACK);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    block->previous = arena->last;
    arena->last = block;
    char *start = (char *)(block + 1);
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    if (count * size >= lead + HUGE_PAGE) /* or faulting it in would take longer than most uses of it */
        madvise(start + lead, (count * size - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return start + (-(uintptr_t)start & (ALIGNMENT - 1));
}

void *arena_copy(Arena *arena, const void *source, size_t count, size_t size) {
    void *copy = arena_allocate(arena, count, size);
    return copy && count ? memcpy(copy, source, count * size) : copy;
}

void *arena_adopt(Arena *arena, void *memory, void (*release)(void *memory)) {
    if (memory && arena_allocate(arena, 0, 0)) {
        arena->last->release = release;
        return arena->last->adopted = memory;
    }
    if (memory)
        release(memory);
    arena->failed = true;
    return NULL;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return items;
    int wanted = count < 8 ? 16 : 2 * count;
    void *larger = arena_allocate(arena, wanted, size);
    *capacity = larger ? wanted : *capacity;
    return larger && count ? memcpy(larger, items, count * size) : larger;
}

char *arena_print(Arena *arena, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        arena->failed = true;
        return NULL;
    }
    char *copy = arena_copy(arena, text, (size_t)length + 1, 1);
    free(text);
    return copy;
}

void arena_free(Arena *arena) {
    struct ArenaBlock *block = arena->last;
    *arena = (Arena){0};
    while (block) {
        struct ArenaBlock *previous = block->previous;
        if (block->release)
            block->release(block->adopted);
        free(block);
        block = previous;
    }
}
