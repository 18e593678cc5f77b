#include "bisect/overlaps.h"

bool operands_same_view(const struct operand *a, const struct operand *b)
{
    return a->offset == b->offset && a->form->shape == b->form->shape &&
           a->form->strides == b->form->strides && dtype_size(a->form->dtype) == dtype_size(b->form->dtype);
}

bool form_is_row_major(const struct form *form)
{
    int64_t count = 1;
    for (int i = form->ndim; i-- > 0 && form->dense; count *= form->shape[i])
        if (form->shape[i] > 1 && form->strides[i] != count)
            return false;
    return form->dense;
}

bool operands_coincide(const struct operand *a, const struct operand *b)
{
    return operands_same_view(a, b) || (a->offset == b->offset && operand_bytes(a) == operand_bytes(b) &&
                                        form_is_row_major(a->form) && form_is_row_major(b->form));
}

/* The distance in bytes between the rows of a tensor, and how much of that a row takes. */
static bool row_pitch(const struct form *form, int64_t *pitch, int64_t *width)
{
    int64_t size = (int64_t)dtype_size(form->dtype), reach = 0;
    *pitch = 0;
    for (int i = 0; i < form->ndim; i++) {
        if (form->shape[i] > 1 && form->strides[i] * size > *pitch) {
            *pitch = form->strides[i] * size;
            reach = *pitch * (form->shape[i] - 1);
        }
    }
    *width = form->high - reach;
    return form->low == 0 && *pitch > 0;
}

bool operands_overlap(const struct operand *a, const struct operand *b)
{
    if (operand_low(a) >= operand_high(b) || operand_low(b) >= operand_high(a))
        return false;
    int64_t pitch, other_pitch, width, other_width;
    if (a->form->dense || b->form->dense || !row_pitch(a->form, &pitch, &width) ||
        !row_pitch(b->form, &other_pitch, &other_width) || pitch != other_pitch)
        return true;
    int64_t gap = ((operand_low(b) - operand_low(a)) % pitch + pitch) % pitch;
    return gap < width || gap + other_width > pitch;
}

bool operand_covers(const struct operand *later, const struct operand *earlier)
{
    return operands_same_view(later, earlier) ||
           (later->form->dense && operand_low(later) <= operand_low(earlier) &&
            operand_high(later) >= operand_high(earlier));
}
