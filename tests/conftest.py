import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import pcareg_accessor  # noqa: F401

matplotlib.use("Agg")

# No deadline, because an example may be the one that compiles a kernel.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def limit_blas_threads():
    """The oracles' matrices are small, and spinning BLAS threads would slow the other workers."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
