"""The covariance estimators: one class for each ``cov_type``, whose fields are its ``cov_kwds``."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import ClassVar

from ..engine.spec import Bounds
from ..estimators import Estimator
from ..validation import check_integer, join_words
from .problem import Problem
from .programs import CovarianceSettings
lazy from ..engine.inference import cluster, hac, jackknife, nonrobust
lazy from ..engine.stages import durbin_watson, statistics

COVARIANCE_ESTIMATORS: dict[str, type[CovarianceEstimator]] = {}


@dataclass(frozen=True)
class CovarianceEstimator(ABC):
    """A subclass that declares a `name` of its own registers itself under it.

    Attributes
    ----------
    name : str
        The value of ``cov_type``.
    family : str
        It applies to the estimators that list this in `Estimator.covariance_types`.
    """

    name: ClassVar[str]
    family: ClassVar[str] = "least_squares"

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        if getattr(COVARIANCE_ESTIMATORS.get(cls.name), "__module__", None) == __name__:
            raise ValueError(
                f"cov_type={cls.name!r} is built in. Give {cls.__name__} another name."
            )
        COVARIANCE_ESTIMATORS[cls.name] = cls

    @property
    def cluster_labels(self) -> list[Hashable]:
        """The columns that a front end reads into `Problem.cluster_codes`."""
        return []

    def check_problem(self, problem: Problem) -> None:
        """Raise an error if the estimator is not valid for this problem."""
        return

    @abstractmethod
    def get_settings(self) -> CovarianceSettings:
        """Return the stages that write the errors and their degrees of freedom, with options."""

    def get_bounds(self, problem: Problem) -> Bounds:
        return problem.schedule.bounds

    def build_statsmodels_arguments(self, problem: Problem, rows: list[int]) -> dict[str, object]:
        """Return the arguments of statsmodels' ``fit`` that come closest, for those input rows."""
        return {"cov_type": "nonrobust" if problem.schedule.bounds.decay_times is None else "HC0"}


class Jackknife(CovarianceEstimator):
    name = "jackknife"
    family = "resampling"

    def get_settings(self) -> CovarianceSettings:
        stages = statistics.STAGE, durbin_watson.STAGE, jackknife.STAGE
        return CovarianceSettings(stages, with_identification=True)

    def get_bounds(self, problem: Problem) -> Bounds:
        return problem.schedule.resampling_bounds


class Nonrobust(CovarianceEstimator):
    name = "nonrobust"

    def get_settings(self) -> CovarianceSettings:
        return CovarianceSettings((statistics.STAGE, nonrobust.STAGE))

    def check_problem(self, problem: Problem) -> None:
        if (window := problem.schedule.window) and window.halflife is not None:
            raise ValueError(
                f'cov_type="nonrobust" underestimates standard errors under the decay of '
                f'{window.description}. Use "jackknife" or "HC0".'
            )


class HC0(CovarianceEstimator):
    name = "HC0"

    def get_settings(self) -> CovarianceSettings:
        return CovarianceSettings((hac.STAGE,))

    def build_statsmodels_arguments(self, problem: Problem, rows: list[int]) -> dict[str, object]:
        return {"cov_type": self.name}


@dataclass(frozen=True)
class HAC(CovarianceEstimator):
    maxlags: int

    name = "HAC"

    def __post_init__(self) -> None:
        check_integer('cov_kwds["maxlags"]', self.maxlags, 0)

    def get_settings(self) -> CovarianceSettings:
        return CovarianceSettings((hac.STAGE,), lag_count=int(self.maxlags))

    def build_statsmodels_arguments(self, problem: Problem, rows: list[int]) -> dict[str, object]:
        return {"cov_type": self.name, "cov_kwds": {"maxlags": self.maxlags}}


@dataclass(frozen=True)
class Cluster(CovarianceEstimator):
    groups: Hashable | list[Hashable]

    name = "cluster"

    def get_settings(self) -> CovarianceSettings:
        return CovarianceSettings((cluster.STAGE,))

    def __post_init__(self) -> None:
        labels = self.cluster_labels
        if not (
            1 <= len(labels) <= 2 and all(isinstance(label, str | int | tuple) for label in labels)
        ):
            raise ValueError(
                'cov_kwds["groups"] must be one column label or a list of two. To cluster by '
                "other values, add them to the data with assign."
            )

    @property
    def cluster_labels(self) -> list[Hashable]:
        return list(self.groups) if isinstance(self.groups, list) else [self.groups]

    def get_bounds(self, problem: Problem) -> Bounds:
        assert problem.cluster_codes is not None
        schedule = problem.schedule
        return schedule.bounds._replace(
            cluster_codes=schedule.row_order.sort(problem.cluster_codes)
        )

    def build_statsmodels_arguments(self, problem: Problem, rows: list[int]) -> dict[str, object]:
        assert problem.cluster_codes is not None
        codes = problem.cluster_codes[:, rows]
        return {
            "cov_type": self.name,
            "cov_kwds": {"groups": codes.T if len(codes) == 2 else codes[0]},
        }


def create_covariance_estimator(
    estimator: Estimator, cov_type: str | None = None, cov_kwds: Mapping[str, object] | None = None
) -> CovarianceEstimator:
    cov_type = Jackknife.name if cov_type is None else cov_type
    valid = [
        name
        for name, kind in COVARIANCE_ESTIMATORS.items()
        if kind.family in estimator.covariance_types
    ]
    if cov_type not in valid:
        choices = join_words((f'"{name}"' for name in valid), "or")
        raise ValueError(f"cov_type must be {choices} for {estimator!r}, not {cov_type!r}.")
    if not isinstance(cov_kwds, Mapping | None):
        raise TypeError(f'cov_kwds must be a dict such as {{"maxlags": 6}}, not {cov_kwds!r}.')
    kind, given = COVARIANCE_ESTIMATORS[cov_type], cov_kwds or {}
    keys = [field.name for field in fields(kind)]
    if unknown := [key for key in given if key not in keys]:
        descriptions = [
            f'cov_type="{name}" takes {join_words((repr(f.name) for f in fields(other)), "and")}'
            for name, other in COVARIANCE_ESTIMATORS.items()
            if fields(other)
        ]
        raise ValueError(
            f'cov_kwds has the key {unknown[0]!r}, which cov_type="{cov_type}" does not take: '
            f"{'; '.join(descriptions)}."
        )
    if missing := [f.name for f in fields(kind) if f.default is MISSING and f.name not in given]:
        raise ValueError(f'cov_type="{cov_type}" needs cov_kwds={{"{missing[0]}": ...}}.')
    return kind(**copy.deepcopy(dict(given)))
