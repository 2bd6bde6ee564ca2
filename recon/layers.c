/* Each ONNX operator as a oneDNN primitive. */
#include <math.h>
#include <string.h>

#include "recon/cpu.h"
#include "recon/engine_plan.h"
#include "recon/vectors.h"

enum { MAX_FUSED = 4, FEWEST_WINOGRAD_PIXELS = 512 };

static bool is_activation(NodeKind kind) { return kind >= NODE_RELU && kind <= NODE_SQRT; }
static bool is_arithmetic(NodeKind kind) { return kind >= NODE_ADD && kind <= NODE_DIV; }

static const dnnl_alg_kind_t ALGORITHMS[NODE_KINDS] = {
    [NODE_RELU] = dnnl_eltwise_relu, [NODE_LEAKY_RELU] = dnnl_eltwise_relu, [NODE_SIGMOID] = dnnl_eltwise_logistic,
    [NODE_TANH] = dnnl_eltwise_tanh, [NODE_SQRT] = dnnl_eltwise_sqrt,       [NODE_ADD] = dnnl_binary_add,
    [NODE_SUB] = dnnl_binary_sub,    [NODE_MUL] = dnnl_binary_mul,          [NODE_DIV] = dnnl_binary_div};

static float slope(const Node *node) { return node->kind == NODE_LEAKY_RELU ? node->alpha : 0; }

static const Tensor *constant_input(const Engine *engine, const Node *node, int index) {
    const Tensor *tensor = node->inputs[index] == NO_TENSOR ? NULL : &engine->graph->tensors[node->inputs[index]];
    return tensor && tensor->constant ? tensor : NULL;
}

/* An input that is already computed, or a constant with one value or one a channel; otherwise NULL. */
static const Value *known_input(Engine *engine, const Node *node, int index) {
    if (node->inputs[index] == NO_TENSOR)
        return NULL;
    Value *value = &engine->values[node->inputs[index]];
    const Tensor *tensor = constant_input(engine, node, index);
    if (tensor && !value->data) {
        for (int axis = 0; axis < tensor->rank; axis++)
            if (axis != tensor->rank - 3 && tensor->dims[axis] != 1)
                return NULL;
        value->shape = (Shape){tensor->rank >= 3 ? (int)tensor->dims[tensor->rank - 3] : 1, 1, 1};
        value->data = (void *)tensor->constant;
    }
    return value->data ? value : NULL;
}

static bool broadcasts_to(Shape small, Shape large) {
    return (small.channels == large.channels || small.channels == 1) && (small.rows == large.rows || small.rows == 1) &&
           (small.columns == large.columns || small.columns == 1);
}

static void add_value(Engine *engine, int role, const Value *value) {
    dnnl_memory_desc_t layout = plan_describe(engine, value);
    plan_argument(engine, role, &layout, value->data);
}

static dnnl_primitive_desc_t choose(Engine *engine, const void *operation, dnnl_primitive_attr_t attributes) {
    dnnl_primitive_desc_t descriptor = NULL;
    if (!engine->failed)
        plan_check(engine, dnnl_primitive_desc_create(&descriptor, operation, attributes, engine->device, NULL));
    return descriptor;
}

static void add_simple_step(Engine *engine, const void *operation, const Value *source, const Value *result) {
    plan_step(engine, choose(engine, operation, NULL));
    add_value(engine, DNNL_ARG_SRC, source);
    add_value(engine, DNNL_ARG_DST, result);
}

static int window_count(const Node *node, int axis, int length, int64_t kernel) {
    int64_t span = (kernel - 1) * node->dilations[axis] + 1, padding = node->pads[axis] + node->pads[axis + 2];
    if (node->kind == NODE_CONV_TRANSPOSE)
        return (int)MIN((length - 1) * node->strides[axis] + span - padding, INT32_MAX);
    return length + padding < span ? 0 : (int)((length + padding - span) / node->strides[axis] + 1);
}

/* The element-wise nodes after a convolution, which it applies before its result leaves the registers. */
typedef struct {
    int count, result;
    const Node *nodes[MAX_FUSED];
    const Value *operands[MAX_FUSED]; /* NULL for an activation */
} Fusion;

static const Node *only_reader(const Graph *graph, const Node *after, int tensor) {
    for (const Node *node = after + 1; graph->tensors[tensor].uses == 1 && node < graph->nodes + graph->node_count;
         node++)
        if (node->inputs[0] == tensor || node->inputs[1] == tensor)
            return node;
    return NULL;
}

