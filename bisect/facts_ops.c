/* What is known of particular ops and kernels. */
#include "bisect/facts.h"

#include "util/hash.h"

#include <fnmatch.h>

static const struct {
    const char *pattern;
    unsigned facts;
} op_facts[] = {
    {"aten::*index_put*", FACT_RACY},
    {"aten::put*", FACT_RACY | FACT_ALWAYS_RACY},
    {"aten::index_copy*", FACT_RACY | FACT_RACY_ON_GPU},
    {"aten::scatter*", FACT_RACY | FACT_RACY_ON_GPU},
    {"aten::max_unpool*", FACT_RACY | FACT_ALWAYS_RACY},
    {"aten::randperm", FACT_PERMUTES},
    {"aten::sum", FACT_SUMS},
    {"aten::count_nonzero", FACT_SUMS},
    {"aten::fill_", FACT_FILLS},
    {"aten::masked_fill*", FACT_FILLS},
    {"aten::full*", FACT_FILLS},
    {"aten::new_full", FACT_FILLS},
    {"aten::zero*", FACT_FILLS},
    {"aten::new_zeros", FACT_FILLS},
    {"aten::ones*", FACT_FILLS},
    {"aten::scalar_tensor", FACT_FILLS},
    {"aten::_fused_*", FACT_FUSED},
    {"aten::_foreach_*", FACT_FUSED},
    {"FLASH_ATTN_EXT", FACT_FUSED},
    {"*Compiled*", FACT_OPAQUE},
    {"ResourceScatter*", FACT_RACY | FACT_RACY_ON_GPU},
    {"RandomShuffle", FACT_PERMUTES},
    {"Sum", FACT_SUMS},
    {"Fill", FACT_FILLS},
    {"_XlaRun", FACT_OPAQUE},
    {"XlaLaunch*", FACT_OPAQUE},
    {"*PartitionedCall", FACT_OPAQUE},
    {"__inference_*", FACT_OPAQUE},
    {"jit(*)", FACT_REPLAYABLE},

    {"aten::index_add*", FACT_RACY_ON_GPU},
    {"aten::cumsum*", FACT_RACY_ON_GPU},
    {"aten::*_attention_backward", FACT_RACY_ON_GPU},
    {"aten::embedding_dense_backward", FACT_RACY_ON_GPU},
    {"aten::replication_pad?d_backward", FACT_RACY_ON_GPU},
    {"aten::upsample_bilinear2d_backward", FACT_RACY_ON_GPU},
    {"aten::max_pool3d_with_indices_backward", FACT_RACY_ON_GPU},
    {"aten::_ctc_loss_backward", FACT_RACY_ON_GPU},
    {"aten::reflection_pad2d_backward", FACT_RACY_ON_GPU},
    {"aten::_embedding_bag*_backward", FACT_RACY_ON_GPU},
    {"DepthwiseConv2dNativeBackpropFilter", FACT_RACY_ON_GPU},
    {"BiasAddGrad", FACT_RACY_ON_GPU},
    {"ResizeBilinearGrad", FACT_RACY_ON_GPU},
    {"*SoftmaxCrossEntropyWithLogits", FACT_RACY_ON_GPU},
    {"*SegmentSum", FACT_RACY_ON_GPU},
    {"*SegmentProd", FACT_RACY_ON_GPU},
    {"SegmentMean", FACT_RACY_ON_GPU},
    {"ScatterNd", FACT_RACY_ON_GPU},
    {"TensorScatter*", FACT_RACY_ON_GPU},
    {"CTCLossV2", FACT_RACY_ON_GPU},
    {"aten::*avg_pool3d_backward", FACT_ALWAYS_RACY},
    {"aten::*adaptive_*_pool?d_backward", FACT_ALWAYS_RACY},
    {"aten::fractional_max_pool?d_backward", FACT_ALWAYS_RACY},
    {"aten::upsample_linear1d_backward", FACT_ALWAYS_RACY},
    {"aten::upsample_bicubic2d_backward", FACT_ALWAYS_RACY},
    {"aten::upsample_trilinear3d_backward", FACT_ALWAYS_RACY},
    {"aten::_upsample_*_aa_backward", FACT_ALWAYS_RACY},
    {"aten::reflection_pad[13]d_backward", FACT_ALWAYS_RACY},
    {"aten::*grid_sampler*_backward", FACT_ALWAYS_RACY},
    {"aten::nll_loss2d_forward", FACT_ALWAYS_RACY},
    {"aten::histc", FACT_ALWAYS_RACY},
    {"aten::bincount", FACT_ALWAYS_RACY},
    {"AdjustContrast*", FACT_ALWAYS_RACY},
    {"ResizeNearestNeighborGrad", FACT_ALWAYS_RACY},
    {"SparseTensorDenseMatMul", FACT_ALWAYS_RACY},
    {"CropAndResizeGrad*", FACT_ALWAYS_RACY},
    {"Dilation2DBackprop*", FACT_ALWAYS_RACY},
    {"MaxPoolGradWithArgmax", FACT_ALWAYS_RACY},
    {"*Bincount", FACT_ALWAYS_RACY},
    {"FakeQuantWithMinMaxVars*Gradient", FACT_ALWAYS_RACY},
};

