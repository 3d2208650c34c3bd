"""`Fit` and `Comparison` of a Dask DataFrame: each attribute is the pandas one, by partition."""

import math
from collections.abc import Callable
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple, cast

from ...estimation.baseline import DEFAULT_FIT_COUNT
from ...estimation.covariance import CovarianceEstimator, Jackknife
from ...estimators import Estimator
from ...results.base import OUTPUT_SPECS, Extent
from ...results.comparison import Comparison, ComparisonOptions
from ...results.fit import Fit
from ...validation import is_integer
from ..evaluation import ProblemEvaluator
from .lazy_call import Collection, LazyCall, wrap_scalar
from .partitioning import ResultIndexKind
from .tasks import Operation


class LazyEvaluator(NamedTuple):
    call: LazyCall

    def compute_coefficients(self, estimator: Estimator) -> Collection:
        operation = methodcaller("compute_coefficients", estimator)
        return self.call.apply(operation, self.call.window_index_kind)

    def create_fit(self, estimator: Estimator, covariance: CovarianceEstimator) -> LazyFit:
        return LazyFit(self.call, estimator, covariance)

    def create_comparison(self, options: ComparisonOptions) -> LazyComparison:
        return LazyComparison(self.call, options)


def _compose(
    create: Operation, select: Callable[[Any], object], evaluator: ProblemEvaluator
) -> object:
    return select(create(evaluator))


def _build_attribute_error(result_class: type, name: str) -> Exception:
    if name.startswith("_") or not hasattr(result_class, name):
        return AttributeError(f"{result_class.__name__} has no attribute {name!r}.")
    return _build_eager_only_error(name)


def _build_eager_only_error(operation: str) -> NotImplementedError:
    return NotImplementedError(
        f"{operation} cannot be lazy. Select the rows and columns that you need, call .compute(), "
        "and use .pcareg on that pandas DataFrame."
    )


class LazyFit:
    """A `Fit` whose attributes are Dask collections."""

    def __init__(
        self, call: LazyCall, estimator: Estimator, covariance: CovarianceEstimator
    ) -> None:
        self._call, self.estimator = call, estimator
        self._create = methodcaller("create_fit", estimator, covariance)
        self._empty = cast(Fit, call.run_on_meta(self._create))

    def __repr__(self) -> str:
        return f"<Lazy{repr(self._empty)[1:]}"

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *OUTPUT_SPECS]

    def __getattr__(self, name: str) -> Collection:
        if name not in OUTPUT_SPECS:
            raise _build_attribute_error(Fit, name)
        call, (extent, needs_history) = self._call, OUTPUT_SPECS[name]
        kind = call.window_index_kind if extent is Extent.WINDOW else call.in_sample_index_kind
        return call.apply(self._select(attrgetter(name)), kind, None, needs_history)

    @property
    def cov_type(self) -> str:
        """See `Fit.cov_type`."""
        return self._empty.cov_type

    def _select(self, select: Callable[[Fit], object]) -> Operation:
        return partial(_compose, self._create, select)

    def _apply_lagged(self, name: str, lag: int | None) -> Collection:
        operation = self._select(methodcaller(name, lag=lag))
        return self._call.apply(operation, ResultIndexKind.INPUT_ROWS, 1 if lag is None else lag)

    def predict(self, data: object = None, lag: int | None = None) -> Collection:
        """See `Fit.predict`. New `data` need a fit in memory."""
        if is_integer(data) and lag is None:
            return self._apply_lagged("predict", data)
        if data is not None:
            raise NotImplementedError(
                "predict(data) cannot be lazy. Multiply the new rows by params.compute(), or call "
                ".compute() on the fitted rows and use .pcareg on that pandas DataFrame."
            )
        return self._apply_lagged("predict", lag)

    def hedged(self, lag: int | None = None) -> Collection:
        """See `Fit.hedged`."""
        return self._apply_lagged("hedged", lag)

    def zscore(self, lag: int = 0) -> Collection:
        """See `Fit.zscore`."""
        return self._apply_lagged("zscore", lag)

    def contributions(self, lag: int | None = None) -> Collection:
        """See `Fit.contributions`."""
        return self._apply_lagged("contributions", lag)

    def cov_params(self) -> Collection:
        """See `Fit.cov_params`."""
        return self._call.apply(
            self._select(methodcaller("cov_params")), self._call.window_index_kind
        )

    def conf_int(self, alpha: float = 0.05) -> tuple[Collection, ...]:
        """See `Fit.conf_int`."""
        operations = (self._select(partial(_compute_limit, alpha, side)) for side in (0, 1))
        return tuple(self._call.apply(o, self._call.window_index_kind) for o in operations)


def _compute_limit(alpha: float, side: int, fit: Fit) -> object:
    return fit.conf_int(alpha)[side]


class LazyComparison:
    """A `Comparison` whose attributes are Dask collections. The tasks divide ``check`` evenly."""

    def __init__(self, call: LazyCall, options: ComparisonOptions) -> None:
        if not all(isinstance(method, Estimator) for method in (options.estimators or {}).values()):
            raise _build_eager_only_error("A comparison with a Fit")
        self._call, self._options = call, options
        self._empty = cast(Comparison, call.run_on_meta(methodcaller("create_comparison", options)))

    def __repr__(self) -> str:
        return f"<Lazy{repr(self._empty)[1:]}"

    def __getattr__(self, name: str) -> object:
        raise _build_attribute_error(Comparison, name)

    def _select(self, name: str, with_check: bool = False) -> Operation:
        check = self._options.check if with_check else 0
        if check != "all":
            check = math.ceil(
                (DEFAULT_FIT_COUNT if check == "auto" else check) / self._call.task_count
            )
        create = methodcaller("create_comparison", self._options._replace(check=check))
        return partial(_compose, create, attrgetter(name))

    def _apply_by_window(self, operation: Operation) -> Collection:
        return self._call.apply(operation, self._call.window_index_kind)

    @property
    def params(self) -> Collection:
        return self._apply_by_window(self._select("params"))

    @property
    def difference(self) -> Collection:
        return self._apply_by_window(self._select("difference"))

    @property
    def statsmodels(self) -> Collection:
        return self._apply_by_window(self._select("statsmodels", with_check=True))

    @property
    def statsmodels_gap(self) -> object:
        operation = partial(wrap_scalar, self._select("statsmodels_gap", with_check=True), float)
        return self._call.apply(operation, ResultIndexKind.SERIES).max()

    @property
    def scores(self) -> Collection:
        return self._call.apply(self._select("scores"), ResultIndexKind.SERIES, needs_history=True)

    @property
    def fits(self) -> dict[str, LazyFit]:
        fits = self._empty.fits.items()
        return {name: LazyFit(self._call, fit.estimator, Jackknife()) for name, fit in fits}
