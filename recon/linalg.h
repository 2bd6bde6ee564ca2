/* Small dense algebra on OpenBLAS. Matrices are row-major. Each call runs on the calling thread alone, since
 * threaded BLAS rounds differently at different thread counts. */
#pragma once

#include <stdbool.h>

#include "recon/fft.h"

/* out[rows][columns] = a[rows][inner] b[inner][columns] */
void matrix_multiply(int rows, int inner, int columns, const Complex *a, const Complex *b, Complex *out);

/* Replaces rows[count][size] by rows matrix^-1, for a Hermitian positive definite matrix, which is lost. */
bool matrix_divide(int size, Complex *matrix, int count, Complex *rows);

/* gram[size][size] += vectors vectors^H, for vectors[size][length]. */
void matrix_add_gram(int size, int length, const Complex *vectors, Complex *gram);

/* The eigenvectors of a Hermitian matrix whose eigenvalues exceed `threshold`, strongest first, as the columns of
 * vectors[size][size]; the other columns are zero. Returns how many, or -1 on failure. */
int matrix_eigenvectors(int size, const Complex *matrix, float threshold, Complex *vectors);

/* The lower-triangular L with L L^H = matrix, and its inverse. False unless the matrix is positive definite. */
bool matrix_cholesky(int size, const Complex *matrix, Complex *factor, Complex *inverse);

/* Replaces each of vectors[count][size] by the real positive definite matrix's inverse times it. The matrix is lost. */
bool matrix_solve_positive(int size, double *matrix, int count, double *vectors);
