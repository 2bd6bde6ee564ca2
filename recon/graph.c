#include "recon/graph.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "onnx.pb-c.h"
#include "recon/files.h"
#include "recon/vectors.h"

const char *const NODE_NAMES[NODE_KINDS] = {
    "Conv",    "ConvTranspose", "Gemm",         "Relu",        "LeakyRelu",
    "Sigmoid", "Tanh",          "Sqrt",         "Add",         "Sub",
    "Mul",     "Div",           "MaxPool",      "AveragePool", "GlobalAveragePool",
    "Concat",  "SpaceToDepth",  "DepthToSpace", "Resize",      "Flatten"};

enum { MAX_FILE_BYTES = 1 << 30, MAX_TENSORS = 8192, MAX_DIMENSION = 1 << 20, MAX_WINDOW = 256, MAX_STACK = 64 << 10 };

typedef struct {
    const char *name;
    int tensor;
} Name;

/* Identity and Cast nodes only add a name for a tensor. */
typedef struct {
    Graph *graph;
    Name *names;
    int name_count;
    Error *error;
} Loader;

static int find_tensor(const Loader *loader, const char *name) {
    for (int i = 0; name && i < loader->name_count; i++)
        if (strcmp(loader->names[i].name, name) == 0)
            return loader->names[i].tensor;
    return NO_TENSOR;
}

static const char *keep_text(Graph *graph, const char *text) {
    const char *copy = arena_print(&graph->arena, "%s", text ? text : "");
    return copy ? copy : "";
}

static Tensor *add_tensor(Loader *loader, const char *name) {
    Graph *graph = loader->graph;
    Tensor *tensor = &graph->tensors[graph->tensor_count];
    tensor->name = keep_text(graph, name);
    loader->names[loader->name_count++] = (Name){tensor->name, graph->tensor_count++};
    return tensor;
}

static float from_half(const uint8_t bytes[2]) {
    uint32_t half = bytes[0] | bytes[1] << 8, bits = (half & 0x8000) << 16 | (half & 0x7fff) << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    return (half & 0x7c00) == 0x7c00 ? NAN : value * 0x1p112F;
}

static bool add_constant(Loader *loader, const char *name, const Onnx__TensorProto *proto) {
    Tensor *tensor = add_tensor(loader, name);
    bool half = proto->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT16;
    if (proto->n_dims > 4 || (!half && proto->data_type != ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT))
        return true; /* an error only if a node that the engine knows uses it */
    size_t count = 1, stored = proto->n_float_data ? proto->n_float_data : proto->raw_data.len / (half ? 2 : 4);
    tensor->rank = (int)proto->n_dims;
    for (int i = 0; i < tensor->rank && count <= MAX_FILE_BYTES; i++) {
        tensor->dims[i] = proto->dims[i];
        count *= proto->dims[i] >= 0 && proto->dims[i] <= MAX_DIMENSION ? (size_t)proto->dims[i] : MAX_FILE_BYTES;
    }
    if (count != stored)
        return FAIL(loader->error, "the weights '%s' do not fill their shape, or lie in another file", tensor->name);
    float *values = NEW(&loader->graph->arena, float, count);
    if (!values)
        return OUT_OF_MEMORY(loader->error);
    if (half && !proto->n_float_data)
        for (size_t i = 0; i < count; i++)
            values[i] = from_half(proto->raw_data.data + 2 * i);
    else if (count)
        memcpy(values, proto->n_float_data ? (void *)proto->float_data : proto->raw_data.data, count * sizeof *values);
    tensor->constant = values;
    return vector_is_finite(values, count) ||
           FAIL(loader->error, "the weights '%s' hold NaN or infinity", tensor->name);
}

static bool add_input(Loader *loader, const Onnx__ValueInfoProto *proto) {
    if (find_tensor(loader, proto->name) != NO_TENSOR)
        return true;
    loader->graph->inputs[loader->graph->input_count++] = loader->graph->tensor_count;
    Tensor *tensor = add_tensor(loader, proto->name);
    bool is_tensor = proto->type && proto->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    const Onnx__TensorShapeProto *shape = is_tensor ? proto->type->tensor_type->shape : NULL;
    if (!shape || shape->n_dim != 4)
        return FAIL(loader->error, "the input '%s' is not [batch, channels, rows, columns]", tensor->name);
    tensor->rank = 4;
    for (int i = 0; i < 4; i++)
        if (shape->dim[i]->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE)
            tensor->dims[i] = CLAMP(shape->dim[i]->dim_value, 0, MAX_DIMENSION);
    return true;
}

static bool read_integers(const Onnx__AttributeProto *attribute, int64_t *out, size_t count, int lowest) {
    const int64_t *values = count == 1 ? &attribute->i : attribute->ints;
    if (count > 1 && attribute->n_ints != count)
        return false;
    for (size_t i = 0; i < count; i++)
        if ((out[i] = values[i]) < lowest || out[i] > (count == 1 ? MAX_DIMENSION : MAX_WINDOW))
            return false;
    return true;
}

