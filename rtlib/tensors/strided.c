/* Views a tensor as a matrix whose columns are adjacent in row-major order and whose rows are
 * adjacent in the strided order, and copies it in tiles, so that both sides use whole lines. */
#include "rtlib/tensors/strided.h"

#include <stdlib.h>
#include <string.h>

#define PIECE (1 << 20) /* floats */
#define TILE_ROWS 32
#define TILE_COLUMNS 240 /* not a power of two, so that a column spreads over the cache's sets */

typedef struct {
    int rank;
    int64_t dims[RT_MAX_RANK], strides[RT_MAX_RANK];
    int split; /* axes before it count rows */
    int64_t rows, columns;
    int64_t tiles_across, tiles;
} Matrix;

typedef struct {
    int64_t first; /* the row-major index of its corner */
    int rows, columns;
    int64_t row_offsets[TILE_ROWS], column_offsets[TILE_COLUMNS];
} Tile;

/* Drops axes of size 1, and merges neighbours that both orders keep together. */
static void simplify_axes(Matrix *matrix, const RtTensor *tensor)
{
    for (int axis = 0; axis < tensor->type.rank; axis++) {
        int64_t size = tensor->type.dims[axis], stride = tensor->strides[axis];
        if (size == 1)
            continue;
        if (matrix->rank == 0 || matrix->strides[matrix->rank - 1] != size * stride)
            matrix->dims[matrix->rank++] = 1;
        matrix->dims[matrix->rank - 1] *= size;
        matrix->strides[matrix->rank - 1] = stride;
    }
}

static Matrix matrix_of(const RtTensor *tensor)
{
    Matrix matrix = {0};
    simplify_axes(&matrix, tensor);
    while (matrix.split < matrix.rank - 1)
        if (matrix.strides[matrix.split++] == 1)
            break;
    matrix.rows = rt_extent(matrix.split, matrix.dims, 1);
    matrix.columns = rt_extent(matrix.rank - matrix.split, matrix.dims + matrix.split, 1);
    matrix.tiles_across = rt_divide_up(matrix.columns, TILE_COLUMNS);
    matrix.tiles = rt_divide_up(matrix.rows, TILE_ROWS) * matrix.tiles_across;
    return matrix;
}

/* The order is dense, so a single axis has a stride of 1. */
static bool is_row_major(const Matrix *matrix)
{
    return matrix->rank <= 1;
}

/* The strided offset of a row-major index into the axes from `begin` to `end`. */
static int64_t offset_of(const Matrix *matrix, int begin, int end, int64_t index)
{
    int64_t offset = 0;
    for (int axis = end - 1; axis > begin; axis--) {
        offset += index % matrix->dims[axis] * matrix->strides[axis];
        index /= matrix->dims[axis];
    }
    return offset + index * matrix->strides[begin];
}

static void find_tile(const Matrix *matrix, int64_t index, Tile *tile)
{
    int64_t row = index / matrix->tiles_across * TILE_ROWS;
    int64_t column = index % matrix->tiles_across * TILE_COLUMNS;
    tile->first = row * matrix->columns + column;
    tile->rows = rt_least(TILE_ROWS, matrix->rows - row);
    tile->columns = rt_least(TILE_COLUMNS, matrix->columns - column);
    for (int i = 0; i < tile->rows; i++)
        tile->row_offsets[i] = offset_of(matrix, 0, matrix->split, row + i);
    for (int j = 0; j < tile->columns; j++)
        tile->column_offsets[j] = offset_of(matrix, matrix->split, matrix->rank, column + j);
}

void rt_strided_store(const RtTensor *tensor, float *group, RtSource *source, const void *context)
{
    Matrix matrix = matrix_of(tensor);
    float *strided = group + tensor->offset;
    if (is_row_major(&matrix)) {
#pragma omp parallel for
        for (int64_t first = 0; first < matrix.columns; first += PIECE)
            source(context, first, rt_least(PIECE, matrix.columns - first), strided + first);
        return;
    }
#pragma omp parallel for
    for (int64_t index = 0; index < matrix.tiles; index++) {
        Tile tile;
        float values[TILE_ROWS][TILE_COLUMNS];
        find_tile(&matrix, index, &tile);
        for (int i = 0; i < tile.rows; i++)
            source(context, tile.first + i * matrix.columns, tile.columns, values[i]);
        for (int j = 0; j < tile.columns; j++)
            for (int i = 0; i < tile.rows; i++)
                strided[tile.row_offsets[i] + tile.column_offsets[j]] = values[i][j];
    }
}

static void read_floats(const void *array, int64_t first, int64_t count, float *values)
{
    rt_array_read(array, first, count, RT_F32, values);
}

void rt_strided_store_array(const RtTensor *tensor, float *group, const RtArray *array)
{
    rt_strided_store(tensor, group, read_floats, array);
}

/* `band` gets whole rows of tiles, from `first_row` on. */
static void load_band(const Matrix *matrix, const float *strided, int64_t first_row, int64_t rows,
                      float *band)
{
    int64_t begin = first_row / TILE_ROWS * matrix->tiles_across;
    int64_t end = begin + rt_divide_up(rows, TILE_ROWS) * matrix->tiles_across;
#pragma omp parallel for
    for (int64_t index = begin; index < end; index++) {
        Tile tile;
        float values[TILE_ROWS][TILE_COLUMNS];
        find_tile(matrix, index, &tile);
        for (int j = 0; j < tile.columns; j++)
            for (int i = 0; i < tile.rows; i++)
                values[i][j] = strided[tile.row_offsets[i] + tile.column_offsets[j]];
        for (int i = 0; i < tile.rows; i++)
            memcpy(band + tile.first + (i - first_row) * matrix->columns, values[i],
                   tile.columns * sizeof(float));
    }
}

void rt_strided_load(const RtTensor *tensor, const float *group, RtSink *sink, void *context)
{
    Matrix matrix = matrix_of(tensor);
    const float *strided = group + tensor->offset;
    if (is_row_major(&matrix)) {
        for (int64_t first = 0; first < matrix.columns; first += PIECE)
            sink(context, first, rt_least(PIECE, matrix.columns - first), strided + first);
        return;
    }
    if (matrix.tiles == 0)
        return;
    int64_t most_rows = rt_divide_up(PIECE, TILE_ROWS * matrix.columns) * TILE_ROWS;
    float *band = rt_allocate(rt_least(most_rows, matrix.rows) * matrix.columns, sizeof *band);
    for (int64_t row = 0; row < matrix.rows; row += most_rows) {
        int64_t rows = rt_least(most_rows, matrix.rows - row);
        load_band(&matrix, strided, row, rows, band);
        sink(context, row * matrix.columns, rows * matrix.columns, band);
    }
    free(band);
}
