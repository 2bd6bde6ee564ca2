/* One of several machines' shares of a list. */
#pragma once

#include <stdbool.h>

typedef struct {
    int index, count; /* a count of 0 is the whole list */
} Shard;

static inline bool shard_owns(Shard shard, int position) {
    return !shard.count || position % shard.count == shard.index;
}
