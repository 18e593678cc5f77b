/* The functions and classes of libtorch that the probe uses, bound at run time. None of the calls throws. */
#pragma once

#include "runtime/hooks.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct record;      /* at::RecordFunction: one call of an op, or a named scope */
struct tensor_impl; /* c10::TensorImpl; an at::Tensor is one pointer to it */

enum record_scope {
    SCOPE_FUNCTION = 0,
    SCOPE_BACKWARD = 1,
    SCOPE_USER = 7,
    SCOPE_COUNT = 10
};

/* at::RecordFunctionCallback. `start` returns a unique_ptr, so it is handed the place of its result. */
struct record_callback {
    void **(*start)(void **context, const struct record *);
    void (*end)(const struct record *, void *context);
    double sampling;
    bool scopes[SCOPE_COUNT];
    bool needs_inputs, needs_outputs, needs_ids;
};

/* std::optional<at::StepCallbacks>: those that are to run for one call. */
struct step_callbacks {
    const void *items;
    uint32_t count, capacity;
    void *inline_items[8];
    uint64_t thread;
    uint8_t scope, needs_inputs, needs_outputs, needs_ids, padding[4];
    uint8_t present;
};

/* A std::string of either of libstdc++'s ABIs. Both start with the address of the text. */
struct cxx_string {
    const char *text;
    char rest[24];
};

/* c10::Device */
struct torch_device {
    int8_t type, index;
};

/* c10::cuda::CUDAStream */
struct cuda_stream {
    struct torch_device device;
    int64_t id;
};

/* The functions that the probe interposes. libtorch calls them through the dynamic linker, even its own. */
#define STEP_CALLBACKS "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE"
#define REPORT_MEMORY "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define PHILOX_STATE "_ZN2at17CUDAGeneratorImpl17philox_cuda_stateEm"
#define PHILOX_INPUTS "_ZN2at17CUDAGeneratorImpl20philox_engine_inputsEm"
#define CAPTURE_BEGIN "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode"
#define CAPTURE_END "_ZN2at4cuda9CUDAGraph11capture_endEv"
#define CAPTURE_END_FIRST_HALF "_ZN2at4cuda9CUDAGraph15capture_end_preEv" /* not in older builds */
#define GRAPH_RESET "_ZN2at4cuda9CUDAGraph5resetEv"
#define GRAPH_REPLAY "_ZN2at4cuda9CUDAGraph6replayEv"

#define TORCH_HOOK(symbol, wrapper) HOOK_ROW(hook_##symbol, symbol, wrapper, 0, 0)

/* X(member, symbol, result, parameters) */
// clang-format off
#define TORCH_FUNCTIONS(X) \
    X(add_global_callback, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", uint64_t, (struct record_callback)) \
    X(add_thread_callback, "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE", uint64_t, (struct record_callback)) \
    X(remove_callback, "_ZN2at14removeCallbackEm", void, (uint64_t)) \
    X(record_name, "_ZNK2at14RecordFunction4nameEv", const char *, (const struct record *)) \
    X(thread_id, "_ZN2at14RecordFunction15currentThreadIdEv", uint64_t, (void)) \
    X(next_sequence, "_ZN2at15sequence_number4peekEv", int64_t, (void)) \
    X(backward_pass, "_ZN5torch8autograd25get_current_graph_task_idEv", int, (void)) \
    X(grad_enabled, "_ZN3c108GradMode10is_enabledEv", bool, (void)) \
    X(requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv", bool, (const struct tensor_impl *)) \
    X(key_name, "_ZN3c108toStringENS_11DispatchKeyE", const char *, (uint16_t)) \
    X(backend_name, "_ZN3c108toStringENS_16BackendComponentE", const char *, (uint8_t)) \
    X(in_parallel_region, "_ZN2at18in_parallel_regionEv", bool, (void)) \
    X(default_generator, "_ZN2at6detail22getDefaultCPUGeneratorEv", const void *const *, (void)) \
    X(generator_seed, "_ZNK2at16CPUGeneratorImpl12current_seedEv", uint64_t, (const void *)) \
    X(context, "_ZN2at13globalContextEv", const void *, (void)) \
    X(deterministic, "_ZNK2at7Context23deterministicAlgorithmsEv", bool, (const void *)) \
    X(mkldnn_enabled, "_ZNK2at7Context17userEnabledMkldnnEv", bool, (const void *)) \
    X(autocast_enabled, "_ZN2at8autocast19is_autocast_enabledEN3c1010DeviceTypeE", bool, (int8_t)) \
    X(autocast_dtype, "_ZN2at8autocast18get_autocast_dtypeEN3c1010DeviceTypeE", int8_t, (int8_t)) \
    X(empty_strided, "aoti_torch_empty_strided", int32_t, \
      (int64_t, const int64_t *, const int64_t *, int32_t, int32_t, int32_t, struct tensor_impl ***)) \
    X(data_pointer, "aoti_torch_get_data_ptr", int32_t, (struct tensor_impl **, void **)) \
    X(delete_tensor, "aoti_torch_delete_tensor_object", int32_t, (struct tensor_impl **)) \
    X(new_or_null, "_ZnwmRKSt9nothrow_t", void *, (size_t, const void *)) \
    X(uncaught_exceptions, "_ZSt19uncaught_exceptionsv", int, (void))

