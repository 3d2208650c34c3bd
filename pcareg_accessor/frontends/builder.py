"""The one path from a source's labels to a `Problem` of arrays: align, validate and schedule."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..engine.data import Columns, Data
from ..engine.spec import IndexArray
from ..estimation.problem import Problem
from ..estimation.ragged import apply_column_rules
from ..limits import check_memory, check_shape
from ..validation import check_weights, format_labels
from ..windows.row_order import RowOrder
from ..windows.schedule import Schedule, create_schedule
from . import time_search
from .alignment import Aligner
from .categories import check_indicators
from .dimensions import (
    PAIR_DIM,
    TARGET_DIM,
    Dimensions,
    arrange_field,
    assign_dimensions,
    stack_fields,
)
from .missing_regressors import check_regressors
from .source import DataSource, Description, Regressor
from .table import Field, Table, count_indicators
from .variables import Methods, Variables, build_overlap_error, check_distinct

SLOPE_LABEL = "slope"  # the regressor of any pair


def build_problem(
    source: DataSource, table: Table, variables: Variables, methods: Methods, validate: bool = True
) -> Problem:
    """Read a call's variables. Without `validate`, the table is only a part of the input."""
    on, feature_dim = variables.options.get("on"), variables.options.get("feature_dim")
    time_count, is_paired = len(table.index), variables.pairs is not None
    targets = table.read_columns(variables.targets, "pairs" if is_paired else "y")
    y = _stack_targets(targets, variables, time_count)
    times = source.find_times(table, on)
    row_order = RowOrder.from_labels(table.index, times, source.find_groups())

    target_labels = [] if is_paired else variables.targets
    aligner = Aligner(table, row_order, target_labels, y.dims, on, validate)
    x = _read_regressors(aligner, y, variables)
    weights = _read_weights(aligner, variables, [y, *x])

    regressors = []
    if feature_dim is not None:
        regressors = _list_regressors(y, x, weights, feature_dim, aligner)
    terms = [t for r in regressors for t in r.terms] or [t for item in x for t in item.labels]
    dimensions = assign_dimensions(y, x + weights, feature_dim, source.pool, methods.is_joint)
    member_count = dimensions.member_count
    check_shape(len(terms), time_count * member_count)
    if table.dim is not None:
        _check_rows_vary([*x, *targets], table.dim, dimensions)
    schedule = _build_schedule(source, table, row_order, variables, methods, member_count)

    y_columns = arrange_field(y, dimensions, dimensions.target_dims)
    x_columns = [arrange_field(item, dimensions, [feature_dim]) for item in x]
    if is_paired:  # both sides read one array, which a Fit then copies only once
        x_columns = [Columns(y_columns.values, x_columns[0].indices)]
    weight_columns = arrange_field(weights[0], dimensions, []) if weights else None
    data = Data(
        tuple(x_columns), y_columns, weight_columns, time_count, member_count, count_indicators(x)
    )

    description = Description(table, variables, schedule, dimensions, terms, regressors)
    clusters = _encode_clusters(table, methods.cluster_labels, dimensions)
    problem = Problem(data, terms, schedule, source.create_labels(description), clusters, validate)
    if data.indicator_counts:
        check_distinct(terms, "x")
        check_indicators(problem, [pair for i in variables.inputs for pair in i.encodings.items()])
    drops_columns = methods.drops_columns
    if validate and not is_paired:
        check_regressors(problem, bool(targets), drops_columns)
    return apply_column_rules(problem, methods.is_joint) if drops_columns else problem


def _read_regressors(aligner: Aligner, y: Field, variables: Variables) -> list[Field]:
    if variables.pairs is not None:
        return [y._replace(labels=[SLOPE_LABEL], pair_indices=variables.pairs[:, 1])]
    x = []
    for item in variables.inputs:
        check_shape(len(item.terms), 0)  # before any column is converted
        for term, encoding in item.encodings.items():
            encoding.check_size(term)
        fields = aligner.read_input(item, "x")
        if item.data is not None and aligner.validate and {*item.terms} & {*variables.targets}:
            _check_overlap(aligner.table, fields, variables.targets)
        x += fields
    return x


def _read_weights(aligner: Aligner, variables: Variables, others: Sequence[Field]) -> list[Field]:
    """Return one field, or none."""
    if variables.weights is None:
        return []
    (weights,) = aligner.read_input(variables.weights, "weights")
    if variables.pair_dim in weights.dims:
        raise ValueError(f"A pair's weights must not vary along {variables.pair_dim!r}.")
    if not weights.has_rows and (new := set(weights.dims).difference(*(f.dims for f in others))):
        raise ValueError(
            f"weights lies along {format_labels(new)}, which y and x lack, and not along "
            f"{aligner.table.dim!r}. Rename its dimension."
        )
    if isinstance(weights.values, np.ndarray):  # each task checks its own lazy weights
        check_weights(weights.values, (variables.weights.labels or ["weights"])[0])
    return [weights]


