"""A new estimator, covariance type, window type or front end needs no edit to the package."""

from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import oracles
import pcareg_accessor.dask  # noqa: F401
from extensions import diagonal_solver, inflation_stage
from pcareg_accessor import OLS, PCR, Estimator
from pcareg_accessor.engine import driver
from pcareg_accessor.engine.spec import SolverOptions
from pcareg_accessor.estimation import covariance
from pcareg_accessor.frontends.base import EstimatorMethods
from pcareg_accessor.frontends.pandas.source import FrameSource
from pcareg_accessor.frontends.source import DataSource
from pcareg_accessor.frontends.table import Field, Table
from pcareg_accessor.windows import indexers
from samples import X, Y, assert_close, convert_to_dataset, make_returns


@dataclass(frozen=True, repr=False)
class Diagonal(Estimator):
    shrinkage: float = 0.5

    def get_solver(self):
        return diagonal_solver.SOLVER

    def build_options(self, regressor_count):
        return SolverOptions(np.array([self.shrinkage]), intercept=self.intercept)


def fit_diagonal(x, y):
    slopes = np.array([0.5 * np.polyfit(column, y, 1)[0] for column in x.T])
    return np.array([y.mean() - x.mean(axis=0) @ slopes, *slopes])


def test_new_estimator_has_every_feature():
    frame, estimator = make_returns(), Diagonal()
    rolling = frame.pcareg.rolling(60)
    fit = rolling.fit(estimator, "p", X)

    def compute_reference(x, y, *_):
        params = fit_diagonal(x, y)
        blocks = oracles.list_jackknife_blocks(y - params[0] - x @ params[1:], np.ones(60), False)
        refits = [fit_diagonal(np.delete(x, block, 0), np.delete(y, block)) for block in blocks]
        return [params, np.sqrt((len(blocks) - 1) * np.var(refits, axis=0))]

    params, errors = np.split(
        oracles.map_windows(frame, OLS(), "p", X, compute_reference, 8, window=60), 2, 1
    )
    assert_close(fit.params, params)
    assert_close(
        fit.predict()[1:], params[:-1, 0] + (params[:-1, 1:] * frame[X][1:].to_numpy()).sum(axis=1)
    )
    assert_close(fit.bse, errors)
    assert_close(fit.plot(bands=True).lines[0].get_ydata(), params[:, 1])
    comparison = rolling.compare("p", X, estimators={"diagonal": estimator}, check=5)
    assert_close(comparison.params["diagonal"], params)
    assert "diagonal: Diagonal()" in comparison.summary()
    assert len(comparison.plot.errors().lines) == 2
    lazy = dd.from_pandas(frame, npartitions=3).pcareg.rolling(60).fit(estimator, "p", X)
    assert_close(lazy.params.compute(), params)
    chunked = (
        convert_to_dataset(frame).chunk(time=40).pcareg.rolling(time=60).fit(estimator, "ret", X)
    )
    assert_close(chunked.bse["a"].sel(ticker="p"), errors[:, 1])


@pytest.mark.parametrize("row_count", [90, 200_000], ids=["one task", "threads"])
def test_exception_in_a_solver_propagates(row_count):
    frame = make_returns().sample(row_count, replace=True, random_state=0, ignore_index=True)
    with pytest.raises(ValueError, match="shrinkage is negative"):
        frame.pcareg.rolling(60).fit(Diagonal(-1.0), "p", X)


def test_subclass_inherits_outputs():
    class CustomPCR(PCR):
        pass

    actual, expected = (make_returns().pcareg.fit(kind(2), Y, X) for kind in (CustomPCR, PCR))
    assert actual.params.equals(expected.params)
    assert actual.x_loadings.equals(expected.x_loadings)


def test_new_covariance_type(monkeypatch):
    monkeypatch.setattr(covariance, "COVARIANCE_ESTIMATORS", dict(covariance.COVARIANCE_ESTIMATORS))

    class DoubledHC0(covariance.HC0):
        name = "doubled"

        def get_settings(self):
            settings = super().get_settings()
            return settings._replace(stages=(*settings.stages, inflation_stage.STAGE))

    class UnnamedHC0(covariance.HC0):
        get_settings = DoubledHC0.get_settings

    with pytest.raises(ValueError, match="built in"):
        type("Renamed", (covariance.HC0,), {"name": "HC0"})
    assert covariance.COVARIANCE_ESTIMATORS["HC0"] is covariance.HC0

    rolling = make_returns().pcareg.rolling(30)
    doubled, plain = (rolling.fit(OLS(), Y, X, cov_type=name) for name in ("doubled", "HC0"))
    assert_close(doubled.bse, 2 * plain.bse)
    with pytest.raises(ValueError, match='"jackknife" for PCR'):
        rolling.fit(PCR(1), Y, X, cov_type="doubled")


def test_new_window_type(monkeypatch):
    monkeypatch.setattr(indexers, "_INDEXER_CLASSES", list(indexers._INDEXER_CLASSES))

    class LatestHalfIndexer(indexers.WindowIndexer):
        @classmethod
        def parse_argument(cls, window, closed):
            return cls(closed=closed) if window == "half" else None

        def get_window_bounds(self, row_order):
            end = np.arange(1, len(row_order) + 1, dtype=np.int32)
            return (end + row_order.group_starts) // 2, end

    class ShiftedIndexer(indexers.RowCountIndexer):
        def get_window_bounds(self, row_order):
            raise AssertionError("a subclass replaced the built-in window")

    frame = make_returns()
    assert frame.pcareg.rolling(30).ols("p", X)[29:].notna().all(axis=None)
    actual = frame[::-1].pcareg.rolling("half").ols("p", X)[::-1]
    expected = [frame[end // 2 : end].pcareg.ols("p", X) for end in range(39, 91)]
    assert_close(actual[38:], expected)
    assert actual[:38].isna().all(axis=None)


def test_new_front_end():
    class RecordTable(Table):
        def __init__(self, records):
            self.records, self.index = records, pd.RangeIndex(len(records))

        def list_columns(self):
            return list(self.records.dtype.names)

        def read_columns(self, labels, argument):
            return [Field([label], self.records[label][np.newaxis]) for label in labels]

        def read_labels(self, label, argument, pool_sizes=None):
            return pd.Index(self.records[label], name=label)

        def iterate_label_columns(self, excluded):
            return (self.read_labels(c, "on") for c in self.list_columns() if c not in excluded)

    class RecordSource(DataSource):
        def __init__(self, records):
            self.records = records

        def describe(self):
            return "records"

        def open_table(self, options):
            return RecordTable(self.records)

        def create_labels(self, description):
            return FrameSource(pd.DataFrame()).create_labels(description)

    frame = make_returns().sample(frac=1, random_state=0)
    methods, expected = EstimatorMethods(RecordSource(frame.to_records())), frame.pcareg
    assert_close(methods.fit(OLS(), Y, X).bse, expected.fit(OLS(), Y, X).bse)
    assert_close(methods.ols(Y, frame[X].sort_index(), on="time"), expected.ols(Y, X))
    with pytest.raises(ValueError, match="has no finite value"):
        methods.ols(Y, frame["a"] * np.nan, on="time")


def test_common_attributes_take_two_engine_passes(monkeypatch):
    requests, run_engine = [], driver.run_engine
    monkeypatch.setattr(driver, "run_engine", lambda *a: requests.append(a) or run_engine(*a))
    fit = make_returns().pcareg.rolling(30).fit(PCR(2), Y, X)
    _ = fit.params, fit.nobs, fit.status, fit.rsquared, fit.zscore()
    assert len(requests) == 2
