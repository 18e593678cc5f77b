/* Fixes, in each framework's words. */
#include "bisect/facts.h"

#include "util/hash.h"

#include <fnmatch.h>

static const char torch_deterministic[] =
    "call torch.use_deterministic_algorithms(True), and set CUBLAS_WORKSPACE_CONFIG=:4096:8";
static const char tensorflow_deterministic[] = "call tf.config.experimental.enable_op_determinism()";

static const struct framework {
    const char *note;    /* that a process has if the framework is attached */
    const char *pattern; /* of its ops' names, for a process with several frameworks */
    const char *remedies[REMEDY_COUNT];
} frameworks[] = {
    {"probe.pytorch",
     "*::*",
     {
         [REMEDY_RACE] =
             "call torch.use_deterministic_algorithms(True), or run on one thread: OMP_NUM_THREADS=1",
         [REMEDY_THREADS] = "use the same thread count in both runs: set OMP_NUM_THREADS, or call "
                            "torch.set_num_threads",
         [REMEDY_PRECISION] = "use the same dtype and the same torch.autocast regions in both runs",
         [REMEDY_KERNEL] = "make both runs pick one kernel: the same torch.backends flags, attention backend "
                           "and torch.compile settings",
         [REMEDY_OPTIMIZER_KERNEL] = "give the optimizer the same fused= and foreach= arguments in both runs",
         [REMEDY_LAYOUT] = "give the tensor the same memory format in both runs, as with .contiguous()",
         [REMEDY_SEED] =
             "call torch.manual_seed with the same number at the start of both runs, and seed every "
             "torch.Generator",
         [REMEDY_OWN_GENERATOR] =
             "give the extra work its own torch.Generator (a DataLoader takes generator=), "
             "or wrap it in `with torch.random.fork_rng():`",
         [REMEDY_SAVE_GENERATOR] =
             "save torch.get_rng_state() in the checkpoint, and call torch.set_rng_state "
             "last when resuming (for a GPU's generator, those of torch.cuda)",
         [REMEDY_SAVE_OPTIMIZER] =
             "save optimizer.state_dict() and the scheduler's in the checkpoint, and load "
             "them when resuming",
         [REMEDY_SAVE_STATE] =
             "put this tensor in the checkpoint (a buffer is in model.state_dict() unless it "
             "is non-persistent), and load it when resuming",
         [REMEDY_INITIALIZE] = "allocate it with torch.zeros instead of torch.empty, or write every element "
                               "before reading it",
         [REMEDY_UNCOMPILE] = "trace both runs with TORCHDYNAMO_DISABLE=1 to see the ops inside",
         [REMEDY_GPU_RACE] = torch_deterministic,
         [REMEDY_RACY_ALGORITHM] = torch_deterministic,
         [REMEDY_ATOMICS_MODE] = torch_deterministic,
         [REMEDY_AUTOTUNING] =
             "turn autotuning off: torch.backends.cudnn.benchmark = False, and TORCHINDUCTOR_DETERMINISTIC=1 "
             "for torch.compile; the memory that is free can steer the choice too",
         [REMEDY_MATH_MODE] = "set torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.allow_tf32 "
                              "to the same values in both runs",
         [REMEDY_WAIT] = "call wait_stream on it, and record_stream on a tensor that another stream uses",
     }},
    {"probe.ggml",
     "[A-Zl][A-Z_l][A-Z_a]*",
     {
         [REMEDY_RACE] = "run on one thread: --threads 1 --threads-batch 1",
         [REMEDY_THREADS] = "give both runs the same --threads and --threads-batch",
         [REMEDY_SEED] =
             "give both runs the same --seed, or the same \"seed\" in the request; without one it is random",
         [REMEDY_UNCOMPILE] = "trace both runs on the CPU to see the nodes inside: --device none",
         [REMEDY_BATCH] =
             "only the same batches give the same bits: use the same --ubatch-size and --batch-size in both "
             "runs; in llama-server, also --parallel 1 and \"cache_prompt\": false",
         [REMEDY_PROMPT] =
             "give both runs the same prompt and chat template (a template may insert the date); "
             "if the program picks the token, seed it",
     }},
    {"probe.jax",
     "jit(*)",
     {
         [REMEDY_RACE] =
             "run on one core (taskset -c 0); on a GPU, add --xla_gpu_deterministic_ops=true to XLA_FLAGS",
         [REMEDY_THREADS] =
             "XLA divides its work by the cores that it may use: give both runs as many, as with taskset",
         [REMEDY_PRECISION] = "use the same dtypes and the same jax_enable_x64 in both runs",
         [REMEDY_KERNEL] = "jit the same functions, with the same XLA_FLAGS, in both runs",
         [REMEDY_SEED] =
             "give jax.random.key the same seed in both runs; with Keras, call keras.utils.set_random_seed",
         [REMEDY_SAVE_STATE] = "save all of the training state (parameters, optimizer state and key), and "
                               "restore it when resuming",
     }},
    {"probe.tensorflow",
     "*",
     {
         [REMEDY_RACE] = "call tf.config.experimental.enable_op_determinism(), or run on one thread: "
                         "TF_NUM_INTRAOP_THREADS=1",
         [REMEDY_THREADS] = "use the same thread count in both runs: set TF_NUM_INTRAOP_THREADS and "
                            "OMP_NUM_THREADS",
         [REMEDY_PRECISION] = "use the same dtype and the same keras.mixed_precision policy in both runs",
         [REMEDY_KERNEL] = "make both runs pick one kernel: the same TF_ENABLE_ONEDNN_OPTS, jit_compile and "
                           "run_eagerly",
         [REMEDY_SEED] = "call keras.utils.set_random_seed with the same number at the start of both runs",
         [REMEDY_SAVE_OPTIMIZER] = "save the optimizer with the model (model.save, or a tf.train.Checkpoint "
                                   "that holds it), and restore it when resuming",
         [REMEDY_UNCOMPILE] = "trace both runs with jit_compile=False to see the ops inside",
         [REMEDY_GPU_RACE] = tensorflow_deterministic,
         [REMEDY_RACY_ALGORITHM] = tensorflow_deterministic,
         [REMEDY_ATOMICS_MODE] = tensorflow_deterministic,
         [REMEDY_AUTOTUNING] =
             "call tf.config.experimental.enable_op_determinism(), which turns autotuning off",
         [REMEDY_MATH_MODE] =
             "call tf.config.experimental.enable_tensor_float_32_execution with the same value in both runs",
     }},
};

