/* Attention, a band of queries at a time, so that their scores stay in the processor's cache. Under
 * a causal mask a band skips the keys that none of it sees. The backward works the weights out
 * again, and so needs nothing of the forward but its operands. */
#include <float.h>

#include "rtlib/cpu/calls/block.h"
#include "rtlib/cpu/calls/transpose.h"

enum { BAND_ROWS = 48, SHORT_BAND_ROWS = 32 };

typedef struct {
    const RtAttend *shape;
    const float *q, *k, *v, *mask, *dy;
    const uint8_t *kept;
    float *result;
} Job;

/* A matrix with contiguous rows. */
typedef struct {
    float *at;
    int64_t stride;
} Matrix;

/* One head of keys or values, in both of the orders that products want for their second operand. */
typedef struct {
    int64_t width;
    Matrix rows, columns;
    Matrix gradient;
} Keys;

typedef struct {
    int64_t row, head, first, count; /* of the queries */
    int64_t visible;                 /* keys that any of them sees */
    int64_t next_key_head;
    Matrix weights, slopes; /* the latter are the gradients of the scores */
} Band;

static int64_t offset_in(const int64_t *strides, const Band *band, int64_t query)
{
    return band->row * strides[0] + band->head * strides[1] + (band->first + query) * strides[2];
}

static Matrix band_of(const float *tensor, const int64_t *strides, const Band *band)
{
    return (Matrix){(float *)tensor + offset_in(strides, band, 0), strides[2]};
}

/* A band's place in a dense result of [rows, queries, heads, width]. */
static Matrix result_of(const Job *job, const Band *band, int64_t width)
{
    int64_t line = job->shape->heads * width;
    return band_of(job->result, (int64_t[]){job->shape->queries * line, width, line}, band);
}

/* An odd number of cache lines, so that rows spread over the sets of a cache. */
static Matrix take_matrix(float **room, int64_t rows, int64_t columns, bool long_rows)
{
    Matrix matrix = {*room, long_rows ? (rt_divide_up(columns, RT_LINE) | 1) * RT_LINE
                                      : whole_vectors(columns)};
    *room += rows * matrix.stride;
    return matrix;
}

static void copy_matrix(int64_t rows, int64_t columns, Matrix from, Matrix to)
{
    for (int64_t i = 0; i < rows; i++)
        copy_floats(to.at + i * to.stride, from.at + i * from.stride, columns);
}

static RtProduct product_of(int64_t rows, int64_t columns, int64_t inner, Matrix a, Matrix b,
                            Matrix c)
{
    return (RtProduct){rows,
                       columns,
                       inner,
                       .a = a.at,
                       .b = b.at,
                       .c = c.at,
                       .a_row.stride = a.stride,
                       .a_inner.stride = 1,
                       .b_inner.stride = b.stride,
                       .c_row.stride = c.stride};
}

static void multiply(int64_t rows, int64_t columns, int64_t inner, Matrix a, Matrix b, Matrix c)
{
    RtProduct product = product_of(rows, columns, inner, a, b, c);
    rt_multiply_block(&product, PANEL, (RtUpcoming){0});
}

/* Adds the transpose of a band's `factors` times its `terms` to the gradient of some keys. */
static void add_to_keys(const Band *band, Matrix factors, Matrix terms, const Keys *keys)
{
    RtProduct product =
        product_of(band->visible, keys->width, band->count, factors, terms, keys->gradient);
    product.a_inner = product.a_row;
    product.a_row.stride = 1;
    product.add = true;
    rt_multiply_block(&product, PANEL, (RtUpcoming){0});
}

/* ---- One query's row ---- */

static int64_t keys_seen(const RtAttend *shape, int64_t query)
{
    return shape->causal ? rt_least(query + shape->past + 1, shape->keys) : shape->keys;
}

RT_INLINE Vector exponential(Vector x)
{
    float lanes[LANES];
    store(lanes, x);
#pragma omp simd
    for (int i = 0; i < LANES; i++)
        lanes[i] = rt_exp(lanes[i]);
    return load(lanes);
}

RT_INLINE Integers lanes_below(int64_t count)
{
    Integers lanes;
    RT_UNROLLED
    for (int i = 0; i < LANES; i++)
        lanes[i] = i;
    return lanes < (int32_t)count;
}

/* Returns the greatest. Hidden scores in the last vector become -inf. */
RT_INLINE Vector finish_scores(float *scores, int64_t seen, float scale, const float *mask)
{
    Vector peak = spread(-FLT_MAX);
    for (int64_t j = 0; j < seen; j += LANES) {
        Vector score = load(scores + j) * scale;
        if (mask)
            score += load_some(mask + j, seen - j);
        score = choose(lanes_below(seen - j), score, spread(-INFINITY));
        peak = choose(score > peak, score, peak);
        store(scores + j, score);
    }
    RT_UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2) {
        Vector other = swap_lanes(peak, half);
        peak = choose(other > peak, other, peak);
    }
    return peak;
}

