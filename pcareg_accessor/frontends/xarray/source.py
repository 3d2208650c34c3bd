"""A Dataset as a `DataSource`."""

import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import pandas as pd
import xarray as xr
lazy import dask.array as da

from ...engine.pairs import build_pair_data
from ...engine.spec import Data, FloatArray
from ...estimation.problem import INTERCEPT_LABEL, Problem
from ...limits import check_shape
from ...validation import build_key_error, format_labels
from ...windows.detection import find_index_times, read_times
from ...windows.row_order import RowOrder
from ...windows.schedule import create_schedule
from ...windows.spec import Window
from ...windows.times import Times
from ..alignment import match_rows
from ..date_columns import check_date_columns, find_undeclared_times
from ..pandas.columns import convert_to_floats
from ..source import DataSource
from ..variables import (
    SLOPE_LABEL,
    Request,
    Variables,
    build_overlap_error,
    check_distinct,
    encode_clusters,
    list_labels,
    resolve_variables,
)
from .labels import DatasetLabels, Regressor, concatenate_columns, get_variable
from .pairs import PAIR_DIM, PairColumns, build_pair_template

type Pool = bool | Hashable | list[Hashable]


@dataclass(frozen=True)
class DatasetSource(DataSource):
    dataset: xr.Dataset
    dim: Hashable = None  # of the window
    window: Window | None = None
    pool: Pool = False

    def __post_init__(self) -> None:
        if self.window is not None:
            check_dimension(self.dataset, self.dim, "The window")

    def describe(self) -> str:
        return f"{self.window.description} along {self.dim!r}" if self.window else ""

    def assign_values(self, label: Hashable, values: pd.Series | xr.DataArray) -> Self:
        return replace(self, dataset=self.dataset.assign({label: xr.DataArray(values)}))

    def resolve_variables(self, request: Request) -> Variables:
        request.check_options("feature_dim", *([] if self.window else ["dim", "on"]))
        options, dataset = request.options.copy(), self.dataset
        options["dim"] = dim = self.dim if self.window else options.get("dim", "time")
        options["on"] = self.window.on if self.window else options.get("on")
        check_dimension(dataset, dim, "dim")
        request, reserved = (
            request._replace(options=options),
            {options.get("weights"), options["on"]},
        )
        if isinstance(request.pairs, str) and request.pairs != "all":
            return self._resolve_pair_dimension(request, request.pairs, reserved)
        return resolve_variables(
            request,
            lambda: [name for name, array in dataset.data_vars.items() if dim in array.dims],
            reserved,
        )

    def _resolve_pair_dimension(
        self, request: Request, pair_dim: Hashable, reserved: set[Hashable]
    ) -> Variables:
        check_dimension(self.dataset, pair_dim, "pairs")
        dims, variables = {pair_dim, request.options["dim"]}, self.dataset.data_vars.items()
        names = [n for n, array in variables if dims <= set(array.dims) and n not in reserved]
        requested = list_labels(request.y, "y") or names
        if len(requested) != 1 or requested[0] not in names or len(dims) == 1:
            raise ValueError(
                f"pairs={pair_dim!r} needs one variable in y that lies along that dimension and "
                f"along time. Those that do are: {format_labels(names) or 'none'}."
            )
        labels = self.dataset.get_index(pair_dim).tolist()
        resolved = resolve_variables(request._replace(y=labels, pairs="all"), list, reserved)
        return resolved._replace(targets=requested, pair_dim=pair_dim)

    def build_problem(self, variables: Variables) -> Problem:
        dataset, options, pairs = self.dataset, variables.options, variables.pairs
        dim, weights_label = options["dim"], options.get("weights")
        row_order = _build_row_order(dataset, dim, options["on"], self.window is not None)
        undeclared_times = None if row_order.times else self._inspect_dates(variables, row_order)
        x_arrays = self._read_regressors(variables, row_order)
        y_arrays = [get_variable(dataset, name, "y") for name in variables.targets]
        weight_arrays = (
            [] if weights_label is None else [get_variable(dataset, weights_label, "weights")]
        )
        pair_columns = None if pairs is None else PairColumns(variables.targets, variables.pair_dim)
        if pair_columns is not None and pairs is not None:
            _check_reserved_names(
                {*dataset.dims, *dataset.coords} - {variables.pair_dim},
                [PAIR_DIM, "target", "regressor"],
            )
            if any(variables.pair_dim in array.dims for array in weight_arrays):
                raise ValueError(f"A pair's weights must not vary along {variables.pair_dim!r}.")
            columns = pair_columns.read(dataset)
            x_arrays = y_arrays = [build_pair_template(columns, pairs).rename(SLOPE_LABEL)]
        labels = self._build_labels(variables, row_order, x_arrays, y_arrays, weight_arrays)
        schedule = replace(labels.schedule, undeclared_times=undeclared_times)
        labels = replace(labels, schedule=schedule, pair_columns=pair_columns)

        panel_dims = labels.panel_dims[pairs is not None :]
        weights = labels.flatten_rows(weight_arrays[0], panel_dims) if weight_arrays else None
        if pairs is None:
            x, target_dims = (
                labels.stack_regressors(x_arrays),
                labels.target_dims[not variables.is_single_target :],
            )
            parts = [labels.flatten_rows(array, panel_dims, target_dims) for array in y_arrays]
            y = concatenate_columns(parts) if parts else np.zeros_like(x[:, :1])
            data = _unify_array_types(Data(x, y, weights))
        else:
            by_column = replace(labels, sizes=labels.sizes | {PAIR_DIM: columns.sizes[PAIR_DIM]})
            y = by_column.flatten_rows(columns, [PAIR_DIM], panel_dims)
            _, y, weights = _unify_array_types(Data(y, y, weights))
            data = build_pair_data(y, weights, pairs)
        row_sizes = {name: labels.sizes[name] for name in (dim, *labels.pool_dims)}
        clusters = encode_clusters(
            [
                _read_labels(dataset, name, row_sizes, 'cov_kwds["groups"]')
                for name in variables.cluster_labels
            ]
        )
        terms = [term for regressor in labels.regressors for term in regressor.terms]
        problem = Problem(data, terms, schedule, labels, cluster_codes=clusters)
        problem.check_values(weights_label, variables.drops_columns)
        return problem

    def _inspect_dates(self, variables: Variables, row_order: RowOrder) -> Times | None:
        """Check any variables that hold dates, and return those that order a whole sample."""
        if not (self.window or variables.implied or variables.resamples):
            return None
        dim, weights_label = variables.options["dim"], variables.options.get("weights")
        named = {*variables.targets, *variables.regressors, weights_label} - {*variables.implied}
        columns = [
            pd.Series(variable.values, name=name)
            for name, variable in self.dataset.variables.items()
            if variable.dims == (dim,) and not variable.chunks and name not in (*named, dim)
        ]
        check_date_columns(row_order, columns, set(variables.implied), self.window is not None)
        return None if self.window else find_undeclared_times(columns)

    def _list_pool_dims(self, candidates: list[Hashable]) -> list[Hashable]:
        if isinstance(self.pool, bool):
            return [name for name in candidates if self.pool and name != PAIR_DIM]
        pool_dims = list_labels(self.pool, "pool")
        for name in set(pool_dims).difference(candidates):
            raise build_key_error("pool", name, "a dimension of the series", candidates)
        return pool_dims

    def _build_labels(
        self,
        variables: Variables,
        row_order: RowOrder,
        x_arrays: list[xr.DataArray],
        y_arrays: list[xr.DataArray],
        weight_arrays: list[xr.DataArray],
    ) -> DatasetLabels:
        """Give each dimension its role: rows, regressors, panels or targets."""
        dim, feature_dim = variables.options["dim"], variables.options.get("feature_dim")
        arrays, targets = [*y_arrays, *x_arrays, *weight_arrays], variables.targets
        sizes = {name: size for array in arrays for name, size in array.sizes.items()}
        others = [name for name in sizes if name not in (dim, feature_dim)]
        pool_dims = self._list_pool_dims(others)
        for array in (*x_arrays, *y_arrays):
            if {dim, *pool_dims}.isdisjoint(array.dims):
                raise ValueError(f"{array.name!r} does not vary along {dim!r}. Omit it.")
        regressors = _describe_regressors(x_arrays, [*y_arrays, *weight_arrays], feature_dim)
        rows_per_time = math.prod(sizes[name] for name in pool_dims)
        check_shape(sum(len(each.terms) for each in regressors), len(row_order) * rows_per_time)
        is_paired = variables.pairs is not None
        target_dim = [] if variables.is_single_target or is_paired else ["target"]
        _check_reserved_names(sizes, ["term", "method", "component", *target_dim])
        # A dimension of x or the weights needs moments of its own; one of y alone does not.
        others = sorted((n for n in others if n not in pool_dims), key=lambda n: n != PAIR_DIM)
        shared_dims = {name for array in (*x_arrays, *weight_arrays) for name in array.dims}
        panel_dims = [name for name in others if variables.joint or name in shared_dims]
        # A result's variables are named like the regressors, which may be coordinates.
        result_names = {INTERCEPT_LABEL, *variables.regressors}.difference(sizes)
        coords = _merge_coordinates(arrays).drop_vars(result_names, errors="ignore")
        if self.window is not None and self.window.pool:
            rows = np.arange(len(row_order)).repeat(rows_per_time)
            times = row_order.times or Times(pd.RangeIndex(len(row_order)))
            row_order = RowOrder.from_labels(row_order.index[rows], times.take(rows))
        advice = (
            f"Drop the repeats with drop_duplicates({dim!r}), give tickers a dimension of their "
            "own with set_index and unstack, or pass pool=True for one model of all."
        )
        return DatasetLabels(
            schedule=create_schedule(row_order, self.window, advice),
            dim=dim,
            dim_order=(*sizes, *target_dim),
            panel_dims=tuple(panel_dims),
            target_dims=(*target_dim, *(name for name in others if name not in panel_dims)),
            sizes={
                dim: self.dataset.sizes[dim],
                **sizes,
                **dict.fromkeys(target_dim, len(targets)),
            },
            coords=coords.assign_coords(target=targets) if target_dim else coords,
            name=targets[0] if targets else None,
            regressors=regressors,
            feature_dim=feature_dim,
            pool_dims=tuple(pool_dims),
            pair_columns=None,
        )

    def _read_regressors(self, variables: Variables, row_order: RowOrder) -> list[xr.DataArray]:
        dataset, external = self.dataset, variables.external_regressors
        if external is None:
            return [get_variable(dataset, name, "x") for name in variables.regressors]
        aligned = _align_external(external, dataset, variables.options["dim"], row_order)
        for name in set(variables.targets).intersection(variables.regressors, dataset.variables):
            if aligned[name].chunks is None and aligned[name].variable.equals(
                dataset[name].variable
            ):
                raise build_overlap_error(name)
        return [aligned[name] for name in variables.regressors]