static Fusion find_fusion(Engine *engine, const Node *node, Shape shape) {
    Fusion fusion = {.result = node->output};
    while (fusion.count < MAX_FUSED && (node = only_reader(engine->graph, node, fusion.result))) {
        bool comes_first = node->inputs[0] == fusion.result,
             commutes = node->kind == NODE_ADD || node->kind == NODE_MUL;
        const Value *operand = is_arithmetic(node->kind) ? known_input(engine, node, comes_first) : NULL;
        if (operand ? !(comes_first || commutes) || !broadcasts_to(operand->shape, shape) : !is_activation(node->kind))
            break;
        fusion.nodes[fusion.count] = node;
        fusion.operands[fusion.count++] = operand;
        fusion.result = node->output;
    }
    return fusion;
}

static dnnl_primitive_desc_t choose_fused(Engine *engine, const void *operation, const Fusion *fusion) {
    dnnl_post_ops_t chain = NULL;
    dnnl_primitive_attr_t attributes = NULL;
    plan_check(engine, dnnl_post_ops_create(&chain));
    plan_check(engine, dnnl_primitive_attr_create(&attributes));
    for (int i = 0; i < fusion->count; i++) {
        dnnl_alg_kind_t algorithm = ALGORITHMS[fusion->nodes[i]->kind];
        if (fusion->operands[i]) {
            dnnl_memory_desc_t layout = plan_describe(engine, fusion->operands[i]);
            plan_check(engine, dnnl_post_ops_append_binary(chain, algorithm, &layout));
        } else {
            plan_check(engine, dnnl_post_ops_append_eltwise(chain, 1, algorithm, slope(fusion->nodes[i]), 0));
        }
    }
    plan_check(engine, dnnl_primitive_attr_set_post_ops(attributes, chain));
    dnnl_primitive_desc_t descriptor = choose(engine, operation, attributes);
    dnnl_primitive_attr_destroy(attributes);
    dnnl_post_ops_destroy(chain);
    return descriptor;
}

/* oneDNN 2.6's convolutions by matrix product read a fused operand at the wrong offsets in this layout. */
static bool fuses_correctly(dnnl_primitive_desc_t descriptor) {
    const char *name = "";
    dnnl_primitive_desc_query(descriptor, dnnl_query_impl_info_str, 0, &name);
    return strncmp(name, "jit", 3) == 0 || strncmp(name, "brg", 3) == 0;
}

/* The file's weights as [groups][outputs][inputs][rows][columns], less the first axis where there is one group. */
static dnnl_memory_desc_t stored_weights(Engine *engine, const Node *node, const Tensor *weights) {
    bool dense = node->kind == NODE_GEMM, inputs_first = dense ? !node->channels_outermost : node->kind != NODE_CONV;
    bool grouped = node->group > 1;
    dnnl_dim_t dims[5 + DNNL_MAX_NDIMS] = {node->group, weights->dims[inputs_first] / node->group,
                                           weights->dims[!inputs_first], dense ? 1 : weights->dims[2],
                                           dense ? 1 : weights->dims[3]};
    dnnl_format_tag_t order = grouped ? dnnl_goihw : inputs_first ? dnnl_iohw : dnnl_oihw;
    dnnl_memory_desc_t layout = {0};
    if (weights->rank != (dense ? 2 : 4) || weights->dims[0] % node->group)
        PLAN_FAIL(engine, "its weights have the wrong shape");
    plan_check(engine, dnnl_memory_desc_init_by_tag(&layout, 4 + grouped, dims + !grouped, dnnl_f32, order));
    return layout;
}

/* False, with nothing planned, unless this is a plain 3 x 3 layer, with enough tiles to repay the set-up.
 * The plain path leaves all layers to oneDNN, and so checks this one. */
