"""`np.linalg`. Elimination is done here, so that a GPU's thread can do it; large matrices on the host go to LAPACK."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from offramp.core.errors import DeviceError
from offramp.core.primitives import demand
from offramp.devlib.numpy.stand_ins import helper, in_numpy, inexact, on_host, stands_for

FEWEST_ROWS_FOR_LAPACK = 48  # eliminating them takes about as long as the call into Python


@helper
def _matrix(a: Any) -> Any:
    demand(np.ndim(a) == 2, "np.linalg takes one matrix at a time here", "loop over the matrices")
    return np.asarray(a, inexact(np.asarray(a).dtype))


@helper
def _square(a: Any) -> Any:
    matrix = _matrix(a)
    if matrix.shape[0] != matrix.shape[1]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return matrix


@helper
def _eliminate(rows: Any) -> Any:
    """Makes the square at the left triangular, with partial pivoting, and gives its determinant."""
    determinant = rows.dtype.type(1)
    for step in range(len(rows)):
        best = step
        for row in range(step + 1, len(rows)):
            best = row if abs(rows[row, step]) > abs(rows[best, step]) else best
        for column in range(step, rows.shape[1] if best != step else 0):
            rows[step, column], rows[best, column] = rows[best, column], rows[step, column]
        pivot = rows[step, step]
        determinant *= pivot if best == step else -pivot
        for row in range(step + 1, len(rows) if pivot else 0):
            factor = rows[row, step] / pivot
            for column in range(step + 1, rows.shape[1]):
                rows[row, column] -= factor * rows[step, column]
    return determinant


@helper
def _solved(a: Any, b: Any) -> Any:
    count, solution = len(a), np.empty(b.shape, np.result_type(a, b))
    if len(b) != count:
        raise ValueError(f"a matrix with {count} rows cannot be solved for a right side with {len(b)}")
    if on_host(a, b) and count >= FEWEST_ROWS_FOR_LAPACK:
        in_numpy(np.linalg.solve, (solution,), a, b)
        return solution
    rows = np.concatenate((a, b), axis=1)
    _eliminate(rows)
    for row in range(count - 1, -1, -1):
        if rows[row, row] == 0:
            raise LinAlgError("Singular matrix")
        for column in range(b.shape[1]):
            rest = rows[row, count + column]
            for known in range(row + 1, count):
                rest -= rows[row, known] * solution[known, column]
            solution[row, column] = rest / rows[row, row]
    return solution


@stands_for(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    right = np.asarray(b)
    return (
        _solved(_square(a), _matrix(right[:, None]))[:, 0] if right.ndim == 1 else _solved(_square(a), _matrix(right))
    )


@stands_for(np.linalg.inv)
def inv(a: Any) -> Any:
    matrix = _square(a)
    return _solved(matrix, np.eye(len(matrix), dtype=matrix.dtype))


@stands_for(np.linalg.det)
def det(a: Any) -> Any:
    matrix = _square(a)
    if on_host(matrix) and len(matrix) >= FEWEST_ROWS_FOR_LAPACK:
        result = np.empty((), matrix.dtype)
        in_numpy(np.linalg.det, (result,), matrix)
        return result[()]
    return _eliminate(matrix.copy())


@stands_for(np.linalg.cholesky)
def cholesky(a: Any) -> Any:
    matrix = _square(a)
    lower = np.zeros(matrix.shape, matrix.dtype)
    if on_host(matrix) and len(matrix) >= FEWEST_ROWS_FOR_LAPACK:
        in_numpy(np.linalg.cholesky, (lower,), matrix)
        return lower
    for row in range(len(matrix)):
        for column in range(row + 1):
            rest = matrix[row, column]
            for known in range(column):
                rest -= lower[row, known] * lower[column, known].conjugate()
            if row == column and rest.real <= 0:
                raise LinAlgError("Matrix is not positive definite")
            lower[row, column] = np.sqrt(rest.real) if row == column else rest / lower[column, column].real
    return lower


@stands_for(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    if n < 0:
        raise ValueError("a negative power is not supported: raise np.linalg.inv(a) to a positive one")
    base, result = a.copy(), np.eye(len(_square(a)), dtype=a.dtype)
    while n:
        result = result @ base if n & 1 else result
        n >>= 1
        base = base @ base if n else base
    return result


# Only LAPACK does these.

# NumPy gives the classes of their results no public names.
_DECOMPOSITIONS: tuple[Any, ...] = np.linalg.eigh, np.linalg.qr, np.linalg.svd
_Eigh, _Qr, _Svd = (type(decompose(np.eye(1))) for decompose in _DECOMPOSITIONS)


@helper
def _for_lapack(matrix: Any) -> Any:
    if not on_host(matrix):
        raise DeviceError("this part of np.linalg runs only on the host: call it outside the offloaded region")
    return matrix


@stands_for(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    matrix = _for_lapack(_square(a))
    result = _Eigh(np.empty(len(matrix), matrix.real.dtype), np.empty(matrix.shape, matrix.dtype))
    in_numpy(np.linalg.eigh, result, matrix, UPLO=UPLO)
    return result


@stands_for(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    matrix = _for_lapack(_square(a))
    values = np.empty(len(matrix), matrix.real.dtype)
    in_numpy(np.linalg.eigvalsh, (values,), matrix, UPLO=UPLO)
    return values


@stands_for(np.linalg.qr)
def qr(a: Any) -> Any:
    matrix = _for_lapack(_matrix(a))
    (height, width), rank = matrix.shape, min(matrix.shape)
    result = _Qr(np.empty((height, rank), matrix.dtype), np.empty((rank, width), matrix.dtype))
    in_numpy(np.linalg.qr, result, matrix)
    return result


@stands_for(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True) -> Any:
    matrix = _for_lapack(_matrix(a))
    (height, width), rank = matrix.shape, min(matrix.shape)
    left = np.empty((height, height if full_matrices else rank), matrix.dtype)
    right = np.empty((width if full_matrices else rank, width), matrix.dtype)
    result = _Svd(left, np.empty(rank, matrix.real.dtype), right)
    in_numpy(np.linalg.svd, result, matrix, full_matrices=full_matrices)
    return result


@stands_for(np.linalg.pinv)
def pinv(a: Any) -> Any:
    matrix = _for_lapack(_matrix(a))
    inverse = np.empty(matrix.shape[::-1], matrix.dtype)
    in_numpy(np.linalg.pinv, (inverse,), matrix)
    return inverse