/* For calls outside any framework. */
static const struct library {
    const char *mode; /* a pattern */
    const char *remedies[REMEDY_COUNT];
} libraries[] = {
    {"blas=OpenBLAS *",
     {
         [REMEDY_RACE] =
             "run it on one thread, with OPENBLAS_NUM_THREADS=1, and see that no thread of the program "
             "writes to the call's arrays meanwhile",
         [REMEDY_THREADS] =
             "use the same thread count in both runs: set OPENBLAS_NUM_THREADS (OMP_NUM_THREADS if "
             "OpenBLAS was built with OpenMP), or call openblas_set_num_threads or threadpoolctl",
         [REMEDY_LAYOUT] = "give the array the same leading dimension or increment in both runs",
     }},
    {"blas=MKL *",
     {
         [REMEDY_RACE] =
             "set MKL_CBWR=AUTO and MKL_DYNAMIC=FALSE, so that neither scheduling nor the arrays' "
             "alignment counts; or run on one thread: MKL_NUM_THREADS=1",
         [REMEDY_THREADS] =
             "use the same thread count in both runs: set MKL_NUM_THREADS and MKL_DYNAMIC=FALSE, or "
             "call mkl_set_num_threads or threadpoolctl",
         [REMEDY_LAYOUT] = "give the array the same leading dimension or increment in both runs",
     }},
};

