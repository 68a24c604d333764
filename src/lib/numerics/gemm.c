/* The only file that calls the matrix library. */
#include "config.h"

#include <undiffuse/matrix.h>

#ifdef HAVE_DNNL
#include <dnnl.h>
#include <undiffuse/error.h>

void und_matrix_product(size_t m, size_t n, size_t k, und_factor a, und_factor b, float beta,
                        float *c, size_t c_stride)
{
    const dnnl_status_t status =
        dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, 1, a.values,
                   a.stride, b.values, b.stride, beta, c, c_stride);
    if (status != dnnl_success && m && n)
        und_callback_fail(
            "oneDNN cannot multiply %zu x %zu by %zu x %zu (status %d)%s", m, k, k, n, (int)status,
            status == dnnl_out_of_memory ? ": out of memory; use a smaller model or fewer threads"
                                         : "");
}
#else
#include <cblas.h>

void und_matrix_product(size_t m, size_t n, size_t k, und_factor a, und_factor b, float beta,
                        float *c, size_t c_stride)
{
    cblas_sgemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,
                b.transposed ? CblasTrans : CblasNoTrans, m, n, k, 1, a.values, a.stride, b.values,
                b.stride, beta, c, c_stride);
}
#endif