/* A head's rows lie too far apart for the processor to foresee, so the next head's are fetched
 * while the exponentials of this one's are taken. */
RT_INLINE void fetch_next_head(const Job *job, const Band *band, int64_t query)
{
    const RtAttend *shape = job->shape;
    bool last = band->head + 1 == shape->heads;
    Band next = {band->row + last, last ? 0 : band->head + 1, .first = band->first}, own = next;
    own.head = band->next_key_head;
    for (int64_t c = 0; c < shape->width; c += RT_LINE) {
        rt_fetch(job->q + offset_in(shape->q, &next, query) + c);
        rt_fetch(job->k + offset_in(shape->k, &own, query) + c);
        rt_fetch(job->v + offset_in(shape->v, &own, query) + c);
        if (job->dy)
            rt_fetch(job->dy + offset_in(shape->dy, &next, query) + c);
    }
}

static void take_softmax(const Job *job, const Band *band)
{
    const RtAttend *shape = job->shape;
    Vector peaks[BAND_ROWS];
    float totals[BAND_ROWS];
    /* Three loops rather than one, so that the processor can overlap the rows. */
    for (int64_t i = 0; i < band->count; i++)
        peaks[i] = finish_scores(
            band->weights.at + i * band->weights.stride, keys_seen(shape, band->first + i),
            shape->scale, shape->masked ? job->mask + offset_in(shape->mask, band, i) : NULL);
    for (int64_t i = 0; i < band->count; i++) {
        float *row = band->weights.at + i * band->weights.stride;
        Vector total = {0};
        fetch_next_head(job, band, i);
        for (int64_t j = 0, seen = keys_seen(shape, band->first + i); j < seen; j += LANES) {
            Vector weight = exponential(load(row + j) - peaks[i]);
            total += weight;
            store(row + j, weight);
        }
        totals[i] = sum_of_lanes(total);
    }
    for (int64_t i = 0; i < band->count; i++) {
        float *row = band->weights.at + i * band->weights.stride;
        float factor = totals[i] == 0 ? 0 : 1 / totals[i];
        for (int64_t j = 0, seen = keys_seen(shape, band->first + i); j < band->visible; j += LANES)
            store(row + j, j < seen ? load(row + j) * factor : (Vector){0});
    }
}

static void drop_out(const Job *job, const Band *band, Matrix values)
{
    float boost = job->shape->boost;
    for (int64_t i = 0; boost != 0 && i < band->count; i++) {
        const uint8_t *kept = job->kept + offset_in(job->shape->kept, band, i);
        float *row = values.at + i * values.stride;
#pragma omp simd simdlen(LANES)
        for (int64_t j = 0; j < band->visible; j++)
            row[j] *= boost * (float)kept[j];
    }
}

/* Turns the gradients of the weights into those of the products of queries and keys. */
static void pass_through_softmax(const Job *job, const Band *band)
{
    int64_t visible = band->visible;
    for (int64_t i = 0; i < band->count; i++) {
        const float *weights = band->weights.at + i * band->weights.stride;
        float *slopes = band->slopes.at + i * band->slopes.stride, scale = job->shape->scale;
        Vector sum = {0};
        for (int64_t j = 0; j < visible; j += LANES)
            sum += load(weights + j) * load_some(slopes + j, visible - j);
        float expected = sum_of_lanes(sum);
        for (int64_t j = 0; j < visible; j += LANES)
            store(slopes + j, load(weights + j) * (load(slopes + j) - expected) * scale);
    }
}

/* ---- A band ---- */

static void find_weights(const Job *job, const Band *band, const Keys *k)
{
    multiply(band->count, whole_vectors(band->visible), k->width,
             band_of(job->q, job->shape->q, band), k->columns, band->weights);
    take_softmax(job, band);
}

static void forward(const Job *job, const Band *band, const Keys *k, const Keys *v, Matrix spare)
{
    find_weights(job, band, k);
    drop_out(job, band, band->weights);
    multiply(band->count, v->width, band->visible, band->weights, v->rows,
             result_of(job, band, v->width));
}