def check_dimension(dataset: xr.Dataset, dim: Hashable, argument: str) -> None:
    if dim not in dataset.dims:
        raise build_key_error(argument, dim, "a dimension", dataset.dims)


def _merge_coordinates(arrays: list[xr.DataArray]) -> xr.Dataset:
    """Where the arrays' coordinates differ, the earlier array's are kept."""
    variables = {n: c for array in arrays[::-1] for n, c in array.coords.variables.items()}
    indexes = {n: i for array in arrays[::-1] for n, i in array.xindexes.items()}
    return xr.Coordinates(variables, indexes).to_dataset()


def _check_reserved_names(names: Collection[Hashable], reserved: list[str]) -> None:
    for name in filter(names.__contains__, reserved):
        raise ValueError(f"Results use {name!r} as a name of their own. Rename it in the data.")


def _read_labels(
    dataset: xr.Dataset, name: Hashable, row_sizes: dict[Hashable, int], argument: str
) -> pd.Index:
    """Return a variable's label for each row."""
    array = get_variable(dataset, name, argument)
    if not array.dims or not row_sizes.keys() >= set(array.dims):
        raise ValueError(
            f"{argument}={name!r} must lie along {format_labels(row_sizes)} alone, not "
            f"{array.dims}."
        )
    if len(row_sizes) == 1:
        return array.to_index().rename(name)
    values = array.variable.to_base_variable().set_dims(row_sizes).values
    return cast(pd.Index, pd.Index(values.ravel(), name=name))


