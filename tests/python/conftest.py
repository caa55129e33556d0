import numpy as np
import pytest
import tenfold
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=["cpu", "cuda"], scope="session")
def device(request):
    if request.param == "cuda" and len(tenfold.devices()) == 1:
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(params=["float32", "float64", "complex64", "complex128"], scope="session")
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture(params=["tt", "ht", "tucker"], scope="session")
def decompose(request):
    return getattr(tenfold, request.param).decompose


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["TTLinear", "HTLinear"], scope="session")
def layer_type(request):
    return getattr(tenfold.nn, request.param)


@pytest.fixture
def seeded_torch():
    pytest.importorskip("torch").manual_seed(0)
