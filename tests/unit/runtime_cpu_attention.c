/* Fused attention and its gradients, against plain loops. */
#include "tests/unit/runtime_cpu.h"

enum { CASES = 60, MOST_KEYS = 130 };

typedef struct {
    float *q, *k, *v, *mask, *dy;
    uint8_t *kept;
    double *y, *dq, *dk, *dv;
} Arrays;

static int64_t at(const int64_t *strides, int64_t row, int64_t head, int64_t position)
{
    return row * strides[0] + head * strides[1] + position * strides[2];
}

static void find_weights(const RtAttend *s, const Arrays *a, const int64_t *query, double *weights)
{
    int64_t row = query[0], head = query[1], i = query[2], own = head / (s->heads / s->key_heads);
    double total = 0;
    for (int64_t j = 0; j < s->keys; j++) {
        double score = 0;
        for (int64_t c = 0; c < s->width; c++)
            score += (double)a->q[at(s->q, row, head, i) + c] * a->k[at(s->k, row, own, j) + c];
        score = score * s->scale + (s->masked ? a->mask[at(s->mask, row, head, i) + j] : 0);
        total += weights[j] = s->causal && j > i + s->past ? 0 : exp(score);
    }
    for (int64_t j = 0; total > 0 && j < s->keys; j++)
        weights[j] /= total;
}

static void attend(const RtAttend *s, const Arrays *a, const int64_t *query)
{
    int64_t row = query[0], head = query[1], i = query[2], own = head / (s->heads / s->key_heads);
    int64_t out = (row * s->queries + i) * s->heads + head;
    double weights[MOST_KEYS], slopes[MOST_KEYS] = {0}, expected = 0;
    find_weights(s, a, query, weights);
    for (int64_t j = 0; j < s->keys; j++) {
        double factor =
            s->boost != 0 ? s->boost * (float)a->kept[at(s->kept, row, head, i) + j] : 1;
        for (int64_t c = 0; c < s->value_width; c++) {
            double value = a->v[at(s->v, row, own, j) + c], dy = a->dy[at(s->dy, row, head, i) + c];
            a->y[out * s->value_width + c] += factor * weights[j] * value;
            a->dv[((row * s->keys + j) * s->key_heads + own) * s->value_width + c] +=
                factor * weights[j] * dy;
            slopes[j] += factor * dy * value;
        }
        expected += weights[j] * slopes[j];
    }
    for (int64_t j = 0; j < s->keys; j++)
        for (int64_t c = 0; c < s->width; c++) {
            double slope = s->scale * weights[j] * (slopes[j] - expected);
            a->dq[out * s->width + c] += slope * a->k[at(s->k, row, own, j) + c];
            a->dk[((row * s->keys + j) * s->key_heads + own) * s->width + c] +=
                slope * a->q[at(s->q, row, head, i) + c];
        }
}

/* With the heads before or after the positions. Returns the elements. */
static int64_t draw_strides(int64_t *strides, int64_t rows, int64_t heads, int64_t positions,
                            int64_t width)
{
    bool heads_first = draw(0, 1);
    strides[0] = heads * positions * width;
    strides[1] = heads_first ? positions * width : width;
    strides[2] = heads_first ? width : heads * width;
    return rows * strides[0];
}

static void test_attention(RtAttend *s)
{
    int64_t n_q = draw_strides(s->q, s->rows, s->heads, s->queries, s->width);
    int64_t n_k = draw_strides(s->k, s->rows, s->key_heads, s->keys, s->width);
    int64_t n_v = draw_strides(s->v, s->rows, s->key_heads, s->keys, s->value_width);
    int64_t n_y = draw_strides(s->dy, s->rows, s->heads, s->queries, s->value_width);
    int64_t n_kept = draw_strides(s->kept, s->rows, s->heads, s->queries, s->keys);
    int64_t n_mask = draw_strides(s->mask, s->rows, 1, s->queries, s->keys);
    s->mask[1] = 0;
    Arrays a = {new_floats(n_q),    new_floats(n_k), new_floats(n_v),
                new_floats(n_mask), new_floats(n_y), .kept = rt_allocate(n_kept, 1)};
    for (int64_t i = 0; i < n_kept; i++)
        a.kept[i] = draw(0, 3) > 0;
    for (int64_t i = 0; i < n_mask; i++) /* the first query sees nothing */
        a.mask[i] = i < s->keys || !draw(0, 3) ? -INFINITY : a.mask[i];

    float *y = new_floats(n_y), *gradients = new_floats(n_q + n_k + n_v);
    a.y = start_sums(y, n_y, false);
    a.dq = start_sums(gradients, n_q + n_k + n_v, false);
    a.dk = a.dq + n_q;
    a.dv = a.dk + n_k;
    for (int64_t i = 0; i < s->rows * s->heads * s->queries; i++)
        attend(s, &a,
               (int64_t[]){i / s->queries / s->heads, i / s->queries % s->heads, i % s->queries});
    rt_attend(NULL, s, a.q, a.k, a.v, a.mask, a.kept, y);
    rt_attend_grad(NULL, s, a.q, a.k, a.v, a.mask, a.kept, a.dy, gradients);
    CHECK(matches(y, a.y, n_y, 1));
    CHECK(matches(gradients, a.dq, n_q + n_k + n_v, 1));
    free(a.kept);
    float *arrays[] = {a.q, a.k, a.v, a.mask, a.dy, y, gradients};
    for (int i = 0; i < COUNT(arrays); i++)
        free_floats(arrays[i]);
}

int main(void)
{
    for (int i = 0; i < CASES; i++) {
        omp_set_num_threads(1 + i % 2);
        RtAttend shape = {.rows = draw(1, 2), .scale = 0.3F};
        shape.key_heads = draw(1, 2);
        shape.heads = shape.key_heads * draw(1, 2);
        shape.queries = draw(0, 5) ? draw(2, 110) : 1;
        shape.keys = draw(0, 5) ? draw(2, MOST_KEYS) : 1;
        shape.width = draw(1, 70);
        shape.value_width = draw(1, 70);
        shape.causal = draw(0, 1);
        shape.past = draw(0, 1) ? 0 : draw(1, 40);
        shape.masked = draw(0, 1);
        shape.boost = draw(0, 1) ? 1.25F : 0;
        test_attention(&shape);
    }
    return 0;
}