def _stack_targets(targets: Sequence[Field], variables: Variables, row_count: int) -> Field:
    """Return one field, in which a list of targets, or the pairs, are the first dimension."""
    if not targets:  # a decomposition is solved as a regression of zeros
        return Field([None], np.zeros((1, row_count)))
    y, pairs = stack_fields(targets), variables.pairs
    if variables.is_single_target:
        return y
    if variables.pair_dim is not None:
        dims = tuple(dim for dim in y.dims if dim != variables.pair_dim)
        y = Field([], np.moveaxis(y.values[0], y.dims.index(variables.pair_dim), 0), dims)
    if (listed := TARGET_DIM if pairs is None else PAIR_DIM) in y.dims:
        raise ValueError(f"Results use {listed!r} as a name of their own. Rename it in the data.")
    indices = None if pairs is None else pairs[:, 0]
    return Field([], y.values[np.newaxis], (listed, *y.dims), y.has_rows, indices)


def _check_overlap(table: Table, fields: Sequence[Field], targets: Sequence[Hashable]) -> None:
    """An outside regressor may be named like a target, unless it is that target."""
    regressors = {c: v for f in fields for c, v in zip(f.labels, f.values, strict=False)}
    for label in regressors.keys() & targets:
        (own,), values = table.read_columns([label], "y")[0].values, regressors[label]
        is_loaded = isinstance(own, np.ndarray) and isinstance(values, np.ndarray)
        if is_loaded and values.size and np.array_equal(own, values, equal_nan=True):
            raise build_overlap_error(label)


def _check_rows_vary(fields: Sequence[Field], dim: Hashable, dimensions: Dimensions) -> None:
    pool_dims = set(dimensions.pool_dims)
    if constant := [
        item for item in fields if not item.has_rows and pool_dims.isdisjoint(item.dims)
    ]:
        raise ValueError(f"{constant[0].labels[0]!r} does not vary along {dim!r}. Omit it.")


def _list_regressors(
    y: Field, x: list[Field], weights: list[Field], feature_dim: Hashable, aligner: Aligner
) -> list[Regressor]:
    if feature_dim not in (dims := {dim: None for item in x for dim in item.dims}):
        raise ValueError(
            f"feature_dim={feature_dim!r} is not a dimension of x, which has "
            f"{format_labels(dims) or 'none'} besides the rows."
        )
    if any(feature_dim in item.dims for item in (y, *weights)):
        argument = "y" if feature_dim in y.dims else "weights"
        raise ValueError(f"Only x may have feature_dim={feature_dim!r}, but {argument} does.")
    features = aligner.get_labels(feature_dim).tolist()
    check_distinct(features, "feature_dim")
    named = [(name, feature_dim in item.dims) for item in x for name in item.labels]
    # A feature's own label is its term, unless two terms would then be the same.
    is_qualified = sum(flag for _, flag in named) > 1 or any(name in features for name, _ in named)
    regressors = []
    for name, has_features in named:
        terms = [f"{name}[{feature}]" for feature in features] if is_qualified else features
        regressors.append(Regressor(name, terms if has_features else [name], has_features))
    return regressors


def _build_schedule(
    source: DataSource,
    table: Table,
    row_order: RowOrder,
    variables: Variables,
    methods: Methods,
    member_count: int,
) -> Schedule:
    window, dates = source.window, []
    needs_time = window is None and methods.needs_time
    if row_order.times is None and (window or variables.implied or needs_time):
        named = set(variables.list_own_labels()).difference(variables.implied)  # so never dates
        excluded = named.union(source.key_names if window else ())
        dates = time_search.list_date_columns(table, excluded)
        time_search.check_date_columns(dates, row_order, set(variables.implied), bool(window))
    if source.pool is not False:
        byte_count = 16 * len(row_order) * member_count
        check_memory(byte_count, "The labels of the pooled rows", "Pool fewer, or use Dask.")
        row_order = row_order.repeat_rows(member_count)
    schedule = create_schedule(row_order, window, source.duplicate_advice)
    if not (needs_time and dates):
        return schedule
    times, error = time_search.choose_undeclared_times(dates, source.key_names)
    return replace(schedule, undeclared_times=times, time_error=error)


def _encode_clusters(
    table: Table, labels: Sequence[Hashable], dimensions: Dimensions
) -> IndexArray | None:
    """Return integer codes as (clustering, row)."""
    if not labels:
        return None
    argument, sizes = 'cov_kwds["groups"]', {d: dimensions.sizes[d] for d in dimensions.pool_dims}
    codes = np.array([pd.factorize(table.read_labels(c, argument, sizes))[0] for c in labels])
    if len(incomplete := np.flatnonzero((codes < 0).any(axis=1))):
        raise ValueError(
            f"{argument} names {labels[incomplete[0]]!r}, which has missing values. Drop them."
        )
    return codes.astype(np.int32)