static void backward(const Job *job, const Band *band, const Keys *k, const Keys *v, Matrix spare)
{
    find_weights(job, band, k);
    copy_matrix(band->count, v->width, band_of(job->dy, job->shape->dy, band), spare);
    multiply(band->count, whole_vectors(band->visible), v->width, spare, v->columns, band->slopes);
    drop_out(job, band, band->slopes);
    pass_through_softmax(job, band);
    drop_out(job, band, band->weights);
    add_to_keys(band, band->weights, spare, v);
    multiply(band->count, k->width, band->visible, band->slopes, k->rows,
             result_of(job, band, k->width));
    copy_matrix(band->count, k->width, band_of(job->q, job->shape->q, band), spare);
    add_to_keys(band, band->slopes, spare, k);
}

/* ---- A head of the keys, with all the queries that it serves ---- */

static Keys take_keys(float **room, int64_t count, int64_t width)
{
    Keys keys = {width, .rows = take_matrix(room, count, width, false)};
    keys.columns = take_matrix(room, width, count, true);
    keys.gradient = take_matrix(room, count, width, false);
    return keys;
}

static void read_keys(const Keys *keys, int64_t count, Matrix from, bool as_rows, bool as_columns)
{
    if (as_rows)
        copy_matrix(count, keys->width, from, keys->rows);
    if (as_columns)
        rt_transpose(count, keys->width, from.at, from.stride, keys->columns.at,
                     keys->columns.stride);
}

/* Returns the end of the dense [rows, keys, key_heads, width] that starts at `to`. */
static float *write_gradient(const RtAttend *shape, const Band *head, const Keys *keys, float *to)
{
    int64_t line = shape->key_heads * keys->width;
    copy_matrix(shape->keys, keys->width, keys->gradient,
                band_of(to, (int64_t[]){shape->keys * line, keys->width, line}, head));
    return to + shape->rows * shape->keys * line;
}

static void attend_heads(const void *context, int64_t first, int64_t end)
{
    static thread_local RtRoom memory;
    const Job *job = context;
    const RtAttend *shape = job->shape;
    int64_t keys = shape->keys, widest = rt_most(shape->width, shape->value_width);
    int64_t floats = (6 * (widest + RT_LINE) + 3 * BAND_ROWS) * (keys + BAND_ROWS + 2 * RT_LINE);
    float *room = rt_room(&memory, floats * (int64_t)sizeof *room);
    Keys k = take_keys(&room, keys, shape->width), v = take_keys(&room, keys, shape->value_width);
    Band band = {.weights = take_matrix(&room, BAND_ROWS, keys, true)};
    band.slopes = take_matrix(&room, BAND_ROWS, keys, true);
    Matrix spare = take_matrix(&room, BAND_ROWS, widest, false);
    int64_t group = shape->heads / shape->key_heads;
    int64_t height = shape->causal && keys < 8 * BAND_ROWS ? SHORT_BAND_ROWS : BAND_ROWS;

    for (int64_t item = first; item < end; item++) {
        Band head = {.row = item / shape->key_heads, .head = item % shape->key_heads};
        read_keys(&k, keys, band_of(job->k, shape->k, &head), job->dy, true);
        read_keys(&v, keys, band_of(job->v, shape->v, &head), !job->dy, job->dy);
        if (job->dy) {
            memset(k.gradient.at, 0, keys * k.gradient.stride * sizeof *room);
            memset(v.gradient.at, 0, keys * v.gradient.stride * sizeof *room);
        }
        band.row = head.row;
        band.next_key_head = (head.head + 1) % shape->key_heads;
        for (band.head = head.head * group; band.head < (head.head + 1) * group; band.head++)
            for (band.first = 0; band.first < shape->queries; band.first += height) {
                band.count = rt_least(height, shape->queries - band.first);
                band.visible = keys_seen(shape, band.first + band.count - 1);
                (job->dy ? backward : forward)(job, &band, &k, &v, spare);
            }
        if (job->dy) {
            float *dk = job->result + shape->rows * shape->queries * shape->heads * shape->width;
            write_gradient(shape, &head, &v, write_gradient(shape, &head, &k, dk));
        }
    }
}

static void attend(Job job)
{
    const RtAttend *shape = job.shape;
    rt_share_out(attend_heads, &job, shape->rows * shape->key_heads,
                 shape->rows * shape->heads * shape->queries * shape->keys * shape->width / LANES);
}

void rt_attend(const RtFrame *frame, const RtAttend *attention, const float *q, const float *k,
               const float *v, const float *mask, const uint8_t *kept, float *y)
{
    attend((Job){attention, q, k, v, mask, NULL, kept, y});
}

void rt_attend_grad(const RtFrame *frame, const RtAttend *attention, const float *q, const float *k,
                    const float *v, const float *mask, const uint8_t *kept, const float *dy,
                    float *gradients)
{
    attend((Job){attention, q, k, v, mask, dy, kept, gradients});
}
