"""The engine's inputs, options and statuses."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Outside the engine, a Dask array may stand in for a NumPy array.
type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.int32]
type OffsetArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]
type StatusArray = NDArray[np.int8]

# Compiled signatures come from annotations. ``Annotated[FloatArray, 2]`` is a read-only matrix of
# any memory layout, and ``Annotated[FloatArray, 2, WRITABLE]`` a writable one.
WRITABLE = "writable"

STATUSES = ("ok", "weak", "rank_deficient", "too_few_rows", "singular", "not_unique", "stale")
STATUS_COUNT = len(STATUSES)
OK, WEAK, RANK_DEFICIENT, TOO_FEW_ROWS, SINGULAR, NOT_UNIQUE, STALE = range(STATUS_COUNT)
LAST_SOLVED = RANK_DEFICIENT  # the statuses after it have no answer


class Bounds(NamedTuple):
    """Windows as ranges of the sorted rows. `end` never decreases, and `start` seldom does."""

    start: IndexArray
    end: IndexArray
    order: IndexArray | None = None  # each sorted row's index in the data; None if sorted
    output_indices: IndexArray | None = None  # each window's index in the result; None if in order
    decay_times: FloatArray | None = None  # each sorted row's time, under decay
    halflife: float = np.inf  # in the units of decay_times
    time_indices: IndexArray | None = None  # of each sorted row, for resampling, if times repeat
    cluster_codes: IndexArray | None = None  # (clustering, sorted row)
    has_too_few_times: IndexArray | None = None  # 1 for such a pooled window, whatever its rows


class SolverOptions(NamedTuple):
    """One estimator's settings, as the kernels read them."""

    parameters: Annotated[FloatArray, 1]  # specific to the solver
    intercept: bool = True
    scale: bool = False
    joint: bool = False  # one model for all the targets of a panel
    hyperparameter: float = 0.0  # the initial value of each record's HYPERPARAMETER
    cross_validate: bool = False  # select HYPERPARAMETER by cross-validation instead
    component_count: int = 0  # the maximum
    variance_fraction: float = np.inf  # of the regressors, at which to stop adding components
    with_components: bool = False  # write the component sections of each record
    with_covariance: bool = False  # write the whole matrix, not only the standard errors
    with_identification: bool = False  # clear IDENTIFIED where eigenvalues are too close
    is_refit: bool = False  # HYPERPARAMETER is then the value that the full window selected
    lag_count: int = 0  # of a HAC covariance
    horizon: int = 0
    expires: bool = False  # a fit is STALE once its newest valid row is over a half-life old
    min_rows: int = 1
    min_refit_rows: int = 1
    drops_columns: bool = False  # a missing regressor excludes its column, not its row
    row_capacity: int = 0  # the longest window, if the solver reads rows and no cross products


class OutputLayout(NamedTuple):
    """Offsets in the output record of one window and target. See `outputs`."""

    is_excluded: int
    standard_errors: int
    interval_terms: int
    solution: int
    means: int
    covariance: int  # it overlaps the sections below, so no pass writes both
    centres: int
    scales: int
    column_resid_std: int
    components: int
    component_size: int
    vector_size: int  # of a component's loadings, weights or rotations
    size: int


class Result(NamedTuple):
    values: FloatArray  # (field, panel, target, window)
    statuses: StatusArray | None  # (panel, target, window)
    status_counts: list[int] | None  # None if the result is lazy


class BufferSizes(NamedTuple):
    """The capacities that the planner chose for one pass."""

    stack_depth: int  # of the window's aggregator
    stack_capacity: int  # the moment states that the aggregators of one stage may hold in total
    maximum_steps: int  # windows in one job
    write_interval: int  # steps between writes to the result
    block_length: int  # rows in a block of the block table's lowest level
    cache_capacity: int  # rows of each lane in the row cache


class KernelVariant(NamedTuple):
    """What is fixed at compile time. Each variant is compiled and cached separately."""

    width: int  # SIMD lanes
    k: int = 0  # unless it is 0, the constant value of every `Reference`'s field of this name
