/* A stand-in for the part of cuBLASLt that the runtime uses, after its manual: column-major strided
 * batches of float32 and bf16, with the bias and ReLU epilogues. Its algorithms need all the
 * alignment that the heuristic was promised, and take every liberty that they were allowed. */
#include <cublasLt.h>

#include "numbers.h"

enum { A, B, C, D, MATRICES };
enum { WORKSPACE = 4096, MOST_ALIGNMENT = 256, MOST_BATCH = 65535 };

struct cublasLtContext {
    char unused;
};

typedef struct {
    int size;
    int64_t rows, columns, leading, batch_stride;
    int32_t batch;
} Layout;

typedef struct {
    cublasComputeType_t compute;
    int32_t transposes[2];
    uint32_t epilogue;
    const void *bias;
} Operation;

typedef struct {
    uint64_t workspace;
    uint32_t schemes, alignments[MATRICES];
} Preference;

typedef struct {
    Preference preference;
    uint32_t bias_alignment;
} Algorithm;

static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t), "it travels in one");

typedef struct {
    Operation operation;
    Layout layouts[MATRICES];
    const void *matrices[MATRICES];
    float alpha, beta;
    void *workspace;
    int64_t workspace_bytes;
} Product;

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_INVALID_VALUE   ? "CUBLAS_STATUS_INVALID_VALUE"
           : status == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED"
                                                   : "another cuBLAS status";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    *lightHandle = host_zeros(1, sizeof **lightHandle);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t assign(void *field, size_t field_size, const void *value, size_t size)
{
    if (!value || size != field_size)
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(field, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld)
{
    if (type != CUDA_R_32F && type != CUDA_R_16BF)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    Layout *layout = host_zeros(1, sizeof *layout);
    *layout = (Layout){type == CUDA_R_32F ? 4 : 2, (int64_t)rows, (int64_t)cols, ld, 0, 1};
    *matLayout = (void *)layout;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes)
{
    Layout *layout = (void *)matLayout;
    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return assign(&layout->batch, sizeof(int32_t), buf, sizeInBytes);
    if (attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
        return assign(&layout->batch_stride, sizeof(int64_t), buf, sizeInBytes);
    host_fail("cuBLASLt's stand-in lacks layout attribute %d", attr);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType)
{
    if (scaleType != CUDA_R_32F ||
        (computeType != CUBLAS_COMPUTE_32F && computeType != CUBLAS_COMPUTE_32F_FAST_TF32))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    Operation *operation = host_zeros(1, sizeof *operation);
    *operation = (Operation){.compute = computeType, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    *matmulDesc = (void *)operation;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes)
{
    Operation *operation = (void *)matmulDesc;
    switch (attr) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
        return assign(&operation->transposes[A], sizeof(int32_t), buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
        return assign(&operation->transposes[B], sizeof(int32_t), buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return assign(&operation->epilogue, sizeof(uint32_t), buf, sizeInBytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return assign(&operation->bias, sizeof(void *), buf, sizeInBytes);
    default:
        host_fail("cuBLASLt's stand-in lacks operation attribute %d", attr);
    }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref)
{
    Preference *preference = host_zeros(1, sizeof *preference);
    preference->schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
    for (int i = 0; i < MATRICES; i++)
        preference->alignments[i] = MOST_ALIGNMENT;
    *pref = (void *)preference;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref)
{
    free(pref);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes)
{
    Preference *preference = (void *)pref;
    int matrix = (int)attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return assign(&preference->workspace, sizeof(uint64_t), buf, sizeInBytes);
    if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return assign(&preference->schemes, sizeof(uint32_t), buf, sizeInBytes);
    if (matrix >= A && matrix <= D)
        return assign(&preference->alignments[matrix], sizeof(uint32_t), buf, sizeInBytes);
    host_fail("cuBLASLt's stand-in lacks preference %d", attr);
}

static Product gather(cublasLtMatmulDesc_t operation, const cublasLtMatrixLayout_t *layouts)
{
    Product product = {.operation = *(const Operation *)operation};
    for (int i = 0; i < MATRICES; i++)
        product.layouts[i] = *(const Layout *)layouts[i];
    return product;
}

static bool is_transposed(const Product *product, int matrix)
{
    return matrix <= B && product->operation.transposes[matrix] == CUBLAS_OP_T;
}

static int64_t rows_of(const Product *product, int matrix)
{
    const Layout *layout = &product->layouts[matrix];
    return is_transposed(product, matrix) ? layout->columns : layout->rows;
}

static int64_t columns_of(const Product *product, int matrix)
{
    const Layout *layout = &product->layouts[matrix];
    return is_transposed(product, matrix) ? layout->rows : layout->columns;
}

static int64_t index_of(const Product *product, int matrix, int batch, int64_t row, int64_t column)
{
    const Layout *layout = &product->layouts[matrix];
    return batch * layout->batch_stride + (is_transposed(product, matrix)
                                               ? column + row * layout->leading
                                               : row + column * layout->leading);
}

static bool has_bias(const Product *product)
{
    return product->operation.epilogue & CUBLASLT_EPILOGUE_BIAS;
}

static cublasStatus_t validate(const Product *product)
{
    const Layout *layouts = product->layouts;
    for (int i = 0; i < MATRICES; i++)
        if (layouts[i].rows < 1 || layouts[i].columns < 1 || layouts[i].leading < layouts[i].rows ||
            layouts[i].batch < 1 || layouts[i].batch != layouts[D].batch ||
            layouts[i].batch_stride < 0 || (i != B && rows_of(product, i) != rows_of(product, D)) ||
            (i != A && columns_of(product, i) != columns_of(product, D)))
            return CUBLAS_STATUS_INVALID_VALUE;
    if (columns_of(product, A) != rows_of(product, B))
        return CUBLAS_STATUS_INVALID_VALUE;
    if (layouts[D].batch > 1 && layouts[D].batch_stride == 0)
        host_fail("cublasLtMatmul: the products of a batch race for one result");
    uint32_t epilogue = product->operation.epilogue;
    bool tf32 = product->operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    bool supported = layouts[A].size == layouts[B].size && layouts[C].size == layouts[D].size &&
                     layouts[D].size >= layouts[A].size && (!tf32 || layouts[A].size == 4) &&
                     layouts[D].batch <= MOST_BATCH &&
                     (epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
                      (epilogue & ~(uint32_t)CUBLASLT_EPILOGUE_RELU_BIAS) == 0);
    return supported ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount)
{
    if (!lightHandle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    Product product = gather(operationDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc});
    cublasStatus_t status =
        requestedAlgoCount > 0 ? validate(&product) : CUBLAS_STATUS_INVALID_VALUE;
    if (status != CUBLAS_STATUS_SUCCESS)
        return status;
    /* Epilogues are known to be missing for some shapes of a single row or column. */
    if (has_bias(&product) && rows_of(&product, D) == 1)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    uintptr_t bias = (uintptr_t)product.operation.bias | MOST_ALIGNMENT;
    Algorithm algorithm = {*(const Preference *)preference, (uint32_t)(bias & -bias)};
    if (algorithm.preference.schemes & ~(uint32_t)CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE &&
        product.layouts[D].size == 2)
        host_fail("cublasLtMatmulAlgoGetHeuristic: partial sums may be kept in bf16");
    algorithm.preference.workspace = algorithm.preference.workspace < WORKSPACE ? 0 : WORKSPACE;
    heuristicResultsArray[0] = (cublasLtMatmulHeuristicResult_t){
        .workspaceSize = algorithm.preference.workspace, .state = CUBLAS_STATUS_SUCCESS};
    memcpy(&heuristicResultsArray[0].algo, &algorithm, sizeof algorithm);
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static float element_of(const Product *product, int matrix, int batch, int64_t row, int64_t column)
{
    float value =
        host_load(product->matrices[matrix], index_of(product, matrix, batch, row, column),
                  product->layouts[matrix].size);
    bool rounded = matrix <= B && product->operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    return rounded ? host_round_to_tf32(value) : value;
}

static void finish_column(const Product *product, int batch, int64_t column, const float *sums)
{
    int size = product->layouts[D].size;
    for (int64_t row = 0; row < rows_of(product, D); row++) {
        float value = product->alpha * sums[row];
        if (product->beta != 0)
            value += product->beta * element_of(product, C, batch, row, column);
        if (has_bias(product))
            value += host_load(product->operation.bias, row, size);
        if (product->operation.epilogue & CUBLASLT_EPILOGUE_RELU && value < 0)
            value = 0;
        host_store((void *)product->matrices[D], index_of(product, D, batch, row, column), size,
                   value);
    }
}

static void multiply(const void *arguments)
{
    const Product *product = arguments;
    int64_t rows = rows_of(product, D), inner = columns_of(product, A);
    float *left = host_zeros(rows * inner, sizeof *left), *sums = host_zeros(rows, sizeof *sums);
    host_spoil(product->workspace, product->workspace_bytes);
    for (int batch = 0; batch < product->layouts[D].batch; batch++) {
        for (int64_t k = 0; k < inner; k++)
            for (int64_t row = 0; row < rows; row++)
                left[k * rows + row] = element_of(product, A, batch, row, k);
        for (int64_t column = 0; column < columns_of(product, D); column++) {
            memset(sums, 0, rows * sizeof *sums);
            for (int64_t k = 0; k < inner; k++)
                host_add_scaled(sums, left + k * rows, element_of(product, B, batch, k, column),
                                rows);
            finish_column(product, batch, column, sums);
        }
    }
    free(left);
    free(sums);
}

static void require_addresses(const Product *product, const Algorithm *algorithm)
{
    static const char *const names[] = {"cublasLtMatmul's A", "cublasLtMatmul's B",
                                        "cublasLtMatmul's C", "cublasLtMatmul's D"};
    for (int i = 0; i < MATRICES; i++) {
        const Layout *layout = &product->layouts[i];
        int64_t last = index_of(product, i, layout->batch - 1, rows_of(product, i) - 1,
                                columns_of(product, i) - 1);
        host_require(names[i], product->matrices[i], (last + 1) * layout->size,
                     algorithm->preference.alignments[i]);
    }
    if (has_bias(product))
        host_require("cublasLtMatmul's bias", product->operation.bias,
                     rows_of(product, D) * product->layouts[D].size, algorithm->bias_alignment);
    host_require("cublasLtMatmul's work space", product->workspace, product->workspace_bytes,
                 MOST_ALIGNMENT);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t Adesc,
                              const void *b, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *c, cublasLtMatrixLayout_t Cdesc, void *d,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream)
{
    if (!lightHandle)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    Product product = gather(computeDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc});
    cublasStatus_t status = validate(&product);
    if (status != CUBLAS_STATUS_SUCCESS)
        return status;
    Algorithm algorithm;
    memcpy(&algorithm, algo, sizeof algorithm);
    if (workspaceSizeInBytes < algorithm.preference.workspace)
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(product.matrices, (const void *[]){a, b, c, d}, sizeof product.matrices);
    product.alpha = *(const float *)alpha;
    product.beta = *(const float *)beta;
    product.workspace = workspace;
    product.workspace_bytes = (int64_t)workspaceSizeInBytes;
    require_addresses(&product, &algorithm);
    if (has_bias(&product))
        host_count("cublasLtMatmul epilogues", 1);
    return host_enqueue(stream, "cublasLtMatmul", multiply, &product, sizeof product) == cudaSuccess
               ? CUBLAS_STATUS_SUCCESS
               : CUBLAS_STATUS_EXECUTION_FAILED;
}
