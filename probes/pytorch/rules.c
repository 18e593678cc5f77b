/* Operators and parameters are named by lists of patterns, in which "*" may stand first or last. An
 * operator's pattern may include the overload, and is one of ATen's unless it has a namespace. Later rows
 * win. */
#include "probes/pytorch/rules.h"

#include "util/hash.h"

#include <stdio.h>
#include <string.h>

#define ALLOCATIONS "empty empty_* new_empty new_empty_strided _empty_affine_quantized _empty_per_channel_*"
#define COLLECTIVES "c10d::* _c10d_functional::* _dtensor::shard_dim_alltoall symm_mem::*"
#define ATTENTION "_scaled_dot_product_* _flash_attention_* _efficient_attention_* _cudnn_attention_*"
#define PLAIN                                                                                               \
    "add add_ sub sub_ rsub mul mul_ div div_ addcmul addcmul_ addcdiv addcdiv_ lerp lerp_ pow sqrt rsqrt " \
    "neg "                                                                                                  \
    "relu relu_ threshold_backward gelu* silu* sum mean linalg_vector_norm mm addmm bmm _softmax* "         \
    "_log_softmax* "                                                                                        \
    "nll_loss_forward nll_loss_backward native_layer_norm* cat clone _to_copy zeros* ones* zero_ "          \
    "_foreach_* "                                                                                           \
    "t transpose permute expand unsqueeze select slice detach"
#define SET_FROM_STORAGE "set_.source_Storage_storage_offset"

static const struct {
    const char *operators;
    enum treatment treatment;
    enum op_kind kind;
} treatments[] = {
    {"_unsafe_view unsafe_split unsafe_split_with_sizes as_strided_ squeeze_ unsqueeze_ t_ transpose_ "
     "detach_ resize_ resize_as_ _resize_output_ set_data rename_ _coalesced_ record_stream _lazy_clone "
     "_nested_tensor_size _nested_tensor_strides _nested_tensor_storage_offsets _nested_get_* "
     "q_per_channel_* profiler::* inductor::resize_storage_bytes_",
     TREAT_SKIP},
    {"set_ fsdp::* _c10d_functional_autograd::* c10d_functional::*", TREAT_COMPOSITE},
    /* A composite that copies its corners before it has written them. */
    {"_pad_circular", TREAT_RECORD},
    {ALLOCATIONS, TREAT_RECORD, OP_ALLOCATE},
    {"lift_fresh " SET_FROM_STORAGE, TREAT_RECORD, OP_IMPORT},
    /* numpy() and tolist() call resolve_neg. */
    {"_local_scalar_dense equal allclose resolve_neg", TREAT_RECORD, OP_EXPORT},
    {COLLECTIVES, TREAT_RECORD, OP_COLLECTIVE},
    {"c10d::monitored_barrier_ _c10d_functional::wait_* _c10d_functional::_wrap_tensor_autograd", TREAT_SKIP},
    /* On NCCL a barrier sums a tensor that need not have been written. */
    {"c10d::barrier c10d::check_for_nan symm_mem::_barrier symm_mem::_rendezvous", TREAT_HIDE},
};

static const struct {
    const char *operators;
    unsigned traits;
} traits[] = {
    {"mkldnn_* _mkldnn_* cudnn_* _cudnn_* miopen_* _nnpack_spatial_* _slow_conv* slow_conv* _conv_depthwise* "
     "conv_depthwise* _index_put_impl_",
     TRAIT_BACKEND},
    {"add add_ mul mul_ div div_ sum mean uniform_ normal_ _foreach_add* _foreach_mul* _foreach_div*",
     TRAIT_VECTORIZED},
    {"resolve_neg " SET_FROM_STORAGE, TRAIT_TOP_LEVEL},
    {PLAIN, TRAIT_PLAIN},
    {"ones_like", TRAIT_STARTS_LOSS},
    {"clone", TRAIT_SAVES},
    {"copy_", TRAIT_TRANSFER},
    {"copy_ _to_copy _foreach_copy_ resolve_neg", TRAIT_HANDS_ON},
    {"fill_ empty", TRAIT_SEEDS_GRAPH},
    {"lift_fresh " ALLOCATIONS, TRAIT_UNWRITTEN},
};

struct use_rule {
    const char *operators, *names;
    enum use use;
};

static const struct use_rule argument_uses[] = {
    {"*", "device layout pin_memory non_blocking", USE_IGNORE},
    {"*_like new_* _new_zeros_with_same_feature_meta copy fill zero bernoulli.p", "self other", USE_SHAPE},
    {"copy_ fill_ zero_ _foreach_copy_ _foreach_zero_ uniform_ normal_ bernoulli_ random_ exponential_ "
     "geometric_ cauchy_ log_normal_",
     "self", USE_OVERWRITE},
    {"index index_select gather embedding", "self weight", USE_LOOKUP},
    {"addmm baddbmm addbmm addmv addr", "self", USE_SCALED},
    {"native_batch_norm cudnn_batch_norm miopen_batch_norm batch_norm_update_stats batch_norm_gather_stats*",
     "running_mean running_var", USE_STATISTICS},
    {"_fused_sgd_", "momentum_buffer_list", USE_MOMENTUM},
    {"lift_fresh " ALLOCATIONS " " SET_FROM_STORAGE, "*", USE_IGNORE},
    {SET_FROM_STORAGE, "self", USE_OVERWRITE},

    /* Partly written, or not at all, by design. */
    {"_embedding_bag_backward _embedding_bag_dense_backward _embedding_bag_per_sample_weights_backward",
     "offset2bag bag_size maximum_indices", USE_IGNORE},
    {"mkldnn_rnn_layer_backward", "workspace", USE_IGNORE},
    {"_ctc_loss_backward", "log_alpha", USE_IGNORE},
    {"rrelu_with_noise*", "noise", USE_IGNORE},
    {"cudnn_batch_norm_backward _cudnn_rnn*", "reserveSpace reserve dropout_state", USE_IGNORE},
    {ATTENTION, "philox_seed philox_offset rng_state unused", USE_IGNORE},
    {"_scaled_dot_product_efficient_attention_backward _efficient_attention_backward "
     "_flash_attention_backward "
     "_cudnn_attention_backward",
     "logsumexp", USE_IGNORE},

    {COLLECTIVES, "timeout tag async_op asyncOp group_name config", USE_IGNORE},
    {"c10d::*", "output output_tensor output_tensors output_lists outputs", USE_OVERWRITE},
    {"c10d::allreduce_ c10d::allreduce_coalesced_ c10d::reduce_", "tensors", USE_UPDATE},
    {"c10d::recv_ c10d::recv_any_source_", "tensors", USE_OVERWRITE},
    {"c10d::broadcast_", "tensors", USE_BROADCAST},
    {"symm_mem::*", "output", USE_OVERWRITE},
    {"symm_mem::*", "symm_buffer sigpad", USE_IGNORE},
};

