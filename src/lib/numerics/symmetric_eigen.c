/* OpenBLAS is loaded on first use rather than linked. Linking it would start a pool of spinning
 * threads before main, and would let the load order decide between its CBLAS and GSL's. */
#include <undiffuse/array_math.h>
#include <undiffuse/matrix.h>

#include <dlfcn.h>
#include <gsl/gsl_eigen.h>
#include <lapack.h>
#include <pthread.h>
#include <stdlib.h>

/* Up to this order, GSL's solver takes well under a millisecond. Above MAX_LAPACK_ORDER,
 * the workspace size overflows lapack_int. */
enum { MAX_GSL_ORDER = 24, MAX_LAPACK_ORDER = 32000 };

static typeof(dsyevd_) *lapack_dsyevd;

/* OpenBLAS reads this when it is loaded. It is set before any thread exists, because setenv is not
 * thread-safe. With one thread, results do not depend on the number of processors. */
[[gnu::constructor]] static void disable_openblas_threads()
{
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
}

static void load_openblas()
{
    void *library = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
    void (*set_thread_count)(int);
    *(void **)&set_thread_count = dlsym(library, "openblas_set_num_threads");
    set_thread_count(1); /* in case another library had loaded it */
    *(void **)&lapack_dsyevd = dlsym(library, "dsyevd_");
}

/* Overwrites `matrix`. Returns false if OpenBLAS is not installed or does not converge. */
static bool solve_with_lapack(size_t n, double *matrix, double *eigenvalues, double *eigenvectors,
                              und_arena *arena)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_openblas);
    if (!lapack_dsyevd)
        return false;
    const lapack_int order = (lapack_int)n;
    const lapack_int work_size = 1 + 6 * order + 2 * order * order, index_size = 3 + 5 * order;
    double *ascending = und_take(arena, n, sizeof *ascending);
    lapack_int status;
    lapack_dsyevd("V", "L", &order, matrix, &order, ascending,
                  und_take(arena, (size_t)work_size, sizeof(double)), &work_size,
                  und_take(arena, (size_t)index_size, sizeof(lapack_int)), &index_size, &status, 1,
                  1);
    for (size_t i = 0; i < n; i++) {
        eigenvalues[i] = ascending[n - 1 - i];
        und_scale(n, 1, matrix + (n - 1 - i) * n, eigenvectors + i * n);
    }
    return status == 0;
}

static void solve_with_gsl(size_t n, double *matrix, double *eigenvalues, double *eigenvectors)
{
    gsl_matrix_view input = gsl_matrix_view_array(matrix, n, n);
    gsl_matrix_view vectors = gsl_matrix_view_array(eigenvectors, n, n);
    gsl_vector_view spectrum = gsl_vector_view_array(eigenvalues, n);

    gsl_eigen_symmv_workspace *workspace = gsl_eigen_symmv_alloc(n);
    gsl_eigen_symmv(&input.matrix, &spectrum.vector, &vectors.matrix, workspace);
    gsl_eigen_symmv_free(workspace);
    gsl_eigen_symmv_sort(&spectrum.vector, &vectors.matrix, GSL_EIGEN_SORT_VAL_DESC);
    gsl_matrix_transpose(&vectors.matrix);
}

void und_symmetric_eigen(size_t n, const double *matrix, double *eigenvalues, double *eigenvectors)
{
    und_arena *arena = und_arena_new();
    if (n <= MAX_GSL_ORDER || n > MAX_LAPACK_ORDER ||
        !solve_with_lapack(n, und_copy(arena, matrix, n * n, sizeof *matrix), eigenvalues,
                           eigenvectors, arena))
        solve_with_gsl(n, und_copy(arena, matrix, n * n, sizeof *matrix), eigenvalues,
                       eigenvectors);
    und_arena_free(arena);
}
