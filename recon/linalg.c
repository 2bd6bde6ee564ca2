#include "recon/linalg.h"

#include <cblas.h>
#include <float.h>
#include <lapacke.h>
#include <omp.h>
#include <pthread.h>

#include "recon/arena.h"

static void stop_own_threads(void) {
    if (openblas_get_parallel() == OPENBLAS_THREAD)
        openblas_set_num_threads(1);
}

/* OpenBLAS's OpenMP build follows the caller's thread count; its pthread build has one of its own. */
static int use_one_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, stop_own_threads);
    int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    return threads;
}

static void restore_threads(const int *threads) { omp_set_num_threads(*threads); }

#define ON_ONE_THREAD __attribute__((cleanup(restore_threads), unused)) int saved_threads = use_one_thread()

static const Complex ONE = 1, ZERO = 0;

void matrix_multiply(int rows, int inner, int columns, const Complex *a, const Complex *b, Complex *out) {
    ON_ONE_THREAD;
    cblas_cgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, columns, inner, &ONE, a, inner, b, columns, &ZERO, out,
                columns);
}

/* In LAPACK's column order both are transposed, which turns the division on the right into one on the left. */
bool matrix_divide(int size, Complex *matrix, int count, Complex *rows) {
    ON_ONE_THREAD;
    return LAPACKE_cposv(LAPACK_COL_MAJOR, 'L', size, count, matrix, size, rows, size) == 0;
}

void matrix_add_gram(int size, int length, const Complex *vectors, Complex *gram) {
    ON_ONE_THREAD;
    cblas_cherk(CblasRowMajor, CblasLower, CblasNoTrans, size, length, 1, vectors, length, 1, gram, size);
    for (int row = 0; row < size; row++)
        for (int column = 0; column < row; column++)
            gram[column * size + row] = conjf(gram[row * size + column]);
}

int matrix_eigenvectors(int size, const Complex *matrix, float threshold, Complex *vectors) {
    ON_ONE_THREAD;
    SCRATCH(scratch);
    size_t entries = (size_t)size * size;
    /* Some OpenBLAS kernels read a column past the matrix. */
    Complex *work = NEW(&scratch, Complex, entries + size), *found = NEW(&scratch, Complex, entries + size);
    float *values = NEW(&scratch, float, size);
    lapack_int *supports = NEW(&scratch, lapack_int, 2 * (size_t)size), count = 0;
    if (scratch.failed)
        return -1;
    for (size_t i = 0; i < entries; i++)
        work[i] = conjf(matrix[i]); /* the transpose, for LAPACK's column order */
    if (LAPACKE_cheevr(LAPACK_COL_MAJOR, 'V', 'V', 'L', size, work, size, threshold, FLT_MAX, 0, 0, 0, &count, values,
                       found, size, supports))
        return -1;
    for (int row = 0; row < size; row++)
        for (int column = 0; column < size; column++)
            vectors[row * size + column] = column < count ? found[(count - 1 - column) * size + row] : 0;
    return count;
}

bool matrix_cholesky(int size, const Complex *matrix, Complex *factor, Complex *inverse) {
    ON_ONE_THREAD;
    for (int i = 0; i < size * size; i++)
        factor[i] = i % size <= i / size ? matrix[i] : 0;
    if (LAPACKE_cpotrf(LAPACK_ROW_MAJOR, 'L', size, factor, size))
        return false;
    cblas_ccopy(size * size, factor, 1, inverse, 1);
    return LAPACKE_ctrtri(LAPACK_ROW_MAJOR, 'L', 'N', size, inverse, size) == 0;
}

bool matrix_solve_positive(int size, double *matrix, int count, double *vectors) {
    ON_ONE_THREAD;
    return LAPACKE_dposv(LAPACK_COL_MAJOR, 'L', size, count, matrix, size, vectors, size) == 0;
}
