"""`Fit` and `Comparison` of a Dask DataFrame: each attribute is the pandas one, by partition."""

import math
from collections.abc import Callable
from functools import partial
from operator import attrgetter, methodcaller
from typing import cast

import pandas as pd
from dask.delayed import Delayed, delayed

from ...estimation.baseline import DEFAULT_FIT_COUNT
from ...estimation.problem import Problem
from ...estimators import Estimator
from ...results.base import OUTPUT_SPECS, Extent
from ...results.comparison import Comparison, ComparisonOptions
from ...results.fit import Fit
from ...validation import is_integer
from ..source import FitOptions, create_fit
from .partitioning import Collection, Operation, ResultIndexKind, Strategies


def _compose[T](
    create: Callable[[Problem], T], select: Callable[[T], object], problem: Problem
) -> object:
    return select(create(problem))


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

    def __init__(self, strategies: Strategies, options: FitOptions) -> None:
        self._strategies, self.estimator = strategies, options.estimator
        self._create = partial(create_fit, options=options)
        self._empty = cast(Fit, strategies.cheapest.run_on_meta(self._create))

    def __repr__(self) -> str:
        return f"<Lazy{repr(self._empty)[1:]}"

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *OUTPUT_SPECS]

    def __getattr__(self, name: str) -> Collection:
        if name not in OUTPUT_SPECS:
            raise _build_attribute_error(Fit, name)
        strategies, (extent, needs_history) = self._strategies, OUTPUT_SPECS[name]
        strategy = strategies.whole_series if needs_history else strategies.cheapest
        kind = (
            strategies.window_index_kind
            if extent is Extent.WINDOW
            else strategies.in_sample_index_kind
        )
        return strategy.apply(self._select(attrgetter(name)), kind)

    @property
    def cov_type(self) -> str:
        """See `Fit.cov_type`."""
        return self._empty.cov_type

    def _select(self, select: Callable[[Fit], object]) -> Operation:
        return partial(_compose, self._create, select)

    def _apply_lagged(self, name: str, lag: int | None) -> Collection:
        operation = self._select(methodcaller(name, lag=lag))
        return self._strategies.cheapest.apply(
            operation, ResultIndexKind.INPUT_ROWS, 1 if lag is None else lag
        )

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
        return self._strategies.cheapest.apply(
            self._select(methodcaller("cov_params")), self._strategies.window_index_kind
        )

    def conf_int(self, alpha: float = 0.05) -> tuple[Collection, ...]:
        """See `Fit.conf_int`."""
        operations = (self._select(partial(_compute_limit, alpha, side)) for side in (0, 1))
        return tuple(
            self._strategies.cheapest.apply(o, self._strategies.window_index_kind)
            for o in operations
        )


def _compute_limit(alpha: float, side: int, fit: Fit) -> object:
    return fit.conf_int(alpha)[side]


class LazyComparison:
    """A `Comparison` whose attributes are Dask collections. The tasks divide ``check`` evenly."""

    def __init__(self, strategies: Strategies, options: ComparisonOptions) -> None:
        if not all(isinstance(method, Estimator) for method in (options.estimators or {}).values()):
            raise _build_eager_only_error("A comparison with a Fit")
        self._strategies, self._options = strategies, options
        self._empty = cast(
            Comparison,
            strategies.cheapest.run_on_meta(partial(Comparison, options=options)),  # type: ignore[arg-type]
        )

    def __repr__(self) -> str:
        return f"<Lazy{repr(self._empty)[1:]}"

    def __getattr__(self, name: str) -> object:
        raise _build_attribute_error(Comparison, name)

    def _select(self, name: str, with_check: bool = False) -> Operation:
        check = self._options.check if with_check else 0
        if check != "all":
            check = math.ceil(
                (DEFAULT_FIT_COUNT if check == "auto" else check)
                / self._strategies.cheapest.task_count
            )
        create = partial(Comparison, options=self._options._replace(check=check))  # type: ignore[arg-type]
        return partial(_compose, create, attrgetter(name))

    def _apply_by_window(self, operation: Operation) -> Collection:
        return self._strategies.cheapest.apply(operation, self._strategies.window_index_kind)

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
    def statsmodels_gap(self) -> Delayed:
        operation = self._select("statsmodels_gap", with_check=True)
        return cast(
            Delayed,
            delayed(pd.Series)(self._strategies.cheapest.build_tasks(operation, None)).max(),
        )

    @property
    def scores(self) -> Collection:
        return self._strategies.whole_series.apply(self._select("scores"), ResultIndexKind.SERIES)

    @property
    def fits(self) -> dict[str, LazyFit]:
        fits = self._empty.fits.items()
        return {name: LazyFit(self._strategies, FitOptions(fit.estimator)) for name, fit in fits}