static bool plan_winograd(Engine *engine, const Node *node, const Value *source, Shape shape, const Fusion *fusion) {
    const Tensor *weights = constant_input(engine, node, 1), *bias = constant_input(engine, node, 2);
    bool suits = node->kind == NODE_CONV && node->group == 1 && cpu_path() != CPU_PLAIN &&
                 shape.channels % WINOGRAD_PANEL == 0 && shape.rows * shape.columns >= FEWEST_WINOGRAD_PIXELS;
    for (int axis = 0; axis < 2; axis++)
        suits &= weights->dims[2 + axis] == 3 &&
                 node->strides[axis] * node->dilations[axis] * node->pads[axis] * node->pads[axis + 2] == 1;
    Winograd layer = {shape.rows,     shape.columns, source->shape.channels,
                      shape.channels, source->data,  .bias = bias ? bias->constant : NULL};
    for (int i = 0; suits && i < fusion->count; i++) {
        const Value *operand = fusion->operands[i];
        NodeKind kind = fusion->nodes[i]->kind;
        bool adds = kind == NODE_ADD && !layer.relu && operand && operand->shape.channels == shape.channels;
        if (kind == NODE_RELU)
            layer.relu = true;
        else if (adds && !layer.shift && operand->shape.rows * operand->shape.columns == 1)
            layer.shift = operand->data;
        else if (adds && !layer.residual && operand->shape.rows == shape.rows &&
                 operand->shape.columns == shape.columns)
            layer.residual = operand->data;
        else
            suits = false;
    }
    if (!suits || engine->failed)
        return false;
    layer.target = plan_result(engine, fusion->result, shape)->data;
    if (!winograd_prepare(&layer, weights->constant, &engine->arena))
        PLAN_FAIL(engine, "out of memory");
    engine->steps[engine->step_count++].winograd = layer;
    engine->work_size = MAX(engine->work_size, winograd_work_size(&layer));
    for (int i = 0; i < fusion->count; i++)
        plan_finish_node(engine, fusion->nodes[i]);
    return true;
}

static void plan_convolution(Engine *engine, const Node *node, const Value *source) {
    const Tensor *weights = constant_input(engine, node, 1), *bias = constant_input(engine, node, 2);
    if (!weights || (!bias && node->inputs[2] != NO_TENSOR)) {
        PLAN_FAIL(engine, "its weights are not float constants");
        return;
    }
    dnnl_memory_desc_t stored = stored_weights(engine, node, weights), wanted = {0}, bias_layout = {0};
    if (engine->failed)
        return;
    const dnnl_dim_t *dims = stored.dims + stored.ndims - 4;
    Shape shape = {(int)(dims[0] * node->group), window_count(node, 0, source->shape.rows, dims[2]),
                   window_count(node, 1, source->shape.columns, dims[3])};
    if (dims[1] * node->group != source->shape.channels ||
        (bias && (bias->rank != 1 || bias->dims[0] != shape.channels)))
        PLAN_FAIL(engine, "its weights do not fit its input");
    Fusion fusion = find_fusion(engine, node, shape);
    if (shape.rows < 1 || shape.columns < 1)
        PLAN_FAIL(engine, "its input is smaller than its kernel");
    if (plan_winograd(engine, node, source, shape, &fusion))
        return;
    dnnl_memory_desc_t from = plan_describe(engine, source), to = plan_describe(engine, &(Value){.shape = shape});
    plan_check(engine, dnnl_memory_desc_init_by_tag(&wanted, stored.ndims, stored.dims, dnnl_f32, dnnl_format_tag_any));
    if (bias)
        plan_check(engine,
                   dnnl_memory_desc_init_by_tag(&bias_layout, 1, (dnnl_dims_t){shape.channels}, dnnl_f32, dnnl_x));

    dnnl_convolution_desc_t operation;
    bool transposed = node->kind == NODE_CONV_TRANSPOSE;
    plan_check(engine,
               (transposed ? dnnl_dilated_deconvolution_forward_desc_init : dnnl_dilated_convolution_forward_desc_init)(
                   &operation, dnnl_forward_inference, transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct,
                   &from, &wanted, bias ? &bias_layout : NULL, &to, (dnnl_dims_t){node->strides[0], node->strides[1]},
                   (dnnl_dims_t){node->dilations[0] - 1, node->dilations[1] - 1},
                   (dnnl_dims_t){node->pads[0], node->pads[1]}, (dnnl_dims_t){node->pads[2], node->pads[3]}));
    dnnl_primitive_desc_t descriptor = choose_fused(engine, &operation, &fusion);
    if (descriptor && !fuses_correctly(descriptor)) {
        dnnl_primitive_desc_destroy(descriptor);
        fusion = (Fusion){.result = node->output};
        descriptor = choose(engine, &operation, NULL);
    }
    if (!descriptor)
        return;
    const Value *result = plan_result(engine, fusion.result, shape);
    wanted = *dnnl_primitive_desc_query_md(descriptor, dnnl_query_weights_md, 0);
    void *packed = arena_allocate(&engine->arena, dnnl_memory_desc_get_size(&wanted), 1);
    plan_copy(engine, &stored, weights->constant, &wanted, packed);
    plan_run_once(engine);

    plan_step(engine, descriptor);
    add_value(engine, DNNL_ARG_SRC, source);
    add_value(engine, DNNL_ARG_DST, result);
    plan_argument(engine, DNNL_ARG_WEIGHTS, &wanted, packed);
    if (bias)
        plan_argument(engine, DNNL_ARG_BIAS, &bias_layout, bias->constant);
    for (int i = 0; i < fusion.count; i++) {
        if (fusion.operands[i])
            add_value(engine, DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1, fusion.operands[i]);
        plan_finish_node(engine, fusion.nodes[i]);
    }
}

