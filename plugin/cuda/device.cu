// recon/device.h on an NVIDIA card. Each thread has a stream, handles and plans of its own.
#include <cuda_runtime.h>
#include <cudnn.h>
#include <cufft.h>

#include <array>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>

#include "recon/device.h"

namespace {

constexpr unsigned BLOCK = 256, MOST_BLOCKS = 1 << 16;
constexpr size_t WORKSPACE_BYTES = 64 << 20, DOT_CHUNK = 1 << 13;

using Launcher = void(const void *fields, size_t rows, size_t width);

std::map<std::string_view, Launcher *> &launchers() {
    static std::map<std::string_view, Launcher *> table;
    return table;
}

unsigned blocks_for(size_t count) {
    return static_cast<unsigned>(std::min<size_t>((count + BLOCK - 1) / BLOCK, MOST_BLOCKS));
}

} // namespace

#define LIST_LOOP(name)                                                                                      \
    static __global__ void name##_kernel(name##_Fields fields, size_t count, size_t width) {                 \
        for (size_t i = size_t{blockIdx.x} * BLOCK + threadIdx.x; i < count; i += size_t{gridDim.x} * BLOCK) \
            name(fields, i / width, i % width, i % width + 1);                                               \
    }                                                                                                        \
    static void name##_launch(const void *fields, size_t rows, size_t width) {                               \
        name##_kernel<<<blocks_for(rows *width), BLOCK, 0, cudaStreamPerThread>>>(                           \
            *static_cast<const name##_Fields *>(fields), rows * width, width);                               \
    }                                                                                                        \
    [[maybe_unused]] static const bool name##_listed = launchers().emplace(#name, name##_launch).second;

#include "plugin/cuda/loops.h"

namespace {

struct ConvolutionPlan {
    cudnnTensorDescriptor_t source, target;
    cudnnFilterDescriptor_t weights;
    cudnnConvolutionDescriptor_t convolution;
    cudnnConvolutionFwdAlgo_t algorithm;
};

struct Thread {
    std::string failure;
    cudnnHandle_t cudnn = nullptr;
    void *workspace = nullptr;
    std::map<std::array<int, 10>, ConvolutionPlan> convolutions;
    std::map<std::pair<size_t, int>, cufftHandle> transforms;

    ~Thread() {
        for (auto &[key, plan] : convolutions) {
            cudnnDestroyTensorDescriptor(plan.source);
            cudnnDestroyTensorDescriptor(plan.target);
            cudnnDestroyFilterDescriptor(plan.weights);
            cudnnDestroyConvolutionDescriptor(plan.convolution);
        }
        for (auto &[key, plan] : transforms)
            cufftDestroy(plan);
        if (cudnn)
            cudnnDestroy(cudnn);
        if (workspace)
            cudaFree(workspace);
    }
};

thread_local Thread thread;

bool sound() { return thread.failure.empty(); }

bool note(bool fine, const std::string &cause) {
    if (!fine && sound())
        thread.failure = cause;
    return sound();
}

bool check(cudaError_t status) { return status == cudaSuccess ? sound() : note(false, cudaGetErrorString(status)); }
bool check(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUCCESS ? sound() : note(false, cudnnGetErrorString(status));
}
bool check(cufftResult status) {
    return status == CUFFT_SUCCESS ? sound() : note(false, "cuFFT error " + std::to_string(status));
}

void *allocate(size_t bytes) {
    void *memory = nullptr;
    if (sound() && check(cudaMallocAsync(&memory, std::max<size_t>(bytes, 1), cudaStreamPerThread)))
        check(cudaMemsetAsync(memory, 0, bytes, cudaStreamPerThread));
    return memory;
}

void release(void *memory) { cudaFreeAsync(memory, cudaStreamPerThread); }

// The host's memory is pageable, so CUDA is done with it when this returns.
void copy(void *to, const void *from, size_t bytes) {
    if (sound())
        check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread));
}

void map(const char *loop, const void *fields, size_t rows, size_t width) {
    auto found = launchers().find(loop);
    if (note(found != launchers().end(), "the module is of another version") && rows && width) {
        found->second(fields, rows, width);
        check(cudaGetLastError());
    }
}

