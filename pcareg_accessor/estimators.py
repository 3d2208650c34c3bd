"""The estimators: their options, their capabilities, and the solver settings that they imply."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import ClassVar, Literal, Self

import numpy as np

from .engine.program import Solver, Stage
from .engine.spec import SolverOptions
from .validation import build_key_error, check_flags, is_integer, is_number
lazy from .engine.solvers.joint_plsr import SOLVER as JOINT_PLSR_SOLVER
lazy from .engine.solvers.ols import SOLVER as OLS_SOLVER
lazy from .engine.solvers.pcr import SOLVER as PCR_SOLVER
lazy from .engine.solvers.plsr import SOLVER as PLSR_SOLVER
lazy from .engine.solvers.ridge import SOLVER as RIDGE_SOLVER
lazy from .engine.solvers.tls import SOLVER as TLS_SOLVER
lazy from .engine.solvers.wide_pca import SOLVER as WIDE_PCA_SOLVER
lazy from .engine.stages import column_residuals, tls_components

type ComponentCount = int | float | Literal["cv"]
type Missing = Literal["drop_rows", "drop_columns"]
type Penalty = float | Literal["gcv"]
type ErrorRatio = float | Mapping[str, float] | Mapping[Hashable, float]

MAXIMUM_CV_COMPONENTS = 20
GCV_PENALTIES = np.logspace(2, -4, 25)

# The attributes of `Fit` that need a target, and those of any decomposition.
REGRESSION_OUTPUTS = frozenset(
    {
        *("params", "rsquared", "ssr", "fittedvalues", "resid", "predict", "hedged", "zscore"),
        *("cov_type", "bse", "tvalues", "pvalues", "conf_int", "cov_params", "fama_macbeth"),
        *("resid_std", "df_resid", "rsquared_adj", "durbin_watson", "half_life"),
        *("contributions", "to_statsmodels", "to_long"),
    }
)
_DECOMPOSITION_OUTPUTS = frozenset({"x_loadings", "x_scores"})
_TRUNCATION_OUTPUTS = _DECOMPOSITION_OUTPUTS | {"n_components", "x_explained", "transform"}


@dataclass(frozen=True, repr=False)
class Estimator(ABC):
    """The base class of `OLS`, `TLS`, `PCR`, `PLSR` and `Ridge`, and of any new estimator.

    A subclass defines `get_solver`, and overrides whichever other declarations differ. Its fields
    must be hashable, because programs are cached by estimator.

    Attributes
    ----------
    outputs : frozenset of str
        The attributes of `Fit` that apply, besides ``nobs`` and ``status``.
    main_outputs : tuple of str
        The engine's outputs that a `Fit` computes first.
    covariance_types : frozenset of str
        The families of `CovarianceEstimator` that apply.
    color : str
        The color of its lines in plots.
    """

    _: KW_ONLY
    intercept: bool = True

    outputs: ClassVar[frozenset[str]] = REGRESSION_OUTPUTS
    main_outputs: ClassVar[tuple[str, ...]] = ("params",)
    covariance_types: ClassVar[frozenset[str]] = frozenset({"resampling"})
    color: ClassVar[str] = "#CC79A7"  # all are Okabe and Ito's, for color blindness
    components_include_target: ClassVar[bool] = False
    has_fieller_intervals: ClassVar[bool] = False  # its solver defines describe_interval
    has_heavy_tails: ClassVar[bool] = False  # its coefficients do not set the scale of a plot

    def __post_init__(self) -> None:
        check_flags(**{name: getattr(self, name) for name in _list_flags(type(self))})

    def __repr__(self) -> str:
        shown = []
        for field in sorted(fields(self), key=lambda field: field.kw_only is True):
            if (value := getattr(self, field.name)) != field.default:
                shown.append(
                    f"{field.name}={dict(value) if isinstance(value, Mapping) else value!r}"
                )
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def is_joint(self) -> bool:
        """Whether all the targets share one model, and so cannot be fitted separately."""
        return False

    @property
    def selects_by_resampling(self) -> bool:
        """Whether the coefficients depend on how the rows are cut into blocks."""
        return False

    @property
    def drops_columns(self) -> bool:
        """Whether a missing value of a regressor excludes its column, and not its row."""
        return False

    @abstractmethod
    def get_solver(self) -> Solver:
        """Return the mathematics of one window. The first call loads numba."""

    def get_row_solver(self) -> Solver | None:
        """Return a solver for windows with fewer rows than columns, which reads those rows."""
        return None

    def get_component_stages(self) -> tuple[Stage, ...]:
        """Return the stages that write the components, if the solver does not."""
        return ()

    def resolve_labels(self, regressors: Sequence[Hashable]) -> Self:
        """Return the estimator with positions in place of any labels of regressors."""
        return self

    def count_parameters(self, regressor_count: int) -> int:
        """Return the minimum number of parameters of a fit."""
        return self.intercept + regressor_count

    def build_options(self, regressor_count: int) -> SolverOptions:
        return SolverOptions(np.empty(0), intercept=bool(self.intercept))

    def needs_sign_convention(self, target_count: int) -> bool:
        """Return whether the signs of the components are arbitrary as the solver gives them."""
        return True

    def describe_failure(self, status: str) -> str:
        """Return the cause of a status that many windows have, and its remedy."""
        return {
            "too_few_rows": "use fewer regressors in x, or PCR, PLSR or ridge",
            "singular": (
                "a regressor is constant, or a linear combination of the others. Drop it from x, "
                "or use OLS, PCR or PLSR."
            ),
        }.get(status, "the solution is not unique. Use OLS.")


@functools.lru_cache(32)
def _list_flags(estimator_class: type[Estimator]) -> list[str]:
    return [field.name for field in fields(estimator_class) if field.type is bool]


def find_estimators(output: str, base: type[Estimator] = Estimator) -> Iterator[str]:
    """Yield the names of the built-in estimators that have `output`."""
    for subclass in base.__subclasses__():
        if subclass.__module__ == __name__:
            if not inspect.isabstract(subclass) and output in subclass.outputs:
                yield subclass.__name__
            yield from find_estimators(output, subclass)


@dataclass(frozen=True, repr=False)
class OLS(Estimator):
    """Ordinary least squares.

    Where regressors are constant or collinear, the terms that the window does not identify are NaN.

    Parameters
    ----------
    intercept : bool, default True
        Whether to fit the term ``const``.

    Raises
    ------
    TypeError
        If `intercept` is not a bool.

    Examples
    --------
    >>> from pcareg_accessor import OLS
    >>> from pcareg_accessor.sample import returns
    >>> returns.pcareg.fit(OLS(), "Utils", "MktRF").params.round(3).to_dict()
    {'const': 0.006, 'MktRF': 0.535}
    """

    covariance_types = frozenset({"resampling", "least_squares"})
    color = "#333333"

    def get_solver(self) -> Solver:
        return OLS_SOLVER

    def describe_failure(self, status: str) -> str:
        if status == "singular":
            return "the values of x or y are beyond 1e±140. Rescale them."
        return super().describe_failure(status)


@dataclass(frozen=True, repr=False, kw_only=True)
class TLS(Estimator):
    """Total least squares, which minimises orthogonal distance, and Deming regression.

    Parameters
    ----------
    intercept : bool, default True
        Whether to fit the term ``const``.
    error_ratio : float or mapping, default 1.0
        The variance of the target's error over that of a regressor's. A mapping is by regressor,
        with 1 for those that it omits. ``inf`` marks a regressor as exact.
    scale : bool, default False
        Standardise every column, including the target, within each window.

    Raises
    ------
    TypeError
        If an argument has the wrong type.
    ValueError
        If a ratio is not positive, or `error_ratio` is combined with ``scale=True``.

    Examples
    --------
    >>> from pcareg_accessor import TLS
    >>> TLS(error_ratio={"MktRF": float("inf")})
    TLS(error_ratio={'MktRF': inf})
    """

    error_ratio: ErrorRatio = 1.0
    scale: bool = False

    outputs = REGRESSION_OUTPUTS | _DECOMPOSITION_OUTPUTS | {"eigenvalues", "orthogonal_resid"}
    color = "#D55E00"
    components_include_target = True
    has_fieller_intervals = True
    has_heavy_tails = True

    def __post_init__(self) -> None:
        super().__post_init__()
        ratios: list[object] = [self.error_ratio]
        if hasattr(self.error_ratio, "items"):
            by_regressor = frozendict(self.error_ratio.items())
            object.__setattr__(self, "error_ratio", by_regressor)
            ratios = list(by_regressor.values())
        for ratio in ratios:
            if not is_number(ratio):
                raise TypeError(
                    f"error_ratio must be a number, or a dict of them by regressor, not {ratio!r}."
                )
            if not ratio > 0:
                raise ValueError(f"error_ratio must be above 0, or inf if exact, not {ratio!r}.")
        if self.scale and any(ratio != 1 for ratio in ratios):
            raise ValueError(
                "error_ratio cannot be combined with scale=True, which sets the ratios from each "
                "window's variances. Omit one of them."
            )

    def get_solver(self) -> Solver:
        return TLS_SOLVER

    def get_component_stages(self) -> tuple[Stage, ...]:
        return (tls_components.STAGE,)

    def resolve_labels(self, regressors: Sequence[Hashable]) -> Self:
        if not isinstance(self.error_ratio, Mapping):
            return self
        by_label = dict[Hashable, float](self.error_ratio.items())
        if unknown := [label for label in by_label if label not in regressors]:
            raise build_key_error("error_ratio", unknown[0], "a regressor", regressors)
        ratios = (by_label.get(label, 1.0) for label in regressors)
        return replace(self, error_ratio=dict[Hashable, float](enumerate(ratios)))

    def build_options(self, regressor_count: int) -> SolverOptions:
        """The parameters are the regressors' error deviations, relative to the target's."""
        ratio = self.error_ratio
        ratios = list(ratio.values()) if isinstance(ratio, Mapping) else [ratio] * regressor_count
        noise_scales = np.array(ratios, float) ** -0.5
        intercept, scale = bool(self.intercept), bool(self.scale)
        return SolverOptions(noise_scales, intercept, scale, component_count=regressor_count + 1)

    def describe_failure(self, status: str) -> str:
        if status == "not_unique":
            return "the optimal plane is vertical or not unique. Set error_ratio, or use OLS."
        return super().describe_failure(status)


@dataclass(frozen=True, repr=False)
class ShrinkageEstimator(Estimator):
    """An estimator that has a solution for any regressors, however many or collinear."""

    _: KW_ONLY
    scale: bool = True
    missing: Missing = "drop_rows"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.missing, str) or self.missing not in ("drop_rows", "drop_columns"):
            raise ValueError(
                f'missing must be "drop_rows" or "drop_columns", not {self.missing!r}.'
            )

    @property
    def drops_columns(self) -> bool:
        return self.missing == "drop_columns"

    def build_options(self, regressor_count: int) -> SolverOptions:
        options = super().build_options(regressor_count)
        return options._replace(scale=bool(self.scale), drops_columns=self.drops_columns)

    def describe_failure(self, status: str) -> str:
        if status == "too_few_rows":
            return "add rows"
        subject = "complete regressor" if self.drops_columns else "regressor"
        return f"no {subject} varies, or the values are beyond 1e±140. Check x."


@dataclass(frozen=True, repr=False)
class Ridge(ShrinkageEstimator):
    """Ridge regression: PCR with a soft cut, and no component count to choose.

    Parameters
    ----------
    penalty : float or "gcv", default "gcv"
        The amount added to the diagonal of the regressors' correlation matrix, at least 0. "gcv"
        selects it in each window, by generalised cross-validation.
    intercept : bool, default True
        Whether to fit the term ``const``, which is not penalised.
    scale : bool, default True
        Standardise each regressor within each window. Otherwise they share one scale.
    missing : {"drop_rows", "drop_columns"}, default "drop_rows"
        What a missing value of a regressor excludes from a window: its row or its column.

    Raises
    ------
    TypeError
        If an argument has the wrong type.
    ValueError
        If `penalty` is negative or infinite.

    Examples
    --------
    >>> from pcareg_accessor import Ridge
    >>> from pcareg_accessor.sample import industries, returns
    >>> round(returns.pcareg.fit(Ridge(), "MktRF", industries).penalty, 4)
    0.01
    """

    penalty: Penalty = "gcv"

    outputs = REGRESSION_OUTPUTS | {"penalty"}
    color = "#E69F00"

    def get_solver(self) -> Solver:
        return RIDGE_SOLVER

    def __post_init__(self) -> None:
        super().__post_init__()
        penalty: object = self.penalty
        is_text = isinstance(penalty, str)
        if not (0 <= penalty < np.inf if is_number(penalty) else is_text and penalty == "gcv"):
            raise (ValueError if is_number(penalty) or is_text else TypeError)(
                f'penalty must be a finite number of at least 0, or "gcv", not {penalty!r}.'
            )

    def count_parameters(self, regressor_count: int) -> int:
        return self.intercept + 1

    def build_options(self, regressor_count: int) -> SolverOptions:
        options = super().build_options(regressor_count)
        if self.penalty == "gcv":
            return options._replace(parameters=GCV_PENALTIES)
        # With no penalty the scales do not matter, and equal ones are the most accurate.
        scale = options.scale or self.penalty == 0
        return options._replace(hyperparameter=float(self.penalty), scale=scale)

    def describe_failure(self, status: str) -> str:
        if status == "singular" and self.penalty != "gcv" and self.penalty < 1e-9:
            return 'the regressors are collinear, or none varies. Raise penalty, or use "gcv".'
        return super().describe_failure(status)


@dataclass(frozen=True, repr=False)
class ComponentEstimator(ShrinkageEstimator):
    """An estimator that keeps some components of the regressors."""

    n_components: ComponentCount

    def __post_init__(self) -> None:
        super().__post_init__()
        count: object = self.n_components
        if is_integer(count):
            is_valid = count >= 1
        else:
            is_valid = (
                0 < count < 1 if is_number(count) else isinstance(count, str) and count == "cv"
            )
        if not is_valid:
            raise (ValueError if is_number(count) or isinstance(count, str) else TypeError)(
                "n_components must be an int from 1 to the number of regressors, a fraction of "
                f'their variance between 0 and 1, or "cv", not {count!r}.'
            )

    @property
    def selects_by_resampling(self) -> bool:
        return self.n_components == "cv"

    def count_parameters(self, regressor_count: int) -> int:
        return self.intercept + (int(self.n_components) if is_integer(self.n_components) else 1)

    def build_options(self, regressor_count: int) -> SolverOptions:
        requested, count, variance_fraction = self.n_components, regressor_count, np.inf
        if requested == "cv":
            count = min(count, MAXIMUM_CV_COMPONENTS)
        elif not is_integer(requested):
            variance_fraction = float(requested) * (1 - 1e-12)
        elif requested > count:
            raise ValueError(
                f"n_components={requested} is more than the {count} regressor(s). Use at most "
                f"{count}."
            )
        else:
            count = int(requested)
        options = super().build_options(regressor_count)
        return options._replace(
            joint=self.is_joint,
            hyperparameter=float(count),
            cross_validate=requested == "cv",
            component_count=count,
            variance_fraction=variance_fraction,
        )

    def describe_failure(self, status: str) -> str:
        return {
            "too_few_rows": "lower n_components",
            "not_unique": "the last kept eigenvalue equals the next. Change n_components.",
        }.get(status) or super().describe_failure(status)


@dataclass(frozen=True, repr=False)
class PCR(ComponentEstimator):
    """Principal component regression: OLS on the regressors' leading principal components.

    Parameters
    ----------
    n_components : int, float or "cv"
        A count; a fraction of the regressors' variance to reach; or the count with the least
        held-out error. The last two are selected in each window.
    intercept : bool, default True
        Whether to fit the term ``const``.
    scale : bool, default True
        Standardise the regressors within each window.
    missing : {"drop_rows", "drop_columns"}, default "drop_rows"
        What a missing value of a regressor excludes from a window: its row or its column.

    Raises
    ------
    TypeError
        If an argument has the wrong type.
    ValueError
        If `n_components` is out of range.

    Examples
    --------
    >>> from pcareg_accessor import PCR
    >>> from pcareg_accessor.sample import industries, returns
    >>> returns.pcareg.fit(PCR(0.9), "MktRF", industries).n_components
    6
    """

    outputs = (
        REGRESSION_OUTPUTS | _TRUNCATION_OUTPUTS | {"eigenvalues", "y_explained", "y_loadings"}
    )
    color = "#0072B2"

    def get_solver(self) -> Solver:
        return PCR_SOLVER


@dataclass(frozen=True, repr=False)
class PLSR(ComponentEstimator):
    """Partial least squares: OLS on the components that covary most with the target.

    Parameters
    ----------
    n_components : int, float or "cv"
        A count; a fraction of the regressors' variance to reach; or the count with the least
        held-out error. The last two are selected in each window.
    intercept : bool, default True
        Whether to fit the term ``const``.
    scale : bool, default True
        Standardise the regressors and the targets within each window.
    missing : {"drop_rows", "drop_columns"}, default "drop_rows"
        What a missing value of a regressor excludes from a window: its row or its column.
    joint : bool, default False
        Fit one model to all the targets (PLS2), on the rows where all have a value.

    Raises
    ------
    TypeError
        If an argument has the wrong type.
    ValueError
        If `n_components` is out of range.

    Examples
    --------
    >>> from pcareg_accessor import PLSR
    >>> from pcareg_accessor.sample import factors, industries, returns
    >>> returns.pcareg.fit(PLSR(2, joint=True), industries, factors).params.shape
    (12, 5)
    """

    _: KW_ONLY
    joint: bool = False

    outputs = (
        REGRESSION_OUTPUTS
        | _TRUNCATION_OUTPUTS
        | {"y_explained", "y_loadings", "x_weights", "x_rotations", "y_weights", "y_scores", "vip"}
    )
    color = "#009E73"

    @property
    def is_joint(self) -> bool:
        return bool(self.joint)

    def get_solver(self) -> Solver:
        return JOINT_PLSR_SOLVER if self.joint else PLSR_SOLVER

    def needs_sign_convention(self, target_count: int) -> bool:
        return self.is_joint and target_count > 1  # otherwise the weights point toward the target


@dataclass(frozen=True, repr=False)
class PCA(ComponentEstimator):
    """What ``pca`` fits: the decomposition of PCR, with a target of zeros."""

    outputs = _TRUNCATION_OUTPUTS | {
        *("eigenvalues", "fittedvalues", "resid", "resid_std", "zscore", "predict")
    }
    main_outputs = (
        *("x_loadings", "centres", "scales", "column_resid_std", "eigenvalues", "x_explained"),
    )
    color = PCR.color

    def get_solver(self) -> Solver:
        return PCR_SOLVER

    def get_row_solver(self) -> Solver:
        return WIDE_PCA_SOLVER

    def get_component_stages(self) -> tuple[Stage, ...]:
        return (column_residuals.STAGE,)

    def __post_init__(self) -> None:
        if isinstance(self.n_components, str):
            raise ValueError(
                f"pca has no target, so n_components must be a count or a fraction of the "
                f"variance, not {self.n_components!r}."
            )
        super().__post_init__()
