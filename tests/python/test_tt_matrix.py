import pickle

import numpy as np
import pytest
from reference import dense, eps, gaussian, random_network, relative_error, wide
from tenfold import tt

ROWS, COLUMNS = (3, 1, 4), (2, 5, 3)


def random_matrix(rng, dtype, rows=ROWS, columns=COLUMNS):
    ranks = (1, 4, 3, 1)
    return tt.TTMatrix(gaussian(rng, (ranks[k], rows[k], columns[k], ranks[k + 1]), dtype) for k in range(3))


def matrix_of(m):
    return np.einsum("aipb,bjqc,ckrd->ijkpqr", *map(wide, m.cores)).reshape(m.shape)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_decompose_matrix(device, dtype, rng, layout):
    w = layout(matrix_of(random_matrix(rng, dtype)).astype(dtype))
    m = tt.decompose_matrix(w, ROWS, COLUMNS, tol=1e-5, device=device)
    assert (m.shape, m.row_shape, m.col_shape, m.ranks) == ((12, 30), ROWS, COLUMNS, (4, 3))
    assert relative_error(matrix_of(m), w) < 1e-5
    assert relative_error(m.full(device=device), w) < 1e-5
    cut = tt.decompose_matrix(w, ROWS, COLUMNS, max_rank=2, device=device)
    assert cut.error == pytest.approx(relative_error(matrix_of(cut), w), rel=0.05)


def test_products(device, dtype, rng):
    m, other = random_matrix(rng, dtype), random_matrix(rng, dtype, COLUMNS, (2, 2, 7))
    w, train, batch = matrix_of(m), random_network(rng, COLUMNS, 2, dtype), gaussian(rng, (30, 9), dtype)
    for actual, expected in [
        (dense(m.product(train, device=device)).ravel(), w @ dense(train).ravel()),
        (matrix_of(m.product(other, device=device)), w @ matrix_of(other)),
        (m.product(batch, device=device), w @ batch),
        (m.product(batch[::-1, 2], device=device), w @ batch[::-1, 2]),
        (m @ batch.real.astype(np.int16), w @ batch.real.astype(np.int16)),
        (batch[:12].T @ m, batch[:12].T @ w),
        (matrix_of(m.T), w.T),
        (matrix_of(m.H), w.conj().T),
    ]:
        assert actual.shape == expected.shape
        assert relative_error(actual, expected) < 10 * eps(dtype)
    assert (m @ batch[:, :0]).shape == (12, 0)


def test_a_matrix_has_the_arithmetic_of_a_train(device, dtype, rng):
    m = random_matrix(rng, dtype)
    w = matrix_of(m)
    rounded = (m + 2 * m).round(tol=1e-5, device=device)
    assert (type(rounded), rounded.ranks, rounded.row_shape) == (tt.TTMatrix, m.ranks, ROWS)
    assert relative_error(matrix_of(rounded), 3 * w) < 1e-5
    assert m.norm(device=device) == pytest.approx(np.linalg.norm(w))
    np.testing.assert_allclose(m.entries([[7, 11], [-1, 0]], device=device), w[[7, -1], [11, 0]], rtol=1e-4)
    assert np.array_equal(pickle.loads(pickle.dumps(m))[3:5], m.full()[3:5])


def test_refusals(rng):
    m = random_matrix(rng, np.float64)
    with pytest.raises(ValueError, match=r"describe a matrix of shape \(12, 30\), got \(30, 12\)"):
        tt.decompose_matrix(np.ones((30, 12)), ROWS, COLUMNS, tol=0.1)
    with pytest.raises(ValueError, match="same number of modes"):
        tt.decompose_matrix(np.ones((12, 30)), (3, 4), COLUMNS, tol=0.1)
    with pytest.raises(ValueError, match="summed mode 1 has extent 5 in the first operand but 4"):
        m @ random_network(rng, (2, 4, 3), 2, np.float64)
    with pytest.raises(ValueError, match="30 columns"):
        m @ np.ones(29)
    with pytest.raises(ValueError, match=r"mode 0 is \(3, 2\) in the first operand but \(2, 3\)"):
        m + m.T
    with pytest.raises(ValueError, match="core 0 must have four extents"):
        tt.TTMatrix([np.ones((1, 2, 1))])
