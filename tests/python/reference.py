"""Inputs with known spectra, and the accuracy contract checked with NumPy's SVD."""

import math

import numpy as np
from tenfold import ht, tt, tucker

SPECTRA = {
    "fast": lambda k: 0.5**k,
    "gentle": lambda k: 0.9**k,
    "power": lambda k: (k + 1.0) ** -1.5,
    "slow": lambda k: (k + 1.0) ** -0.5,
    "flat": lambda k: 1.0 + 0 * k,
    "plateau": lambda k: 1.0 * (k < 12),
    "floor": lambda k: np.where(k < 6, 1.0, 1e-3),
    "steps": lambda k: 0.03 ** (k // 10),
}


def eps(dtype):
    return float(np.finfo(dtype).eps)


def wide(x):
    return np.asarray(x, dtype=np.result_type(x, np.float64))


def gaussian(rng, shape, dtype):
    x = rng.standard_normal(shape)
    return (x + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def with_spectrum(rng, shape, spectrum, dtype):
    """A matrix whose singular values are exactly those of the named spectrum."""
    side = min(shape)
    u, v = (np.linalg.qr(wide(gaussian(rng, (extent, side), dtype)))[0] for extent in shape)
    return ((u * SPECTRA[spectrum](np.arange(side))) @ v.conj().T).astype(dtype)


def train_like(rng, shape, rank, spectrum, dtype, noise=0.0):
    """A random train with the named bond weights, at unit RMS, plus white noise."""
    x = np.ones((1, 1))
    for mode, extent in enumerate(shape):
        right = 1 if mode == len(shape) - 1 else rank
        core = wide(gaussian(rng, (x.shape[1], extent, right), dtype)) * SPECTRA[spectrum](np.arange(right))
        x = (x @ core.reshape(len(core), -1)).reshape(-1, right)
    x = x.reshape(shape) / np.sqrt(np.mean(np.abs(x) ** 2))
    return (x + noise * gaussian(rng, shape, dtype)).astype(dtype)


def relative_error(actual, expected):
    expected = wide(expected)
    scale = np.abs(expected).max() or 1.0
    return np.linalg.norm((wide(actual) / scale - expected / scale).ravel()) / (
        np.linalg.norm((expected / scale).ravel()) or 1.0
    )


def rebuild(cores):
    x = np.ones((1, 1))
    for core in cores:
        x = (x @ wide(core).reshape(len(core), -1)).reshape(-1, core.shape[2])
    return x.reshape([core.shape[1] for core in cores])


def tree_vectors(cores, tree):
    """Consumes the cores of a subtree. Returns its modes, and its vectors with one axis for each and then the rank."""
    if isinstance(tree, int):
        return [tree], wide(next(cores))[0]
    (left_modes, left), (right_modes, right) = (tree_vectors(cores, child) for child in tree)
    joined = np.tensordot(right, np.tensordot(left, wide(next(cores)), 1), (-1, -2))
    return left_modes + right_modes, np.moveaxis(
        joined, range(len(right_modes)), range(len(left_modes), joined.ndim - 1)
    )


def dense(result):
    """The tensor that a result of any format stands for, in double precision."""
    if isinstance(result, ht.HierarchicalTucker):
        modes, vectors = tree_vectors(iter(result.cores), result.tree)
        return vectors[..., 0].transpose(np.argsort(modes))
    if isinstance(result, tucker.Tucker):
        x = wide(result.core)
        for factor in result.factors:
            x = np.tensordot(x, wide(factor), (0, 1))
        return x
    return rebuild(result.cores)


def random_tree(rng, modes):
    if len(modes) == 1:
        return int(modes[0])
    split = rng.integers(1, len(modes))
    return random_tree(rng, modes[:split]), random_tree(rng, modes[split:])


def random_network(rng, shape, rank, dtype, tree=None, spectrum="flat"):
    """A train, or with a tree a hierarchical Tucker tensor, of Gaussian cores with the named weights on each rank."""

    def core(left, middle, last):
        right = 1 if last else rank
        return (gaussian(rng, (left, middle, right), dtype) * SPECTRA[spectrum](np.arange(right))).astype(dtype)

    def subtree(node, last):
        if isinstance(node, int):
            return [core(1, shape[node], last)]
        return [*subtree(node[0], False), *subtree(node[1], False), core(rank, rank, last)]

    if tree is not None:
        return ht.HierarchicalTucker(subtree(tree, True), tree)
    return tt.TensorTrain(core(rank if mode else 1, n, mode == len(shape) - 1) for mode, n in enumerate(shape))


def tails_of(matrix):
    """The error of the exact SVD at each rank."""
    values = np.linalg.svd(matrix.T if len(matrix) < matrix.shape[1] else matrix, compute_uv=False)
    return np.sqrt(np.append(np.cumsum(values[::-1] ** 2)[::-1], 0))


def unfolding(x, modes):
    return np.moveaxis(x, modes, range(len(modes))).reshape(math.prod(x.shape[mode] for mode in modes), -1)


def t_product(a, b):
    product = np.fft.ifft((np.fft.fft(wide(a)).transpose(2, 0, 1) @ np.fft.fft(wide(b)).transpose(2, 0, 1)), axis=0)
    return (product if np.iscomplexobj(a) or np.iscomplexobj(b) else product.real).transpose(1, 2, 0)


def t_transpose(a):
    return np.roll(a.transpose(1, 0, 2)[..., ::-1], 1, -1).conj()


def tubal_with_spectra(rng, shape, values, dtype, decay=1.0):
    """A tensor whose slice at frequency ±f has the given singular values, times decay^f."""
    k = shape[2]
    u, _, vh = np.linalg.svd(np.fft.fft(wide(gaussian(rng, shape, dtype))).transpose(2, 0, 1), full_matrices=False)
    weights = decay ** np.minimum(np.arange(k), k - np.arange(k))
    a = np.fft.ifft((u * (weights[:, None, None] * values)) @ vh, axis=0).transpose(1, 2, 0)
    return (a if np.dtype(dtype).kind == "c" else a.real).astype(dtype, order="C")


def orthogonality(columns):
    columns = wide(columns)
    return np.abs(columns.conj().swapaxes(-1, -2) @ columns - np.eye(columns.shape[-1])).max()


def check_truncation(matrix, basis, budget, max_rank, dtype):
    """One truncation of a matrix, scaled by the whole input's norm, is as good as its exact SVD."""
    rank = basis.shape[1]
    assert orthogonality(basis) < (2e-5 if eps(dtype) > 1e-10 else 1e-12)
    tails = tails_of(matrix)
    assert rank <= min(max_rank or math.inf, *matrix.shape)
    if budget is not None:
        assert rank <= 1.05 * max(1, np.argmax(tails <= budget)) + 1
    if rank == max_rank:
        assert np.linalg.norm(matrix - basis @ (basis.conj().T @ matrix)) <= 1.01 * tails[rank] + 20 * eps(dtype)


def check_error(x, result, tol, max_rank, dtype):
    assert result.shape == x.shape
    assert all(core.dtype == dtype for core in result.cores)
    error = relative_error(dense(result), x)
    assert abs(result.error - error) <= max(0.05 * error, 20 * eps(dtype))
    if tol is not None and result.tol_met:
        assert error <= tol
    if not result.tol_met:
        assert max_rank is not None
        assert error > 0.97 * tol
    return error


def check_tucker(x, result, tol=None, max_rank=None):
    check_error(x, result, tol, max_rank, x.dtype)
    rest = wide(x) / np.linalg.norm(wide(x).ravel())
    for factor in map(wide, result.factors):
        check_truncation(unfolding(rest, [0]), factor, tol and tol / math.sqrt(x.ndim), max_rank, x.dtype)
        rest = np.tensordot(rest, factor.conj(), (0, 0))


def check_tree(x, result, tol=None, max_rank=None, dtype=None):
    """Earlier truncations only lower an unfolding's singular values, so those of `x` bound every node's."""
    dtype = dtype or x.dtype
    error = check_error(x, result, tol, max_rank, dtype)
    unit = wide(x) / np.linalg.norm(wide(x).ravel())
    optimum = 0
    for modes, core in zip(result.nodes[:-1], result.cores, strict=False):
        rank, tails = core.shape[2], tails_of(unfolding(unit, modes))
        assert orthogonality(core.reshape(-1, rank)) < (2e-5 if eps(dtype) > 1e-10 else 1e-12)
        assert rank <= min(max_rank or math.inf, len(tails) - 1)
        if tol is not None:
            assert rank <= 1.05 * max(1, np.argmax(tails <= tol / math.sqrt(2 * x.ndim - 3))) + 1
        elif modes != result.nodes[-2]:  # the root's children share one truncation
            optimum += tails[min(max_rank, len(tails) - 1)] ** 2
    assert tol is not None or error <= 1.01 * math.sqrt(optimum) + 20 * eps(dtype) * x.ndim


def check(x, result, **limits):
    checks = {tt.TensorTrain: check_train, ht.HierarchicalTucker: check_tree, tucker.Tucker: check_tucker}
    checks[type(result)](x, result, **limits)


def check_train(x, train, tol=None, max_rank=None, dtype=None):
    dtype = dtype or x.dtype
    check_error(x, train, tol, max_rank, dtype)
    assert train.tol_met or max_rank in train.ranks
    rest = wide(x) / np.linalg.norm(wide(x).ravel())
    for core in train.cores[:-1]:
        basis = wide(core).reshape(-1, core.shape[2])
        matrix = rest.reshape(len(basis), -1)
        check_truncation(matrix, basis, tol and tol / math.sqrt(x.ndim - 1), max_rank, dtype)
        rest = basis.conj().T @ matrix


def check_svd(a, factors, tol=None, max_rank=None):
    u, s, vh = factors
    limit = 2e-5 if eps(a.dtype) > 1e-10 else 1e-12
    assert (u.dtype, s.dtype, vh.dtype) == (a.dtype, a.real.dtype, a.dtype)
    assert np.all(np.diff(s) <= 0)
    assert np.all(s >= 0)
    assert max(orthogonality(u), orthogonality(vh.swapaxes(-1, -2))) < limit
    error = relative_error((wide(u) * s[..., None, :]) @ wide(vh), a)
    if tol is None and max_rank is None:
        assert s.shape[-1] == min(a.shape[-2:])
        assert error < limit
        assert relative_error(s, np.linalg.svd(wide(a), compute_uv=False)) < limit
        return
    if max_rank is None:
        assert error <= tol
    if a.ndim == 2 and np.any(a):
        unit = wide(a) / np.linalg.norm(wide(a))
        check_truncation(unit, wide(u), tol, max_rank, a.dtype)
        if len(s) == max_rank:
            assert error <= 1.01 * np.linalg.norm(np.linalg.svd(unit, compute_uv=False)[max_rank:]) + 20 * eps(a.dtype)
