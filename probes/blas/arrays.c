/* Turns an array argument into a tensor, in the order of memory: a column-major matrix has its columns for
 * rows. Elements that the routine does not reference are never read, and count as zeros. */
#include "probes/blas/invocation.h"

#include <stdlib.h>
#include <string.h>

enum placement {
    PLACED_DENSE,
    PLACED_FULL,
    PLACED_BAND,
    PLACED_PACKED,
    PLACED_ROTATION
};

/* Column j of the matrix has the rows from j - above to j + below. Row-major storage is that of the
 * transpose. */
struct array {
    const char *data;
    enum dtype dtype;
    enum placement placement;
    int ndim;
    int64_t shape[2], strides[2];
    int64_t rows, columns, below, above;
    bool real_diagonal, no_diagonal, valid;
};

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t most(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static void describe_vector(struct array *array, enum storage storage, int64_t length, int64_t increment)
{
    array->ndim = 1;
    array->shape[0] = length;
    array->strides[0] = increment;
    array->valid = storage == STORED_FORWARDS ? increment > 0 : storage != STORED_APART || increment != 0;
}

static void describe_matrix(struct array *array, enum placement placement, const int64_t *extents,
                            int64_t pitch)
{
    array->placement = placement;
    array->rows = extents[0];
    array->columns = extents[1];
    array->below = extents[2];
    array->above = extents[3];
    array->ndim = 2;
    array->shape[0] = array->columns;
    array->shape[1] = placement == PLACED_BAND ? array->below + array->above + 1 : array->rows;
    array->strides[0] = pitch;
    array->strides[1] = 1;
    array->valid = pitch >= most(1, array->shape[1]) &&
                   (placement != PLACED_BAND || (array->below >= 0 && array->above >= 0));
}

static void describe_triangle(struct array *array, const struct invocation *call, enum storage storage,
                              const int64_t *extents, int64_t pitch)
{
    const struct signature *signature = call->signature;
    bool lower = (call->values[signature->uplo] == 'L') != call->row_major;
    bool band = storage == STORED_TRIANGLE_BAND || storage == STORED_HERMITIAN_BAND;
    int64_t order = extents[0], width = band ? extents[1] : order, length;
    describe_matrix(array, band ? PLACED_BAND : PLACED_FULL,
                    (int64_t[]){order, order, lower ? width : 0, lower ? 0 : width}, pitch);
    array->no_diagonal = signature->diag >= 0 && call->values[signature->diag] == 'U';
    array->real_diagonal = dtype_is_complex(array->dtype) && strchr("HQD", (int)storage);
    if (storage == STORED_PACKED || storage == STORED_PACKED_HERMITIAN) {
        bool fits = !__builtin_mul_overflow(order, order + 1, &length);
        array->placement = PLACED_PACKED;
        describe_vector(array, storage, fits ? length / 2 : -1, 1);
    }
}

static struct array describe(const struct invocation *call, int index, const struct array_form *form)
{
    struct array array = {call->at[index], invocation_dtype(call, call->signature->parameters[index].dtype)};
    int64_t stride = index + 1 < call->signature->count ? call->values[index + 1] : 0, e[MAX_EXTENTS];
    int turn = call->row_major;
    for (int i = 0; i < MAX_EXTENTS; i++)
        e[i] = form->extents[i].code[0] ? expression_value(&form->extents[i], call->values) : 0;
    switch (form->storage) {
    case STORED_NUMBER:
        array.valid = true;
        break;
    case STORED_CONTIGUOUS:
    case STORED_ROTATION:
        describe_vector(&array, form->storage, e[0], 1);
        array.placement = form->storage == STORED_ROTATION ? PLACED_ROTATION : PLACED_DENSE;
        break;
    case STORED_STRIDED:
    case STORED_APART:
    case STORED_FORWARDS:
        describe_vector(&array, form->storage, e[0], stride);
        break;
    case STORED_GENERAL:
        describe_matrix(&array, PLACED_DENSE, (int64_t[]){e[turn], e[!turn], 0, 0}, stride);
        break;
    case STORED_BELOW:
        describe_matrix(&array, PLACED_FULL, (int64_t[]){e[0], e[1], e[0], -1}, stride);
        break;
    case STORED_ABOVE:
        describe_matrix(&array, PLACED_FULL, (int64_t[]){e[0], e[1], -1, e[1]}, stride);
        break;
    case STORED_BAND:
    case STORED_BAND_TO_FACTOR:
        describe_matrix(&array, PLACED_BAND, (int64_t[]){e[turn], e[!turn], e[2 + turn], e[2 + !turn]},
                        stride);
        if (form->storage == STORED_BAND_TO_FACTOR && array.data && array.valid)
            array.data += e[2] * (int64_t)dtype_size(array.dtype);
        break;
    default:
        describe_triangle(&array, call, form->storage, e, stride);
    }
    return array;
}

static bool is_empty(const struct array *array)
{
    return (array->ndim > 0 && array->shape[0] == 0) || (array->ndim > 1 && array->shape[1] == 0);
}

bool array_is_valid(const struct invocation *call, int index, const struct array_form *form)
{
    static const int64_t largest_span = INT64_C(1) << 48;
    struct array array = describe(call, index, form);
    int64_t span;
    return array.valid && array.shape[0] >= 0 && array.shape[1] >= 0 && (array.data || is_empty(&array)) &&
           !__builtin_mul_overflow(array.shape[0], array.strides[0], &span) && span < largest_span &&
           span > -largest_span;
}

/* Gathers the referenced bytes: into a digest, and for a sketch into a copy of the array. */
struct gathering {
    const struct array *array;
    struct digest digest;
    char *copy;
};

/* From the byte `from` of a line of the tensor up to `to`. */
static void gather(struct gathering *gathering, int64_t line, int64_t from, int64_t to)
{
    const struct array *array = gathering->array;
    int64_t size = (int64_t)dtype_size(array->dtype), offset = line * array->strides[0] * size + from;
    if (to <= from)
        return;
    gathering->digest = digest_concat(gathering->digest, (uint64_t)(line * array->shape[1] * size + from),
                                      digest_bytes(array->data + offset, (size_t)(to - from)));
    if (gathering->copy)
        memcpy(gathering->copy + offset, array->data + offset, (size_t)(to - from));
}

static void gather_column(struct gathering *gathering, int64_t column)
{
    const struct array *array = gathering->array;
    int64_t size = (int64_t)dtype_size(array->dtype), line = column, row_zero = 0;
    if (array->placement == PLACED_BAND) {
        row_zero = array->above - column;
    } else if (array->placement == PLACED_PACKED) {
        line = 0;
        row_zero =
            array->above ? column * (column + 1) / 2 : column * array->rows - column * (column + 1) / 2;
    }
    int64_t from = (row_zero + most(0, column - array->above)) * size;
    int64_t to = (row_zero + least(array->rows, column + array->below + 1)) * size;
    if (array->real_diagonal || array->no_diagonal) {
        int64_t diagonal = (row_zero + column) * size;
        gather(gathering, line, from, diagonal + (array->no_diagonal ? 0 : size / 2));
        from = diagonal + size;
    }
    gather(gathering, line, from, to);
}

static void gather_rotation(struct gathering *gathering)
{
    const struct array *array = gathering->array;
    int64_t size = (int64_t)dtype_size(array->dtype);
    double flag = dtype_value(array->dtype, array->data);
    const char *used = flag == -2 ? "0" : flag < 0 ? "01234" : flag == 0 ? "023" : "014";
    for (; *used; used++)
        gather(gathering, 0, (*used - '0') * size, (*used - '0' + 1) * size);
}

void array_add(const struct invocation *call, int index, const struct array_form *form, struct op *op,
               unsigned flags)
{
    struct array array = describe(call, index, form);
    if (is_empty(&array) || !array.data)
        return;
    /* With a negative increment, a vector starts at its far end. */
    int64_t size = (int64_t)dtype_size(array.dtype),
            start = most(0, (1 - array.shape[0]) * array.strides[0]) * size;
    const char *name = call->signature->parameters[index].name;
    const struct place place = {(uintptr_t)array.data, (uint64_t)start};
    struct tensor_view view = {array.data + start, array.dtype, array.ndim, array.shape, array.strides};
    if (array.placement == PLACED_DENSE) {
        op_add_tensor(op, name, &view, place, flags);
        return;
    }
    struct gathering gathering = {&array};
    if (op_needs_values(op) &&
        !(view.data = gathering.copy = calloc(array.shape[0] * array.strides[0], size))) {
        probe_failed("blas", "there is no memory for a copy of a matrix");
        return;
    }
    if (array.placement == PLACED_ROTATION)
        gather_rotation(&gathering);
    for (int64_t column = 0; column < array.columns; column++)
        gather_column(&gathering, column);
    op_add_hashed_tensor(op, name, &view, place, flags, gathering.digest);
    free(gathering.copy);
}