static void plan_activation(Engine *engine, const Node *node, const Value *source) {
    dnnl_memory_desc_t layout = plan_describe(engine, source);
    dnnl_eltwise_desc_t operation;
    plan_check(engine, dnnl_eltwise_forward_desc_init(&operation, dnnl_forward_inference, ALGORITHMS[node->kind],
                                                      &layout, slope(node), 0));
    add_simple_step(engine, &operation, source, plan_result(engine, node->output, source->shape));
}

static void plan_arithmetic(Engine *engine, const Node *node, const Value *first) {
    const Value *second = known_input(engine, node, 1);
    if (second && !broadcasts_to(second->shape, first->shape) && (node->kind == NODE_ADD || node->kind == NODE_MUL)) {
        const Value *larger = second;
        second = first;
        first = larger;
    }
    if (!second || !broadcasts_to(second->shape, first->shape)) {
        PLAN_FAIL(engine, "the shapes of its inputs do not fit");
        return;
    }
    const Value *result = plan_result(engine, node->output, first->shape);
    dnnl_memory_desc_t a = plan_describe(engine, first), b = plan_describe(engine, second),
                       to = plan_describe(engine, result);
    dnnl_binary_desc_t operation;
    plan_check(engine, dnnl_binary_desc_init(&operation, ALGORITHMS[node->kind], &a, &b, &to));
    add_simple_step(engine, &operation, first, result);
    add_value(engine, DNNL_ARG_SRC_1, second);
}

static void plan_pooling(Engine *engine, const Node *node, const Value *source) {
    bool global = node->kind == NODE_GLOBAL_AVERAGE_POOL;
    dnnl_dims_t kernel = {global ? source->shape.rows : node->kernel[0],
                          global ? source->shape.columns : node->kernel[1]};
    Shape shape = {source->shape.channels, window_count(node, 0, source->shape.rows, kernel[0]),
                   window_count(node, 1, source->shape.columns, kernel[1])};
    const Value *result = plan_result(engine, node->output, shape);
    dnnl_memory_desc_t from = plan_describe(engine, source), to = plan_describe(engine, result);
    dnnl_alg_kind_t average = node->count_padding ? dnnl_pooling_avg_include_padding : dnnl_pooling_avg_exclude_padding;
    dnnl_pooling_desc_t operation;
    plan_check(engine, dnnl_pooling_forward_desc_init(
                           &operation, dnnl_forward_inference, node->kind == NODE_MAX_POOL ? dnnl_pooling_max : average,
                           &from, &to, (dnnl_dims_t){node->strides[0], node->strides[1]}, kernel,
                           (dnnl_dims_t){node->pads[0], node->pads[1]}, (dnnl_dims_t){node->pads[2], node->pads[3]}));
    add_simple_step(engine, &operation, source, result);
}

static void plan_concatenation(Engine *engine, const Node *node, Shape shape) {
    const Value *parts[NODE_MAX_INPUTS];
    dnnl_memory_desc_t layouts[NODE_MAX_INPUTS];
    shape.channels = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!(parts[i] = known_input(engine, node, i))) {
            PLAN_FAIL(engine, "it joins a constant");
            return;
        }
        layouts[i] = plan_describe(engine, parts[i]);
        shape.channels = (int)MIN((int64_t)shape.channels + parts[i]->shape.channels, INT32_MAX);
    }
    const Value *result = plan_result(engine, node->output, shape);
    dnnl_memory_desc_t to = plan_describe(engine, result);
    dnnl_primitive_desc_t descriptor = NULL;
    plan_check(engine, dnnl_concat_primitive_desc_create(&descriptor, &to, node->input_count, 1, layouts, NULL,
                                                         engine->device));
    plan_step(engine, descriptor);
    add_value(engine, DNNL_ARG_DST, result);
    for (int i = 0; i < node->input_count; i++)
        add_value(engine, DNNL_ARG_MULTIPLE_SRC + i, parts[i]);
}