/* Too many for a row each. The form that works in place counts too. */
static const struct {
    const char *pattern;
    enum fact fact;
} op_families[] = {
    {"aten::@(clone|copy|_to_copy|cat|stack|embedding|index|index_select|gather|relu|threshold_backward|"
     "where|"
     "abs|neg|sign|sgn|clamp*|hardtanh*|maximum|minimum|max|min|amax|amin|argmax|argmin|max_pool*|tril|triu|"
     "constant_pad_nd|repeat|flip|roll|arange|eq|ne|lt|le|gt|ge|logical_*|bitwise_*|slice_backward|"
     "select_backward|_unsafe_view)?(_)",
     FACT_EXACT},
    {"aten::@(add|sub|rsub|mul|div|sqrt|rsqrt|reciprocal|exp|log|sin|cos|pow)?(_)", FACT_ELEMENTARY},
};

bool op_has_fact(const struct op_info *info, enum fact fact)
{
    for (size_t i = 0; i < COUNT_OF(op_families); i++)
        if (op_families[i].fact & fact && fnmatch(op_families[i].pattern, info->name, FNM_EXTMATCH) == 0)
            return true;
    for (size_t i = 0; i < COUNT_OF(op_facts); i++)
        if (op_facts[i].facts & fact && fnmatch(op_facts[i].pattern, info->name, 0) == 0)
            return true;
    return false;
}

/* Kernels that clear, copy or rearrange memory for the one that does the work. */
static const char *const incidental_kernels[] = {
    "*FillFunctor*",        "*SetZero*",       "*SetToValue*",      "*[Mm]emset*",  "*[Mm]emcpy*",
    "*direct_copy_kernel*", "*nchwToNhwc*",    "*nhwcToNchw*",      "*AddPadding*", "*scalePackedTensor*",
    "*convertTensor*",      "*SwapDimension*", "*ShuffleInTensor*",
};

bool kernel_is_incidental(const struct child *child)
{
    for (size_t i = 0; i < COUNT_OF(incidental_kernels) && child->kind != CHILD_CALL; i++)
        if (fnmatch(incidental_kernels[i], child->name, 0) == 0)
            return true;
    return false;
}

const struct child *main_child(const struct op_info *info, const struct child *within)
{
    if (info->child_count == 0 || (within && within->kind != CHILD_CALL))
        return within;
    const struct child *best = within, *end = info->children + info->child_count;
    int best_rank = 0;
    for (const struct child *child = within ? within + 1 : info->children; child < end; child++) {
        if (within && child->kind != CHILD_CALL_KERNEL)
            break;
        int rank = child->kind == CHILD_CALL     ? 0
                   : kernel_is_incidental(child) ? 1
                   : child->kind == CHILD_KERNEL ? 2
                                                 : 3;
        if (rank >= best_rank) {
            best = child;
            best_rank = rank;
        }
    }
    return best;
}
