#include "ir/type.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/arena.h"

const ElementInfo elements[N_ELEMENTS] = {
    [F32] = {"f32", "float", "float", "RT_F32", 4, 1},
    [I32] = {"i32", "int32_t", "int32_t", "RT_I32", 4, 6},
    [I64] = {"i64", "int64_t", "int64_t", "RT_I64", 8, 7},
    [BOOL] = {"bool", "uint8_t", "int", "RT_BOOL", 1, 9},
    [BF16] = {"bf16", "RtBf16", "float", NULL, 2, 16},
};

int64_t type_span(Type type, int from, int to)
{
    int64_t count = 1;
    for (int axis = from; axis < to; axis++)
        count *= type.dims[axis];
    return count;
}

int64_t type_count(Type type)
{
    return type_span(type, 0, type.rank);
}

int64_t type_bytes(Type type)
{
    return type_count(type) * elements[type.element].bytes;
}

bool type_too_large(Type type)
{
    double count = 1;
    for (int axis = 0; axis < type.rank; axis++)
        count *= (double)MAX(type.dims[axis], 1);
    return count > (double)MAX_ELEMENTS;
}

bool same_shape(Type a, Type b)
{
    return a.rank == b.rank && memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims) == 0;
}

bool same_type(Type a, Type b)
{
    return a.element == b.element && same_shape(a, b);
}

Type type_with(Type type, Element element)
{
    type.element = element;
    return type;
}

Type type_reduced(Type type, Axes axes)
{
    for (int axis = 0; axis < type.rank; axis++)
        if (axes & AXIS(axis))
            type.dims[axis] = 1;
    return type;
}

const char *list_text(int count, const int64_t *values, const char *separator)
{
    size_t length = (size_t)count * (strlen("-9223372036854775808") + strlen(separator)) + 1;
    char *text = NEW(permanent, char, length);
    char *end = text;
    for (int i = 0; i < count; i++)
        end += sprintf(end, "%s%" PRId64, i ? separator : "", values[i]);
    return text;
}

const char *shape_text(Type type)
{
    return format("[%s]", list_text(type.rank, type.dims, ","));
}

const char *type_text(Type type)
{
    return format("%s%s", elements[type.element].name, shape_text(type));
}

const char *bytes_text(int64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = bytes < 1024 ? 0 : (63 - __builtin_clzll((uint64_t)bytes)) / 10;
    return format("%.*f %s", unit > 0, ldexp((double)bytes, -10 * unit), units[unit]);
}

Scalar scalar_from_whole(Element element, int64_t value)
{
    Scalar scalar = {.whole = 0};
    if (element == F32)
        scalar.real = (float)value;
    else if (element == BOOL)
        scalar.whole = value != 0;
    else
        scalar.whole = element == I32 ? (int32_t)value : value;
    return scalar;
}

Scalar scalar_from_real(Element element, double value)
{
    if (element != F32)
        return scalar_from_whole(element, fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN);
    Scalar scalar = {.whole = 0}; /* so that equal values have equal bytes */
    scalar.real = (float)value;
    return scalar;
}

Strides strides_in_order(Type type, const int *order)
{
    Strides strides = {{0}};
    int64_t stride = 1;
    for (int i = type.rank - 1; i >= 0; i--) {
        strides.of[order[i]] = stride;
        stride *= type.dims[order[i]];
    }
    return strides;
}

void strides_order(Type type, Strides strides, int *order)
{
    for (int axis = 0; axis < type.rank; axis++) {
        int i = axis;
        for (; i > 0 && llabs(strides.of[order[i - 1]]) < llabs(strides.of[axis]); i--)
            order[i] = order[i - 1];
        order[i] = axis;
    }
}

Strides strides_row_major(Type type)
{
    return strides_like(type, (Strides){{0}});
}

Strides strides_like(Type type, Strides model)
{
    int order[MAX_RANK] = {0};
    strides_order(type, model, order);
    return strides_in_order(type, order);
}

bool same_strides(Type type, Strides a, Strides b)
{
    for (int axis = 0; axis < type.rank; axis++)
        if (type.dims[axis] != 1 && a.of[axis] != b.of[axis])
            return false;
    return true;
}

bool strides_repeat(Type type, Strides strides)
{
    for (int axis = 0; axis < type.rank; axis++)
        if (type.dims[axis] != 1 && strides.of[axis] == 0)
            return true;
    return false;
}

/* From the innermost axis outward, each new axis is cut from a run of evenly spaced elements. */
bool strides_reshape(Type from, Strides strides, Type to, Strides *result)
{
    *result = (Strides){{0}};
    int source = from.rank;
    int64_t run = 1, stride = 1;
    for (int axis = to.rank - 1; axis >= 0; axis--) {
        while (run % to.dims[axis] != 0) {
            source--;
            if (run == 1)
                stride = strides.of[source];
            else if (from.dims[source] != 1 && strides.of[source] != stride * run)
                return false;
            run *= from.dims[source];
        }
        result->of[axis] = stride;
        stride *= to.dims[axis];
        run /= to.dims[axis];
    }
    return true;
}

int64_t strides_offset(Type type, Strides strides, int64_t index)
{
    int64_t offset = 0;
    for (int axis = type.rank - 1; axis >= 0; axis--) {
        offset += index % type.dims[axis] * strides.of[axis];
        index /= type.dims[axis];
    }
    return offset;
}

Strides strides_broadcast(Type type, Strides strides)
{
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axis >= type.rank || type.dims[axis] == 1)
            strides.of[axis] = 0;
    return strides;
}