def _build_row_order(dataset: xr.Dataset, dim: Hashable, on: Hashable, windowed: bool) -> RowOrder:
    index = dataset.get_index(dim)
    if on is not None:
        return RowOrder.from_labels(
            index, read_times(_read_labels(dataset, on, {dim: len(index)}, "on"), repr(on))
        )
    return RowOrder.from_labels(index, find_index_times(index, [], windowed))


def _align_external(
    x: pd.DataFrame | xr.Dataset, dataset: xr.Dataset, dim: Hashable, row_order: RowOrder
) -> xr.Dataset:
    """Return external regressors on the dataset's own times and other coordinates."""
    if isinstance(x, pd.DataFrame):
        index, x = (
            x.index,
            xr.Dataset({name: (dim, convert_to_floats(x[name], name)) for name in x.columns}),
        )
    else:
        check_dimension(x, dim, "x")
        index = x.get_index(dim)
    indices = match_rows(
        row_order, index, has_row_numbers=isinstance(row_order.index, pd.RangeIndex)
    )
    x = x.drop_vars([name for name, c in x.coords.items() if dim in c.dims]).isel({dim: indices})
    x = x.where(xr.DataArray(indices >= 0, dims=[dim])) if (indices < 0).any() else x
    return x.reindex(
        {d: dataset.indexes[d] for d in x.indexes if d in dataset.indexes and d in x.dims}
    )


def _describe_regressors(
    x_arrays: list[xr.DataArray], other_arrays: list[xr.DataArray], feature_dim: Hashable
) -> list[Regressor]:
    featured = [array for array in x_arrays if feature_dim in array.dims]
    if feature_dim is not None and not featured:
        dims = format_labels({d: None for array in x_arrays for d in array.dims})
        raise ValueError(f"feature_dim={feature_dim!r} is not a dimension of x, which has {dims}.")
    for array in other_arrays:
        if feature_dim in array.dims:
            raise ValueError(
                f"Only x may have feature_dim={feature_dim!r}, but {array.name!r} does."
            )
    regressors = []
    for array in x_arrays:
        terms = [array.name]
        if feature_dim in array.dims:
            terms = array.get_index(feature_dim).tolist()
            if len(featured) > 1 or any(other.name in terms for other in x_arrays):
                terms = [f"{array.name}[{term}]" for term in terms]
            check_distinct(terms, "feature_dim")
        regressors.append(Regressor(array.name, terms, feature_dim in array.dims))
    return regressors


def _unify_array_types(data: Data) -> Data:
    """If any array is lazy, make all of them lazy."""
    if all(array is None or isinstance(array, np.ndarray) for array in data):
        return data
    return Data(
        *(cast(FloatArray, array if array is None else da.asarray(array)) for array in data)
    )
