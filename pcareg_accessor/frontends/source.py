"""`DataSource`: the interface between the estimator methods and one library's data."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple

import pandas as pd
import xarray as xr

from ..estimation.covariance import CovarianceEstimator, Jackknife
from ..estimation.diagnostics import emit_diagnostics
from ..estimation.estimates import Estimates, create_estimates, create_executor
from ..estimation.problem import Labelled, Problem
from ..estimators import Estimator
from ..results.comparison import Comparison, ComparisonOptions
from ..results.fit import Fit
from .variables import Request, Variables


class FitOptions(NamedTuple):
    """The arguments of ``fit`` that do not name data."""

    estimator: Estimator
    covariance: CovarianceEstimator = Jackknife()


def compute_coefficients(problem: Problem, estimator: Estimator) -> Labelled:
    """Return labelled coefficients, with nothing cached or copied."""
    estimates = create_estimates(create_executor(problem), estimator)
    params = estimates.compute_uncached("params")
    emit_diagnostics([estimates])
    return problem.labels.label_array(params, [estimates.terms])


def create_fit(problem: Problem, options: FitOptions) -> Fit:
    problem.check_result_size(len(problem.regressors) + 1)
    estimates = Estimates(create_executor(problem.copy_data()), *options)
    estimates.solve()
    emit_diagnostics([estimates])
    return Fit(estimates)


class DataSource(ABC):
    """Data with any groups and window. A front end implements the three abstract methods."""

    @abstractmethod
    def describe(self) -> str:
        """Return the groups and the window, for ``repr``."""

    @abstractmethod
    def resolve_variables(self, request: Request) -> Variables:
        """Decide the targets and regressors from labels alone."""

    @abstractmethod
    def build_problem(self, variables: Variables) -> Problem:
        """Read the variables as arrays."""

    def assign_values(self, label: Hashable, values: pd.Series | xr.DataArray) -> DataSource:
        """Return the same data with another column. Only a target's source needs this."""
        raise NotImplementedError

    def compute_coefficients(self, variables: Variables, estimator: Estimator) -> object:
        return compute_coefficients(self.build_problem(variables), estimator)

    def create_fit(self, variables: Variables, options: FitOptions) -> object:
        return create_fit(self.build_problem(variables), options)

    def create_comparison(self, variables: Variables, options: ComparisonOptions) -> object:
        return Comparison(self.build_problem(variables), options)
