"""What a pass computes: a solver, the stages that run in each window, and the fields to return."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .data import Data
from .spec import Bounds, BufferSizes, IndexArray, OutputLayout, SolverOptions
lazy from .moments.state import get_state_size

type Kernel = Callable[..., None]  # a Python function that the engine compiles


@dataclass(frozen=True)
class Solver:
    """An estimator's mathematics. `solvers.ols` is a short example.

    Attributes
    ----------
    solve : kernel ``(window, options, outputs, active, workspace)``
        It reads a `WindowCorrelation`. In each target's row of ``outputs`` it writes STATUS,
        MODEL_DF and the slopes in correlation units, at least in the ``active`` lanes. It may read
        HYPERPARAMETER, such as the maximum component count, and write back the value that it used.
        If ``options.with_components``, it describes its components. If
        ``options.with_identification``, it may clear IDENTIFIED, which makes the jackknife's errors
        infinite.
    get_workspace_size, estimate_cost : function ``(k, q, options)``
        The number of vectors that `solve` allocates, and its approximate operation count.
    get_interval_hook : function, optional
        It returns a kernel for `context.call_describe_interval`. It is called only if the
        jackknife runs, so that other passes need not import that kernel.
    excludes_terms : bool
        Whether `solve` may write RANK_DEFICIENT. It then sets ``window.is_rank_deficient``, and
        writes a finite solution and, at ``output_layout.is_excluded``, 1 for each term that is not
        identified and 0 for the others.
    """

    solve: Kernel
    get_workspace_size: Callable[[int, int, SolverOptions], int]
    estimate_cost: Callable[[int, int, SolverOptions], float]
    get_interval_hook: Callable[[], Kernel] | None = None
    excludes_terms: bool = False


class Workload(NamedTuple):
    """The sizes from which a stage computes its workspace size and its cost."""

    regressor_count: int
    target_count: int  # in one job
    window_length: float  # a typical one, in rows
    solver: Solver
    options: SolverOptions
    output_layout: OutputLayout
    field_count: int  # that the pass returns

    @property
    def product_count(self) -> int:
        """The number of regressors whose cross products the moments hold."""
        return 0 if self.options.row_capacity else self.regressor_count

    @property
    def state_size(self) -> int:
        column_count = self.regressor_count + self.target_count
        return get_state_size(self.product_count, column_count - self.product_count)


@dataclass(frozen=True)
class Stage:
    """A step that the main kernel runs in each window.

    Attributes
    ----------
    run : kernel ``(context, workspace)``
        It reads a `WindowContext` and writes fields of ``context.outputs``. Its workspace is its
        own, and persists from one window to the next.
    get_workspace_size, estimate_cost : function
        The number of vectors that `run` allocates, and its approximate operation count.
    prepare_indices : function, optional
        It returns an array (index, panel, target, window or row), which the stage receives as
        ``context.stage_indices``.
    index_count : int
        The most indices that it prepares for each series and window. Batches bound their memory.
    source_count : int
        The number of row sources, such as levels and differences, whose moments it slides.
    calls_interval_hook : bool
        Whether it needs ``context.hook_address``.
    needs_rank_deficiency : bool
        Whether to skip it unless the solver has set ``window.is_rank_deficient``.
    """

    run: Kernel
    get_workspace_size: Callable[[Workload, BufferSizes], int]
    estimate_cost: Callable[[Workload], float]
    prepare_indices: Callable[[Data, Bounds, SolverOptions], IndexArray] | None = None
    index_count: int = 0
    source_count: int = 1
    calls_interval_hook: bool = False
    needs_rank_deficiency: bool = False


def get_no_workspace(workload: Workload, sizes: BufferSizes) -> int:
    return 0


@dataclass(frozen=True, eq=False)
class Program:
    """One pass, apart from its data. Programs are cached, so plans are keyed by their identity."""

    solver: Solver
    stages: tuple[Stage, ...]
    options: SolverOptions
    output_layout: OutputLayout
    fields: IndexArray  # the record offsets to return
    with_statuses: bool = False
    first_target_only: bool = False  # for fields that all the targets share

    @cached_property
    def index_count(self) -> int:
        return sum(stage.index_count for stage in self.stages)