static bool says(const Onnx__AttributeProto *attribute, const char *text) {
    return attribute->s.len == strlen(text) && memcmp(attribute->s.data, text, attribute->s.len) == 0;
}

/* False for an attribute, or a value of it, that the engine does not honour. */
static bool read_attribute(Node *node, const Onnx__AttributeProto *attribute) {
#define IS(text) (attribute->name && strcmp(attribute->name, text) == 0)
    if (IS("kernel_shape"))
        return read_integers(attribute, node->kernel, 2, 1);
    if (IS("strides"))
        return read_integers(attribute, node->strides, 2, 1);
    if (IS("dilations"))
        return read_integers(attribute, node->dilations, 2, 1) &&
               (node->kind == NODE_CONV || node->dilations[0] * node->dilations[1] == 1);
    if (IS("pads"))
        return read_integers(attribute, node->pads, 4, 0);
    if (IS("group"))
        return read_integers(attribute, &node->group, 1, 1) && (node->kind == NODE_CONV || node->group == 1);
    if (IS("blocksize"))
        return read_integers(attribute, &node->block, 1, 1) && node->block <= MAX_WINDOW;
    if (IS("alpha") || IS("beta"))
        return (node->alpha = attribute->f) == 1 || node->kind == NODE_LEAKY_RELU;
    if (IS("count_include_pad") || IS("transB")) {
        *(IS("transB") ? &node->channels_outermost : &node->count_padding) = attribute->i;
        return true;
    }
    if (IS("mode")) {
        node->channels_outermost = says(attribute, "CRD");
        node->linear = says(attribute, "linear");
        return node->channels_outermost || node->linear || says(attribute, "DCR") || says(attribute, "nearest");
    }
    if (IS("axis"))
        return attribute->i == 1;
    if (IS("ceil_mode") || IS("transA") || IS("storage_order") || IS("antialias"))
        return attribute->i == 0;
    if (IS("auto_pad"))
        return says(attribute, "NOTSET");
    if (IS("coordinate_transformation_mode"))
        return says(attribute, "asymmetric") || says(attribute, "half_pixel") || says(attribute, "pytorch_half_pixel");
    return IS("nearest_mode") || IS("cubic_coeff_a"); /* resize_matches_engine judges the first */
#undef IS
}

/* For whole factors, oneDNN's resampling is ONNX's half-pixel one, and also its asymmetric one with floor. */
static bool resize_matches_engine(const Node *node, const Onnx__NodeProto *proto) {
    bool asymmetric = false, floored = false, ceiled = false;
    for (size_t i = 0; i < proto->n_attribute; i++) {
        asymmetric |= says(proto->attribute[i], "asymmetric");
        floored |= says(proto->attribute[i], "floor");
        ceiled |= says(proto->attribute[i], "ceil");
    }
    return node->linear ? !asymmetric : asymmetric == floored && !ceiled;
}

static bool add_node(Loader *loader, const Onnx__NodeProto *proto) {
    Graph *graph = loader->graph;
    const char *type = proto->op_type ? proto->op_type : "";
    if (proto->n_output != 1 || proto->n_input > NODE_MAX_INPUTS || (proto->domain && *proto->domain))
        return FAIL(loader->error, "this form of the ONNX operator %s is not supported", type);
    if (strcmp(type, "Constant") == 0 && proto->n_attribute == 1 && proto->attribute[0]->t)
        return add_constant(loader, proto->output[0], proto->attribute[0]->t);

    Node node = {.input_count = (int)proto->n_input,
                 .strides = {1, 1},
                 .dilations = {1, 1},
                 .group = 1,
                 .block = 1,
                 .alpha = 0.01F};
    for (int i = 0; i < NODE_MAX_INPUTS; i++) {
        bool named = i < node.input_count && *proto->input[i];
        node.inputs[i] = named ? find_tensor(loader, proto->input[i]) : NO_TENSOR;
        if ((named || i == 0) && node.inputs[i] == NO_TENSOR)
            return FAIL(loader->error, "an input of the %s node '%s' is not defined before it", type, proto->output[0]);
    }
    bool to_float = proto->n_attribute == 1 && proto->attribute[0]->i == ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT;
    if (strcmp(type, "Identity") == 0 || (strcmp(type, "Cast") == 0 && to_float)) {
        loader->names[loader->name_count++] = (Name){proto->output[0], node.inputs[0]};
        return true;
    }
    while (node.kind < NODE_KINDS && strcmp(type, NODE_NAMES[node.kind]) != 0)
        node.kind++;
    if (node.kind == NODE_KINDS)
        return FAIL(loader->error, "the ONNX operator %s is not supported", type);
    for (size_t i = 0; i < proto->n_attribute; i++)
        if (!read_attribute(&node, proto->attribute[i]))
            return FAIL(loader->error, "the attribute '%s' of %s is not supported with this value",
                        keep_text(graph, proto->attribute[i]->name), type);
    if (node.kind == NODE_RESIZE && !resize_matches_engine(&node, proto))
        return FAIL(loader->error, "this coordinate_transformation_mode or nearest_mode of Resize is not supported");
    for (int i = 0; i < node.input_count; i++)
        if (node.inputs[i] != NO_TENSOR)
            graph->tensors[node.inputs[i]].uses++;
    node.output = graph->tensor_count;
    add_tensor(loader, proto->output[0]);
    graph->nodes[graph->node_count++] = node;
    return true;
}

