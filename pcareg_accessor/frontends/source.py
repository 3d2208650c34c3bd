"""`DataSource`: all that a front end provides. It needs no mathematics and no checks."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

from ..estimation.covariance import CovarianceEstimator
from ..estimation.problem import Labels
from ..estimators import Estimator
from ..results.comparison import ComparisonOptions
from ..windows.row_order import Groups
from ..windows.schedule import Schedule
from ..windows.spec import Window
from ..windows.times import Times
from .dimensions import Dimensions, Pool
from .table import Table
from .time_search import find_times
from .variables import Arguments, DataOptions, Methods, Variables, resolve_variables


class Regressor(NamedTuple):
    """A column or a variable of `x`, and its terms: several if it lies along the features."""

    name: Hashable
    terms: list[Hashable]
    has_features: bool


class Description(NamedTuple):
    """What the builder found, from which a source makes its `Labels`."""

    table: Table
    variables: Variables
    schedule: Schedule
    dimensions: Dimensions
    terms: list[Hashable]
    regressors: list[Regressor]  # empty unless there is a `feature_dim`


class Evaluator(Protocol):
    """Produces the three kinds of result of one call."""

    def compute_coefficients(self, estimator: Estimator) -> object: ...
    def create_fit(self, estimator: Estimator, covariance: CovarianceEstimator) -> object: ...
    def create_comparison(self, options: ComparisonOptions) -> object: ...


class DataSource(ABC):
    """Data with any groups and window. It reads the caller's object anew in each call."""

    window: Window | None = None
    pool: Pool = False  # the dimensions that are pooled
    duplicate_advice = ""  # the remedy for a time that repeats

    @abstractmethod
    def describe(self) -> str:
        """Return the groups and the window, for ``repr``."""

    @abstractmethod
    def open_table(self, options: DataOptions) -> Table:
        """Return the data. Raise a TypeError for an option that does not apply to them."""

    @abstractmethod
    def create_labels(self, description: Description) -> Labels: ...

    @property
    def target_label(self) -> Hashable:
        """The label of a Series or a DataArray in its table."""
        return None

    @property
    def key_names(self) -> Sequence[Hashable]:
        """The columns and index levels that are group keys, and so constant in each group."""
        return ()

    @property
    def binned_names(self) -> Sequence[Hashable]:
        """Those that a Grouper divides into periods."""
        return ()

    def find_groups(self) -> Groups | None:
        return None

    def find_times(self, table: Table, on: Hashable) -> Times | None:
        return find_times(table, on, self.key_names, self.window is not None)

    def resolve_variables(self, table: Table, arguments: Arguments, methods: Methods) -> Variables:
        if self.window is not None and self.window.on is not None:
            arguments = arguments._replace(options=arguments.options | {"on": self.window.on})
        return resolve_variables(table, arguments, methods, (*self.key_names, *self.binned_names))

    def create_lazy_evaluator(self, arguments: Arguments, methods: Methods) -> Evaluator | None:
        """Return None unless the rows are unknown until the result is computed."""
        return None

    def check_options(self, options: DataOptions, *allowed: str) -> None:
        """`allowed` are those besides the weights. `on` and `dim` belong to any window."""
        valid = {"weights", *allowed} - ({"on", "dim"} if self.window else set())
        if unknown := options.keys() - valid:
            hint = " It belongs to the window." * (min(unknown) in ("on", "dim", "min_periods"))
            raise TypeError(f"This call takes no argument {min(unknown)!r}.{hint}")
