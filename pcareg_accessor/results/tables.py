"""Export results as long tables and Datasets, whichever library the data came from."""

import math
from collections.abc import Collection, Hashable, Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.spec import STATUSES
from ..estimation import components, intervals
from ..estimation.estimates import Estimates
from ..estimation.problem import Array, Variable
from ..limits import check_memory
from ..windows.schedule import Schedule

_LONG_OUTPUTS = "params", "nobs", "status", "rsquared"


def build_product_index(indexes: Sequence[pd.Index]) -> pd.Index:
    """Return every combination of labels, with the last index varying fastest."""
    if len(indexes) == 1:
        return indexes[0].view()
    sizes = [len(index) for index in indexes]
    levels, codes, names = list[pd.Index](), list[Array](), list[Hashable]()
    for i, index in enumerate(indexes):
        positions = np.tile(
            np.arange(sizes[i]).repeat(math.prod(sizes[i + 1 :])), math.prod(sizes[:i])
        )
        if isinstance(index, pd.MultiIndex):
            levels.extend(index.levels)
            codes += [level_codes[positions] for level_codes in index.codes]
        else:
            levels.append(index)
            codes.append(positions)
        names.extend(index.names)
    return pd.MultiIndex(levels, codes, names=names, verify_integrity=False)  # type: ignore[arg-type]


def decode_categories(codes: Array, categories: Sequence[str]) -> Array:
    names = np.array(categories, object)
    if isinstance(codes, np.ndarray):
        return names.take(codes)  # type: ignore[arg-type]
    return codes.map_blocks(names.take, dtype=object)


def compute_row_counts(estimates: Estimates) -> Array:
    outputs = estimates.select_outputs("nobs")
    return estimates.executor.map_windows(lambda counts: counts.astype(np.int64), outputs)


def build_window_keys(schedule: Schedule, reserved: Collection[Hashable]) -> pd.DataFrame:
    """Return the group and the time of each window, as columns whose names are not `reserved`."""
    row_order, groups = schedule.row_order, schedule.row_order.groups
    rows = slice(None) if schedule.input_rows is None else schedule.input_rows
    columns: dict[Hashable, pd.Index] = {}
    time_column: dict[Hashable, pd.Index] = {}
    if not schedule.is_full_sample:
        times = schedule.window_times
        labels = (row_order.index[rows] if times is None else times.labels).to_flat_index()
        default_name = "index" if times is None else "time"
        time_column[
            _find_unused_name(
                default_name if labels.name is None else labels.name, reserved, "time"
            )
        ] = labels
    if groups is not None:
        keys = groups.keys.set_names(list(range(groups.keys.nlevels))).to_frame(index=False)
        keys = keys if schedule.is_full_sample else keys.reindex(groups.codes[rows])
        for i, name in enumerate(groups.keys.names):
            taken = {*reserved, *time_column, *columns}
            columns[_find_unused_name(f"group_{i}" if name is None else name, taken, "group")] = (
                pd.Index(keys.iloc[:, i])
            )
    return pd.DataFrame(columns | time_column, pd.RangeIndex(len(schedule)))


def _find_unused_name(name: Hashable, taken: Collection[Hashable], suffix: str) -> Hashable:
    return _find_unused_name(f"{name}_{suffix}", taken, suffix) if name in taken else name


def build_long_table(estimates: Estimates, alpha: float | None) -> pd.DataFrame:
    """Return a row for each window, series and term."""
    problem, series, terms = estimates.problem, estimates.problem.labels.series, estimates.terms
    window_count, rows_per_window = len(problem.schedule), len(series) * len(terms)
    check_memory((64 if alpha is None else 104) * window_count * rows_per_window, "The long table")
    keys = build_window_keys(
        problem.schedule,
        {"term", *_LONG_OUTPUTS, *(series.names if problem.labels.has_series_axis else [])},
    )
    columns = {name: keys[name].array.repeat(rows_per_window) for name in keys}
    for level, name in enumerate(series.names if problem.labels.has_series_axis else []):
        indices = np.tile(np.arange(len(series)).repeat(len(terms)), window_count)
        columns[name] = series.get_level_values(level).array.take(indices)
    columns["term"] = terms.array.take(np.tile(np.arange(len(terms)), window_count * len(series)))
    for name, values in _iterate_long_outputs(estimates, alpha):
        column = np.empty(
            (window_count, len(series), len(terms)), np.int64 if name == "nobs" else values.dtype
        )
        column.T[...] = values.reshape(*values.shape[:-3], len(series), window_count)
        columns[name] = column.ravel()
    columns["status"] = pd.Categorical.from_codes(columns["status"], pd.Index(STATUSES))
    return pd.DataFrame(columns, copy=False)


def _iterate_long_outputs(estimates: Estimates, alpha: float | None) -> Iterator[tuple[str, Array]]:
    for name in _LONG_OUTPUTS:
        yield name, estimates.compute_outputs([name])[0]
    if alpha is not None:
        yield "bse", estimates.compute_outputs(["bse"])[0]
        yield from zip(
            ("lower", "upper"), intervals.compute_intervals(estimates, alpha), strict=True
        )


def build_dataset(estimates: Estimates) -> xr.Dataset:
    estimates.problem.check_result_size(len(estimates.terms) + 4)
    variables = {"params": Variable(estimates.copy_output("params"), [estimates.terms])}
    variables |= {name: Variable(estimates.copy_output(name)) for name in ("rsquared", "ssr")}
    return _assemble_dataset(estimates, variables)


def build_decomposition_dataset(estimates: Estimates) -> xr.Dataset:
    index, terms = components.build_component_index(estimates), estimates.problem.build_terms()
    estimates.problem.check_result_size(len(index) * (len(terms) + 2) + 2)
    names = "eigenvalues", "x_explained"
    variables = {name: Variable(estimates.copy_output(name), [index]) for name in names}
    loadings = components.compute_signed_output(estimates, "x_loadings")
    variables["x_loadings"] = Variable(loadings, [index, terms])
    return _assemble_dataset(estimates, variables)


def _assemble_dataset(estimates: Estimates, variables: dict[str, Variable]) -> xr.Dataset:
    variables["nobs"] = Variable(compute_row_counts(estimates))
    variables["status"] = Variable(decode_categories(estimates.copy_output("status"), STATUSES))
    return estimates.problem.labels.build_dataset(variables)
