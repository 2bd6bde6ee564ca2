#include "plugin/sample_store.h"

#include <stdint.h>
#include <sys/mman.h>

enum { BLOCK_BYTES = 32 << 20, SMALL_SCAN = BLOCK_BYTES / 8, ALIGNMENT = 64, PAGE = 4096 };

struct SampleBlock {
    Arena arena;
    struct SampleBlock *next;
    _Alignas(ALIGNMENT) char bytes[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct SampleBlock *kept;
static size_t kept_count, most_kept;

static void *populate(void *bytes) {
    madvise((char *)bytes + (-(uintptr_t)bytes % PAGE), BLOCK_BYTES - PAGE, MADV_POPULATE_WRITE);
    return NULL;
}

static void wait_for_helper(SampleStore *store) {
    if (store->is_helped)
        pthread_join(store->helper, NULL);
    store->is_helped = false;
}

static char *add_block(SampleStore *store) {
    wait_for_helper(store);
    pthread_mutex_lock(&lock);
    struct SampleBlock *block = kept;
    kept = block ? block->next : NULL;
    kept_count -= block != NULL;
    pthread_mutex_unlock(&lock);
    Arena arena = {0};
    if (!block && (block = arena_allocate(&arena, 1, sizeof *block + BLOCK_BYTES))) {
        block->arena = arena;
        store->is_helped = store->blocks && pthread_create(&store->helper, NULL, populate, block->bytes) == 0;
    }
    if (!block)
        return NULL;
    block->next = store->blocks;
    store->blocks = block;
    return block->bytes;
}

float *sample_store_take(SampleStore *store, size_t floats) {
    size_t bytes = (floats * sizeof(float) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > BLOCK_BYTES / 8 || store->used < SMALL_SCAN) {
        store->used += bytes;
        return NEW(&store->arena, float, floats);
    }
    if (bytes > store->spare_bytes) {
        store->spare_bytes = (store->spare = add_block(store)) ? BLOCK_BYTES : 0;
        if (!store->spare)
            return NULL;
    }
    store->spare += bytes;
    store->spare_bytes -= bytes;
    return (float *)(store->spare - bytes);
}

void sample_store_close(SampleStore *store) {
    wait_for_helper(store);
    for (struct SampleBlock *block = store->blocks, *next; block; block = next) {
        next = block->next;
        pthread_mutex_lock(&lock);
        bool keep = kept_count < most_kept;
        if (keep) {
            block->next = kept;
            kept = block;
            kept_count++;
        }
        pthread_mutex_unlock(&lock);
        if (!keep)
            arena_free(&block->arena);
    }
    arena_free(&store->arena);
}

void sample_store_keep(size_t bytes) {
    pthread_mutex_lock(&lock);
    most_kept = bytes / BLOCK_BYTES;
    pthread_mutex_unlock(&lock);
}