static bool read_graph(Loader *loader, const Onnx__GraphProto *proto) {
    Graph *graph = loader->graph;
    for (size_t i = 0; i < proto->n_initializer; i++)
        if (!add_constant(loader, proto->initializer[i]->name, proto->initializer[i]))
            return false;
    for (size_t i = 0; i < proto->n_input; i++)
        if (!add_input(loader, proto->input[i]))
            return false;
    for (size_t i = 0; i < proto->n_node; i++)
        if (!add_node(loader, proto->node[i]))
            return false;
    for (size_t i = 0; i < proto->n_output; i++) {
        int tensor = graph->outputs[graph->output_count++] = find_tensor(loader, proto->output[i]->name);
        if (tensor == NO_TENSOR)
            return FAIL(loader->error, "no node makes output %zu", i);
        graph->tensors[tensor].uses++;
    }
    return (graph->input_count && graph->output_count) || FAIL(loader->error, "the network has no input or no output");
}

typedef struct {
    Arena *arena;
    const char *stack_start;
} Unpacking;

/* protobuf-c recurses without a limit, and allocates at every level: refusing here bounds the nesting. */
static void *allocate_unless_deep(void *context, size_t size) {
    const Unpacking *unpacking = context;
    bool deep = labs(unpacking->stack_start - (const char *)__builtin_frame_address(0)) > MAX_STACK;
    return deep ? NULL : arena_allocate(unpacking->arena, size, 1);
}

static void free_with_arena(void *context, void *pointer) { (void)context, (void)pointer; }

static bool read_model(Graph *graph, const char *path, Error *error) {
    SCRATCH(scratch);
    size_t size;
    const uint8_t *bytes = file_read(&scratch, path, MAX_FILE_BYTES, &size, error);
    if (!bytes)
        return false;
    snprintf(graph->checksum, sizeof graph->checksum, "%08x", (unsigned)crc32_z(0, bytes, size - MIN(size, 8)));
    Unpacking unpacking = {&scratch, __builtin_frame_address(0)};
    const Onnx__ModelProto *model = onnx__model_proto__unpack(
        &(ProtobufCAllocator){allocate_unless_deep, free_with_arena, &unpacking}, size, bytes);
    if (!model || !model->graph)
        return FAIL(error, "the file is damaged, or is not an ONNX model");
    const Onnx__GraphProto *proto = model->graph;
    size_t tensors = proto->n_initializer + proto->n_input + proto->n_node;
    if (tensors + proto->n_output + model->n_metadata_props > MAX_TENSORS)
        return FAIL(error, "the network has more than %d tensors", MAX_TENSORS);

    Loader loader = {graph, NEW(&scratch, Name, tensors), 0, error};
    graph->tensors = NEW(&graph->arena, Tensor, tensors);
    graph->nodes = NEW(&graph->arena, Node, proto->n_node);
    graph->inputs = NEW(&graph->arena, int, proto->n_input);
    graph->outputs = NEW(&graph->arena, int, proto->n_output);
    graph->properties = NEW(&graph->arena, Property, model->n_metadata_props);
    if (scratch.failed || graph->arena.failed)
        return OUT_OF_MEMORY(error);
    for (size_t i = 0; i < model->n_metadata_props; i++)
        graph->properties[graph->property_count++] = (Property){keep_text(graph, model->metadata_props[i]->key),
                                                                keep_text(graph, model->metadata_props[i]->value)};
    const char *stated = graph_property(graph, "conrecon.crc32");
    if (stated && strcmp(stated, graph->checksum) != 0)
        return FAIL(error, "the file is damaged: its checksum does not match");
    return read_graph(&loader, proto) && (!graph->arena.failed || OUT_OF_MEMORY(error));
}

Graph *graph_load(const char *path, Error *error) {
    Arena arena = {0};
    Graph *graph = NEW(&arena, Graph, 1);
    if (graph)
        graph->arena = arena;
    if (graph ? read_model(graph, path, error) : OUT_OF_MEMORY(error))
        return graph;
    error_prefix(error, "model %s", path);
    graph_free(graph);
    return NULL;
}

void graph_free(Graph *graph) {
    if (graph)
        arena_free(&graph->arena);
}

const char *graph_property(const Graph *graph, const char *key) {
    for (int i = 0; i < graph->property_count; i++)
        if (strcmp(graph->properties[i].key, key) == 0)
            return graph->properties[i].value;
    return NULL;
}