static const char *const general_remedies[REMEDY_COUNT] = {
    [REMEDY_RACE] = "turn on the framework's deterministic mode, or run on one thread",
    [REMEDY_THREADS] = "use the same thread count in both runs",
    [REMEDY_PRECISION] = "use the same dtype in both runs",
    [REMEDY_KERNEL] = "make both runs pick the same kernel",
    [REMEDY_OPTIMIZER_KERNEL] = "use the same implementation of the optimizer in both runs",
    [REMEDY_LAYOUT] = "give the tensor the same memory layout in both runs",
    [REMEDY_SEED] = "seed the generator with the same number in both runs",
    [REMEDY_OWN_GENERATOR] = "give the extra work a generator of its own",
    [REMEDY_SAVE_GENERATOR] = "save the generator state in the checkpoint, and restore it last when resuming",
    [REMEDY_SAVE_OPTIMIZER] = "save the optimizer's state in the checkpoint, and restore it when resuming",
    [REMEDY_SAVE_STATE] = "put this tensor in the checkpoint, and restore it when resuming",
    [REMEDY_INITIALIZE] = "fill the buffer with zeros, or write every element before reading it",
    [REMEDY_UNCOMPILE] = "trace both runs without compiling, to see the ops inside",
    [REMEDY_COMPILED_RANDOM] =
        "set torch._inductor.config.fallback_random = True before the first call: compiled "
        "code then draws as eager code does",
    [REMEDY_COMPILED_ARITHMETIC] = "for the same bits, keep this line out of the region with "
                                   "torch.compiler.disable; to tell rounding from a "
                                   "bug, trace both runs with --sketch and compare with --tolerance 1e-4",
    [REMEDY_COMPILED_CASTS] =
        "set torch._inductor.config.emulate_precision_casts = True, which rounds as eager code does",
    [REMEDY_COMPILED_LAYOUT] = "for a convolution, set TORCHINDUCTOR_LAYOUT_OPTIMIZATION=0; to tell rounding "
                               "from a bug, trace both runs "
                               "with --sketch and compare with --tolerance 1e-4",
    [REMEDY_GPU_RACE] =
        "add in a fixed order: let each block write its partial sum and add those in a second kernel, in "
        "place of atomicAdd; if the kernel has no atomics, run compute-sanitizer --tool racecheck",
    [REMEDY_RACY_ALGORITHM] =
        "pick a deterministic algorithm: in cuDNN, BWD_FILTER_ALGO_1 or BWD_DATA_ALGO_1, or an engine "
        "without the note CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC",
    [REMEDY_ATOMICS_MODE] =
        "forbid atomics: in cuBLAS, call cublasSetAtomicsMode with CUBLAS_ATOMICS_NOT_ALLOWED",
    [REMEDY_OTHER_OP] = "the framework's deterministic mode has no GPU kernel for this op: run it on the "
                        "CPU, or express it with other ops",
    [REMEDY_AUTOTUNING] = "pin the algorithm: name one, or store the first run's choice, in place of timing "
                          "the candidates in each run",
    [REMEDY_MATH_MODE] =
        "use the same math mode in both runs; NVIDIA_TF32_OVERRIDE=0 turns TF32 off everywhere",
    [REMEDY_GRID] = "launch the kernel with the same grid and block in both runs, whatever the GPU",
    [REMEDY_COLLECTIVE] =
        "pin the order of the sum: the same GPUs in the same order, NCCL_ALGO=Ring NCCL_PROTO=Simple "
        "NCCL_NVLS_ENABLE=0, and the same NCCL_MIN_NCHANNELS and NCCL_MAX_NCHANNELS",
    [REMEDY_BATCH] = "use the same batch size in both runs",
    [REMEDY_PROMPT] = "give both runs the same tokens",
    [REMEDY_WAIT] = "record an event after it, and call cudaStreamWaitEvent",
};

const char *remedy_text(const struct op_ref *at, enum remedy remedy)
{
    const char *mode = at->op->info->mode;
    for (const struct library *row = libraries; mode && row < libraries + COUNT_OF(libraries); row++)
        if (row->remedies[remedy] && fnmatch(row->mode, mode, 0) == 0)
            return row->remedies[remedy];
    if (op_is_native(at->op))
        return general_remedies[remedy];
    for (const struct framework *row = frameworks; row < frameworks + COUNT_OF(frameworks); row++) {
        bool claims_op = fnmatch(row->pattern, at->op->info->name, 0) == 0;
        bool only_one = true;
        for (const struct framework *other = frameworks; other < frameworks + COUNT_OF(frameworks); other++)
            only_one &= other == row || !file_note(at->process, other->note);
        if (file_note(at->process, row->note) && (claims_op || only_one))
            return row->remedies[remedy] ? row->remedies[remedy] : general_remedies[remedy];
    }
    return general_remedies[remedy];
}
