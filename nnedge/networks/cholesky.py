"""Symmetric positive definite systems, on the kernel's Cholesky factor."""

import numpy as np

from nnedge.kernel import lib, pointer
from nnedge.records import Array


class Cholesky:
    """Factors one matrix after another. Its memory is kept, as fresh pages cost as much as factoring."""

    def __init__(self, size: int) -> None:
        spare, self.space = np.empty((2, size + 1, size + 1))  # a caller may use `space` until `variances`
        self.upper = spare.ravel()[: size * size].reshape(size, size)
        self._diagonal = self.upper.ravel()[:: size + 1]
        self._arguments = pointer(self.upper), size

    def factor(self, matrix: Array, diagonal: Array) -> bool:
        """Takes their sum, of which only the upper triangle counts. False if it is not positive definite."""
        self.upper[:] = matrix
        self._diagonal += diagonal
        return bool(lib.nn_cholesky(*self._arguments))

    def solve(self, vector: Array) -> Array:
        solution = vector.copy()
        lib.nn_cholesky_solve(*self._arguments, pointer(solution))
        return solution

    def whiten(self, vector: Array) -> Array:
        """If the matrix is the vector's covariance: each value in standard deviations, given those before."""
        whitened = vector.copy()
        lib.nn_cholesky_whiten(*self._arguments, pointer(whitened))
        return whitened

    def pivots(self) -> Array:
        """Each value's variance, given those before it. Their product is the determinant."""
        return self._diagonal**2

    def variances(self) -> Array:
        """The diagonal of the inverse."""
        variances = np.empty(len(self.upper))
        lib.nn_cholesky_variances(*self._arguments, pointer(variances), pointer(self.space))
        return variances