/* SpaceToDepth, DepthToSpace and Flatten all trade blocks of pixels for channels: one strided copy. */
static void plan_blocks(Engine *engine, const Node *node, const Value *source) {
    bool flatten = node->kind == NODE_FLATTEN, folding = node->kind != NODE_DEPTH_TO_SPACE;
    Shape fine = source->shape, coarse = fine;
    int height = flatten ? fine.rows : (int)node->block, width = flatten ? fine.columns : (int)node->block;
    if (folding ? fine.rows % height || fine.columns % width : coarse.channels % (height * width)) {
        PLAN_FAIL(engine, "its input is not a whole number of blocks");
        return;
    }
    if (folding)
        coarse = (Shape){fine.channels * height * width, fine.rows / height, fine.columns / width};
    else
        fine = (Shape){coarse.channels / (height * width), coarse.rows * height, coarse.columns * width};
    const Value *result = plan_result(engine, node->output, folding ? coarse : fine);
    dnnl_dim_t channels = fine.channels, fine_row = channels * fine.columns, depth = coarse.channels;
    bool outermost = flatten || node->channels_outermost;
    dnnl_dims_t dims = {coarse.rows, height, coarse.columns, width, channels};
    dnnl_dims_t fine_strides = {height * fine_row, fine_row, width * channels, channels, 1};
    dnnl_dims_t coarse_strides = {depth * coarse.columns, outermost ? width : width * channels, depth,
                                  outermost ? 1 : channels, outermost ? depth / channels : 1};
    dnnl_memory_desc_t from = {0}, to = {0};
    plan_check(engine,
               dnnl_memory_desc_init_by_strides(&from, 5, dims, dnnl_f32, folding ? fine_strides : coarse_strides));
    plan_check(engine,
               dnnl_memory_desc_init_by_strides(&to, 5, dims, dnnl_f32, folding ? coarse_strides : fine_strides));
    plan_copy(engine, &from, source->data, &to, result->data);
}

static void plan_resize(Engine *engine, const Node *node, const Value *source) {
    const Tensor *scales = constant_input(engine, node, 2);
    bool whole = scales && scales->rank == 1 && scales->dims[0] == 4;
    for (int i = 0; whole && i < 4; i++)
        whole = scales->constant[i] == CLAMP(roundf(scales->constant[i]), 1, i < 2 ? 1 : 16);
    if (!whole) {
        PLAN_FAIL(engine, "only constant whole scales of rows and columns, up to 16, are supported");
        return;
    }
    Shape shape = source->shape;
    shape.rows *= (int)scales->constant[2];
    shape.columns *= (int)scales->constant[3];
    const Value *result = plan_result(engine, node->output, shape);
    dnnl_memory_desc_t from = plan_describe(engine, source), to = plan_describe(engine, result);
    dnnl_resampling_desc_t operation;
    dnnl_alg_kind_t algorithm = node->linear ? dnnl_resampling_linear : dnnl_resampling_nearest;
    plan_check(engine,
               dnnl_resampling_forward_desc_init(&operation, dnnl_forward_inference, algorithm, NULL, &from, &to));
    add_simple_step(engine, &operation, source, result);
}

void layers_plan(Engine *engine, const Node *node) {
    const Value *source = known_input(engine, node, 0);
    if (!source)
        PLAN_FAIL(engine, "its input is a constant of an unsupported shape or type");
    else if (node->kind <= NODE_GEMM)
        plan_convolution(engine, node, source);
    else if (is_activation(node->kind))
        plan_activation(engine, node, source);
    else if (is_arithmetic(node->kind))
        plan_arithmetic(engine, node, source);
    else if (node->kind <= NODE_GLOBAL_AVERAGE_POOL)
        plan_pooling(engine, node, source);
    else if (node->kind == NODE_CONCAT)
        plan_concatenation(engine, node, source->shape);
    else if (node->kind == NODE_RESIZE)
        plan_resize(engine, node, source);
    else
        plan_blocks(engine, node, source);
    plan_finish_node(engine, node);
}
