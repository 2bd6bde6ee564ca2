/* A network as read from an ONNX file: tensors, and nodes in an order that can run. Immutable, so threads share it. */
#pragma once

#include <stdint.h>

#include "recon/arena.h"
#include "recon/error.h"

typedef enum {
    NODE_CONV,
    NODE_CONV_TRANSPOSE,
    NODE_GEMM,
    NODE_RELU,
    NODE_LEAKY_RELU,
    NODE_SIGMOID,
    NODE_TANH,
    NODE_SQRT,
    NODE_ADD,
    NODE_SUB,
    NODE_MUL,
    NODE_DIV,
    NODE_MAX_POOL,
    NODE_AVERAGE_POOL,
    NODE_GLOBAL_AVERAGE_POOL,
    NODE_CONCAT,
    NODE_SPACE_TO_DEPTH,
    NODE_DEPTH_TO_SPACE,
    NODE_RESIZE,
    NODE_FLATTEN,
    NODE_KINDS
} NodeKind;

extern const char *const NODE_NAMES[NODE_KINDS];

enum { NODE_MAX_INPUTS = 8, NO_TENSOR = -1 };

typedef struct {
    const char *name;
    const float *constant; /* NULL unless the file holds its values */
    int rank;
    int64_t dims[4]; /* of constants and inputs; 0 where an input's is free */
    int uses;        /* by nodes, and as an output */
} Tensor;

typedef struct {
    NodeKind kind;
    int input_count, inputs[NODE_MAX_INPUTS], output; /* indices of tensors */
    int64_t kernel[2], strides[2], dilations[2], pads[4], group, block;
    float alpha;
    bool count_padding, channels_outermost, linear;
} Node;

typedef struct {
    const char *key, *value;
} Property;

typedef struct {
    Arena arena;
    Tensor *tensors;
    Node *nodes;
    int *inputs, *outputs;
    Property *properties;
    int tensor_count, node_count, input_count, output_count, property_count;
    char checksum[9]; /* CRC-32 of the file up to its last eight bytes, in hexadecimal */
} Graph;

/* Refuses, by name, any operator or attribute that the engine would not run as ONNX defines it. */
Graph *graph_load(const char *path, Error *error);
void graph_free(Graph *graph);

/* A metadata value, or NULL. */
const char *graph_property(const Graph *graph, const char *key);