/* NULL in the builds that lack them. */
#define TORCH_OPTIONAL_FUNCTIONS(X) \
    X(max_threads, "omp_get_max_threads", int, (void)) \
    X(find_callbacks, STEP_CALLBACKS, void, (void *, enum record_scope)) \
    X(dispatch_modes, "_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv", int64_t, (void)) \
    X(abi_version, "aoti_torch_abi_version", uint64_t, (void)) \
    X(float32_precision, "_ZNK2at7Context16float32PrecisionENS_14Float32BackendENS_9Float32OpE", int, (const void *, int, int)) \
    X(matmul_precision, "_ZNK2at7Context22float32MatmulPrecisionEv", int, (const void *)) \
    X(onednn_tf32, "_ZNK2at7Context15allowTF32OneDNNEv", bool, (const void *)) \
    X(old_cudnn_tf32, "_ZNK2at7Context14allowTF32CuDNNEv", bool, (const void *)) \
    X(old_cublas_tf32, "_ZNK2at7Context15allowTF32CuBLASEv", bool, (const void *)) \
    X(old_set_fp16_reduction, "_ZN2at7Context27setAllowFP16ReductionCuBLASEb", void, (void *, bool)) \
    X(fp16_accumulation, "_ZNK2at7Context27allowFP16AccumulationCuBLASEv", bool, (const void *)) \
    X(gloo_loop, "_ZN4c10d16ProcessGroupGloo7runLoopEi", void, (void *, int))

/* Needed only once there is a tensor on a GPU. */
#define TORCH_CUDA_FUNCTIONS(X) \
    X(gpu_count, "_ZN3c104cuda12device_countEv", int8_t, (void)) \
    X(current_stream, "_ZN3c104cuda20getCurrentCUDAStreamEa", struct cuda_stream, (int8_t)) \
    X(stream_handle, "_ZNK3c104cuda10CUDAStream6streamEv", void *, (const struct cuda_stream *)) \
    X(cudnn_enabled, "_ZNK2at7Context16userEnabledCuDNNEv", bool, (const void *)) \
    X(cudnn_benchmark, "_ZNK2at7Context14benchmarkCuDNNEv", bool, (const void *)) \
    X(cudnn_deterministic, "_ZNK2at7Context18deterministicCuDNNEv", bool, (const void *)) \
    X(fp16_reduction, "_ZNK2at7Context24allowFP16ReductionCuBLASEv", uint8_t, (const void *)) \
    X(bf16_reduction, "_ZNK2at7Context24allowBF16ReductionCuBLASEv", uint8_t, (const void *))

/* X(member, symbol in the C++11 ABI, symbol in the old one, parameters). The string is the first parameter. */
#define TORCH_STRING_FUNCTIONS(X) \
    X(describe_operator, "_ZNK3c104impl13OperatorEntry9dumpStateB5cxx11Ev", "_ZNK3c104impl13OperatorEntry9dumpStateEv", \
      (struct cxx_string *, const void *)) \
    X(cpu_capability, "_ZN2at18get_cpu_capabilityB5cxx11Ev", "_ZN2at18get_cpu_capabilityEv", (struct cxx_string *)) \
    X(free_string, "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEED1Ev", "_ZNSsD1Ev", (struct cxx_string *))

/* X(constant, the symbol of the class's virtual table) */
#define TORCH_CLASSES(X) \
    X(CLASS_TENSOR, "_ZTVN3c1010TensorImplE") \
    X(CLASS_QUANTIZED, "_ZTVN2at11QTensorImplE") \
    X(CLASS_SPARSE, "_ZTVN2at16SparseTensorImplE") \
    X(CLASS_COMPRESSED, "_ZTVN2at19SparseCsrTensorImplE") \
    X(CLASS_PER_TENSOR, "_ZTVN2at24PerTensorAffineQuantizerE") \
    X(CLASS_PER_CHANNEL, "_ZTVN2at25PerChannelAffineQuantizerE") \
    X(CLASS_GENERATOR, "_ZTVN2at16CPUGeneratorImplE")
// clang-format on

enum torch_class {
#define X(constant, symbol) constant,
    TORCH_CLASSES(X)
#undef X
    CLASS_COUNT
};

struct torch_library {
    size_t string_size;
    const char *missing_for_cuda; /* a symbol, or NULL */
    const void *virtual_tables[CLASS_COUNT];
#define X(member, symbol, result, parameters) \
    result(*member) parameters; // NOLINT(bugprone-macro-parentheses)
    TORCH_FUNCTIONS(X)
    TORCH_OPTIONAL_FUNCTIONS(X)
    TORCH_CUDA_FUNCTIONS(X)
#undef X
#define X(member, symbol, old_symbol, parameters) \
    void(*member) parameters; // NOLINT(bugprone-macro-parentheses)
    TORCH_STRING_FUNCTIONS(X)
#undef X
};

extern struct torch_library torch;

/* Whether `handle`, from dlopen, leads to libtorch. */
bool library_present(void *handle);

/* Fills `torch`. Returns the name of a symbol that is missing, or NULL. */
const char *library_bind(void *handle);

/* Whether a C++ object is of exactly that class. */
static inline bool is_instance(const void *object, enum torch_class class)
{
    return *(const void *const *)object == torch.virtual_tables[class];
}

/* The mangled name of the class of a C++ object that has virtual functions. */
const char *class_name(const void *object);