// A block for each chunk of each part, and then one for each part. Unlike atomics, that sums in a fixed order.
template <typename Value>
__global__ void sum_chunks(const Value *a, const float *b, size_t length, size_t chunk, double *out) {
    __shared__ double sums[BLOCK];
    size_t chunks = (length + chunk - 1) / chunk, start = blockIdx.x / chunks * length,
           first = blockIdx.x % chunks * chunk;
    double sum = 0;
    for (size_t i = first + threadIdx.x; i < first + chunk && i < length; i += BLOCK)
        sum += static_cast<double>(a[start + i]) * (b ? b[start + i] : 1);
    sums[threadIdx.x] = sum;
    for (unsigned half = BLOCK / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (!threadIdx.x)
        out[blockIdx.x] = sums[0];
}

void dots(const float *a, const float *b, size_t parts, size_t length, double *out) {
    size_t chunks = (length + DOT_CHUNK - 1) / DOT_CHUNK;
    auto *partial = chunks > 1 ? static_cast<double *>(allocate(parts * chunks * sizeof(double))) : out;
    if (!sound() || !chunks)
        return;
    sum_chunks<<<static_cast<unsigned>(parts * chunks), BLOCK, 0, cudaStreamPerThread>>>(a, b, length, DOT_CHUNK,
                                                                                         partial);
    if (chunks > 1) {
        sum_chunks<<<static_cast<unsigned>(parts), BLOCK, 0, cudaStreamPerThread>>>(partial, nullptr, chunks, chunks,
                                                                                    out);
        release(partial);
    }
    check(cudaGetLastError());
}

void transform(float *rows, size_t count, int length, bool inverse) {
    auto found = thread.transforms.find({count, length});
    cufftHandle plan = found == thread.transforms.end() ? 0 : found->second;
    if (found == thread.transforms.end() && sound() &&
        check(cufftPlan1d(&plan, length, CUFFT_C2C, static_cast<int>(count))) &&
        check(cufftSetStream(plan, cudaStreamPerThread)))
        thread.transforms[{count, length}] = plan;
    auto *values = reinterpret_cast<cufftComplex *>(rows);
    if (sound())
        check(cufftExecC2C(plan, values, values, inverse ? CUFFT_INVERSE : CUFFT_FORWARD));
}

// By cuDNN's heuristics: timing the algorithms would make the image differ from run to run.
bool plan_convolution(const DeviceConvolution &c, ConvolutionPlan &plan) {
    std::array<cudnnConvolutionFwdAlgoPerf_t, CUDNN_CONVOLUTION_FWD_ALGO_COUNT> ranked{};
    int count = 0;
    check(cudnnCreateTensorDescriptor(&plan.source)) && check(cudnnCreateTensorDescriptor(&plan.target)) &&
        check(cudnnCreateFilterDescriptor(&plan.weights)) &&
        check(cudnnCreateConvolutionDescriptor(&plan.convolution)) &&
        check(cudnnSetTensor4dDescriptor(plan.source, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 1, c.inputs, c.rows,
                                         c.columns)) &&
        check(cudnnSetTensor4dDescriptor(plan.target, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 1, c.outputs, c.result_rows,
                                         c.result_columns)) &&
        check(cudnnSetFilter4dDescriptor(plan.weights, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, c.outputs, c.inputs,
                                         c.height, c.width)) &&
        check(cudnnSetConvolution2dDescriptor(plan.convolution, c.pads[0], c.pads[1], c.strides[0], c.strides[1], 1, 1,
                                              CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT)) &&
        check(cudnnGetConvolutionForwardAlgorithm_v7(thread.cudnn, plan.source, plan.weights, plan.convolution,
                                                     plan.target, static_cast<int>(ranked.size()), &count,
                                                     ranked.data()));
    for (int i = 0; i < count; i++)
        if (ranked[i].status == CUDNN_STATUS_SUCCESS && ranked[i].memory <= WORKSPACE_BYTES &&
            ranked[i].determinism == CUDNN_DETERMINISTIC) {
            plan.algorithm = ranked[i].algo;
            return check(cudnnSetConvolutionMathType(plan.convolution, ranked[i].mathType));
        }
    return note(false, "cuDNN has no algorithm for a convolution");
}

void convolve(const DeviceConvolution *c) {
    if (!thread.workspace && sound() && check(cudnnCreate(&thread.cudnn)) &&
        check(cudnnSetStream(thread.cudnn, cudaStreamPerThread)))
        check(cudaMalloc(&thread.workspace, WORKSPACE_BYTES));
    std::array<int, 10> key{c->rows,  c->columns,    c->inputs,     c->outputs, c->height,
                            c->width, c->strides[0], c->strides[1], c->pads[0], c->pads[1]};
    if (ConvolutionPlan fresh{}; sound() && !thread.convolutions.count(key) && plan_convolution(*c, fresh))
        thread.convolutions[key] = fresh;
    if (!sound())
        return;
    const ConvolutionPlan &plan = thread.convolutions[key];
    const float one = 1, zero = 0;
    check(cudnnConvolutionForward(thread.cudnn, &one, plan.source, c->source, plan.weights, c->weights,
                                  plan.convolution, plan.algorithm, thread.workspace, WORKSPACE_BYTES, &zero,
                                  plan.target, c->target));
}

// A CUDA graph. It holds its thread's workspace, so another thread records it again.
struct Recording {
    cudaGraphExec_t graph;
    const void *workspace;
};

void forget(void *recording) {
    if (auto *own = static_cast<Recording *>(recording); own && own->graph)
        cudaGraphExecDestroy(own->graph);
    delete static_cast<Recording *>(recording);
}

void repeat(void **recording, void (*work)(void *), void *context) {
    auto *own = static_cast<Recording *>(*recording);
    if (own && own->graph && own->workspace == thread.workspace) {
        if (sound())
            check(cudaGraphLaunch(own->graph, cudaStreamPerThread));
        return;
    }
    work(context); // which makes the plans, as a capture may not
    forget(own);
    *recording = own = new Recording{nullptr, thread.workspace};
    cudaGraph_t graph = nullptr;
    if (!sound() || !check(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeThreadLocal)))
        return;
    work(context);
    if (check(cudaStreamEndCapture(cudaStreamPerThread, &graph)))
        check(cudaGraphInstantiate(&own->graph, graph, 0));
    if (graph)
        cudaGraphDestroy(graph);
}

bool finish(Error *error) {
    bool fine = check(cudaStreamSynchronize(cudaStreamPerThread));
    if (!fine)
        std::snprintf(error->message, sizeof error->message, "the GPU failed: %s", thread.failure.c_str());
    thread.failure.clear();
    return fine;
}

} // namespace

extern "C" __attribute__((visibility("default"))) const Device *device_open(Error *error) {
    static const Device CUDA = {allocate, release, copy, map, dots, transform, convolve, repeat, forget, finish};
    cudaMemPool_t pool = nullptr;
    uint64_t kept = UINT64_MAX; // or each synchronisation would give the memory back
    cudaError_t status = cudaDeviceGetDefaultMemPool(&pool, 0);
    if (status == cudaSuccess &&
        (status = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept)) == cudaSuccess)
        return &CUDA;
    std::snprintf(error->message, sizeof error->message, "no NVIDIA card can be used: %s", cudaGetErrorString(status));
    return nullptr;
}