/* Results have no dependable names, so these go by position. */
static const struct use_rule result_uses[] = {
    {"c10d::*", "*", USE_IGNORE},
    {"lift_fresh", "0", USE_OVERWRITE},
    {"_embedding_bag _embedding_bag_forward_only", "1 2 3", USE_IGNORE},
    {"mkldnn_rnn_layer", "3", USE_IGNORE},
    {"_ctc_loss", "1", USE_IGNORE},
};

/* By position or by name. Attention writes its seeds only with dropout, and pads its logsumexp. */
static const struct {
    const char *operators, *results;
} gpu_scratch[] = {
    {"cudnn_batch_norm _batch_norm_with_update* _batch_norm_no_update _cudnn_rnn", "3"},
    {"_cudnn_init_dropout_state _cslt_compress", "0"},
    {ATTENTION, "philox_seed philox_offset rng_state unused debug_attn_mask"},
    {"_scaled_dot_product_efficient_attention _efficient_attention_forward _flash_attention_forward* "
     "_cudnn_attention_forward*",
     "*sumexp"},
    {"_embedding_bag _embedding_bag_forward_only", "1 2 3"},
    {"_ctc_loss nll_loss2d_forward _scaled_mm", "1"},
};

static bool matches_pattern(const char *pattern, size_t length, const char *name)
{
    size_t name_length = strlen(name);
    if (pattern[length - 1] == '*')
        return strncmp(pattern, name, length - 1) == 0;
    if (pattern[0] == '*')
        return name_length >= length - 1 &&
               memcmp(pattern + 1, name + name_length - (length - 1), length - 1) == 0;
    return name_length == length && memcmp(pattern, name, length) == 0;
}

static bool matches(const char *patterns, const char *name)
{
    while (*patterns) {
        size_t length = strcspn(patterns, " ");
        bool same_namespace = !memchr(patterns, ':', length) == !strchr(name, ':');
        if (same_namespace && matches_pattern(patterns, length, name))
            return true;
        patterns += length + (patterns[length] == ' ');
    }
    return false;
}

static bool names_operator(const char *patterns, const struct torch_operator *op)
{
    const char *name = op->name;
    if (strncmp(name, "aten::", strlen("aten::")) == 0)
        name += strlen("aten::");
    char overloaded[128];
    snprintf(overloaded, sizeof overloaded, "%s.%s", name, op->overload);
    return matches(patterns, name) || matches(patterns, overloaded);
}

static bool names_result(const char *patterns, const struct torch_operator *op, int index)
{
    char position[16];
    snprintf(position, sizeof position, "%d", index);
    return matches(patterns, position) || matches(patterns, op->results[index].name);
}

static void apply_gpu_scratch(struct torch_operator *op)
{
    for (size_t row = 0; row < COUNT_OF(gpu_scratch); row++) {
        if (!names_operator(gpu_scratch[row].operators, op))
            continue;
        for (int i = 0; i < op->result_count; i++) {
            if (names_result(gpu_scratch[row].results, op, i)) {
                op->results[i].gpu_scratch = true;
                op->traits |= TRAIT_GPU_SCRATCH;
            }
        }
    }
}

static void apply_uses(struct torch_operator *op)
{
    for (const struct use_rule *rule = argument_uses; rule < argument_uses + COUNT_OF(argument_uses);
         rule++) {
        if (!names_operator(rule->operators, op))
            continue;
        for (int i = 0; i < op->argument_count; i++)
            if (matches(rule->names, op->arguments[i].name))
                op->arguments[i].use = rule->use;
    }
    for (const struct use_rule *rule = result_uses; rule < result_uses + COUNT_OF(result_uses); rule++) {
        if (!names_operator(rule->operators, op))
            continue;
        for (int i = 0; i < op->result_count; i++)
            if (names_result(rule->names, op, i))
                op->results[i].use = rule->use;
    }
}

void rules_apply(struct torch_operator *op)
{
    for (size_t i = 0; i < COUNT_OF(treatments); i++) {
        if (names_operator(treatments[i].operators, op)) {
            op->treatment = treatments[i].treatment;
            op->kind = treatments[i].kind;
            op->traits &= ~(unsigned)TRAIT_GPU_KERNEL;
        }
    }
    for (size_t i = 0; i < COUNT_OF(traits); i++)
        if (names_operator(traits[i].operators, op))
            op->traits |= traits[i].traits;
    apply_uses(op);
    apply_gpu_scratch(op);
}
