"""Decide from labels alone what a call means as its targets, regressors and weights."""

import math
import reprlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from pandas.api.types import is_hashable

from ..engine.spec import IndexArray
from ..estimation.covariance import CovarianceEstimator
from ..estimators import Estimator
from ..limits import check_memory
from ..results.lookup import is_label_list
from ..validation import build_key_error, format_labels
from .categories import Encoding
from .pandas.table import FrameTable, check_separator
from .table import Table
from .xarray.table import XarrayTable

type ExternalData = pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset | NDArray[np.generic]
type LabelSelection = Hashable | Iterable[Hashable]
type Pairs = Iterable[tuple[Hashable, Hashable]] | Hashable
type Values = Hashable | ExternalData  # of one term, or the weights
type Regressors = Values | Iterable[Values] | Mapping[Hashable, Values] | Mapping[str, Values]

LABELLED_TYPES = (pd.Series, pd.DataFrame, xr.DataArray, xr.Dataset)
_DATA_TYPES = (*LABELLED_TYPES, np.ndarray)


class DataOptions(TypedDict, total=False, closed=True):
    """The keyword arguments that name parts of the data."""

    weights: Values
    on: Hashable
    dim: Hashable
    feature_dim: Hashable


class Arguments(NamedTuple):
    """The data that a call names, as given."""

    y: LabelSelection
    x: Regressors
    options: DataOptions
    pairs: Pairs = None


class Methods(NamedTuple):
    """What a call will fit. `covariance` is None if it cannot give standard errors."""

    estimators: Sequence[Estimator]
    covariance: CovarianceEstimator | None = None

    @property
    def has_target(self) -> bool:
        return all("params" in estimator.outputs for estimator in self.estimators)

    @property
    def is_joint(self) -> bool:
        return any(estimator.is_joint for estimator in self.estimators)

    @property
    def drops_columns(self) -> bool:
        return any(estimator.drops_columns for estimator in self.estimators)

    @property
    def needs_time(self) -> bool:
        """Whether a whole sample needs its time too: to cut blocks, or to find sparse rows."""
        resamples = any(estimator.selects_by_resampling for estimator in self.estimators)
        return bool(self.covariance) or resamples or self.drops_columns

    @property
    def cluster_labels(self) -> list[Hashable]:
        return self.covariance.cluster_labels if self.covariance else []


class Input(NamedTuple):
    """Some regressors, or the weights."""

    terms: list[Hashable]
    labels: list[Hashable]  # in `data`
    data: ExternalData | None = None  # None for columns of the call's own data
    is_by_target: bool = False  # `data` has one term, with a column for each target
    encodings: Mapping[Hashable, Encoding] = frozendict()  # of the categorical ones, by term


class Variables(NamedTuple):
    """`Arguments` with every label explicit."""

    targets: list[Hashable]
    is_single_target: bool  # named by a label, not by a list
    inputs: list[Input]
    weights: Input | None
    implied: Sequence[Hashable]  # the targets or regressors that the call did not name
    options: DataOptions  # without the weights, and with the window's `on`
    pairs: IndexArray | None = None  # (pair, 2) indices in `targets`; there are then no inputs
    pair_dim: Hashable = None  # under xarray, the dimension that `pairs` indexes instead

    @property
    def all_inputs(self) -> list[Input]:
        return self.inputs if self.weights is None else [*self.inputs, self.weights]

    def replace_inputs(self, all_inputs: list[Input]) -> Variables:
        if self.weights is None:
            return self._replace(inputs=all_inputs)
        return self._replace(inputs=all_inputs[:-1], weights=all_inputs[-1])

    def list_own_labels(self) -> list[Hashable]:
        """Return the numeric columns that the call reads from its own data."""
        return [*self.targets, *chain(*(i.labels for i in self.all_inputs if i.data is None))]


def resolve_variables(
    table: Table, arguments: Arguments, methods: Methods, keys: Sequence[Hashable]
) -> Variables:
    """`keys` name the group keys, which are never implied."""
    y, x, options, pairs = arguments
    if isinstance(y, LABELLED_TYPES):
        raise TypeError(
            f"y must name columns of the data, and is a {type(y).__name__}. Add it to the data "
            "with assign, and name it."
        )
    options, has_target = options.copy(), methods.has_target
    given = options.pop("weights", None)
    weights = None if given is None else describe_values("weights", given, "weights")

    def list_unused_columns(*used: Hashable) -> list[Hashable]:
        excluded = {*used, *keys, *methods.cluster_labels, options.get("on")}
        if weights is not None and _is_own_column(table, weights, "weights"):
            excluded.update(weights.labels)
        return [label for label in table.list_columns() if label not in excluded]

    if pairs is not None:
        unused = list_unused_columns() if y is None else []
        return _resolve_pairs(table, arguments, Variables([], False, [], weights, unused, options))
    if y is None and x is None and has_target:
        raise TypeError("Name the targets in y, the regressors in x, or both.")
    targets, inputs, implied = list_labels(y, "y"), _list_inputs(table, x), []
    if y is None and has_target:
        renamed = (
            i.labels for i in inputs if i.labels != i.terms and _is_own_column(table, i, "x")
        )
        targets = implied = list_unused_columns(*chain(*(i.terms for i in inputs), *renamed))
    elif x is None:
        unused = list_unused_columns(*targets)
        dtypes = zip(unused, table.list_dtypes(unused, "x"), strict=True)
        implied = [label for label, dtype in dtypes if not isinstance(dtype, pd.CategoricalDtype)]
        inputs = [Input(implied, implied)]
    elif both := [c for i in inputs if i.data is None for c in {*i.labels}.intersection(targets)]:
        raise build_overlap_error(both[0])
    if not targets and has_target:
        raise ValueError(
            "There is no target. Name one in y. A column that is labelled like one in x is never "
            "an implied target."
        )
    if not inputs or not inputs[0].terms:
        raise ValueError("There is no regressor. Name one in x.")
    if x is not None:
        inputs = _encode_categories(table, inputs, methods)
    is_single_target = not has_target or (y is not None and not is_label_list(y))
    return Variables(targets, is_single_target, inputs, weights, implied, options)


def _encode_categories(table: Table, inputs: list[Input], methods: Methods) -> list[Input]:
    """Give each categorical regressor its `Encoding`."""
    encoded, is_first = [], True
    for item in inputs:
        encodings = {}
        for term, dtype in zip(item.terms, _list_dtypes(table, item), strict=False):
            if type(dtype) is pd.CategoricalDtype:
                has_baseline = _has_intercept(methods, term) or not is_first
                encodings[term], is_first = Encoding(dtype.categories, has_baseline), False
        encoded.append(item._replace(encodings=frozendict(encodings)) if encodings else item)
    return encoded


def _has_intercept(methods: Methods, term: Hashable) -> bool:
    if len(flags := {bool(estimator.intercept) for estimator in methods.estimators}) > 1:
        raise ValueError(
            f"{term!r} is categorical, so its terms depend on intercept=, which differs between "
            "the methods. Pass a Fit for each method that has no intercept."
        )
    return flags.pop()


def _list_dtypes(table: Table, item: Input) -> list[object]:
    """Return each term's dtype, or nothing for an input that cannot be categorical."""
    data = item.data
    if data is None:
        return table.list_dtypes(item.labels, "x")
    if isinstance(data, pd.DataFrame):
        if item.is_by_target and any(isinstance(d, pd.CategoricalDtype) for d in data.dtypes):
            raise TypeError(
                f"x[{item.terms[0]!r}] has a column for each target, so it cannot be categorical. "
                "Use a long frame with groupby, or convert numbers with .astype(float)."
            )
        return FrameTable(data).list_dtypes(item.labels, "x")
    if isinstance(data, xr.Dataset):
        return [data.variables[label].dtype for label in item.labels]
    return [data.dtype]


def _is_own_column(table: Table, item: Input, argument: str) -> bool:
    """Return whether an input is columns of the data, and not just named like one."""
    data = item.data
    if not isinstance(data, pd.Series | xr.DataArray) or data.name not in table.list_columns():
        return data is None
    if isinstance(data.dtype, pd.CategoricalDtype):
        return True
    given = data.data if isinstance(data, xr.DataArray) else data.to_numpy(float, na_value=np.nan)
    if isinstance(table, XarrayTable) and table.variables[data.name].data is given:
        return True
    own = table.read_columns([data.name], argument)[0].values
    if not (table.has_values and isinstance(own, np.ndarray) and isinstance(given, np.ndarray)):
        raise ValueError(
            f"{argument} has values named like the column {data.name!r}, and lazy values cannot be "
            f"compared. If they are that column, pass {data.name!r}. Otherwise rename them."
        )
    if own.size != given.size:
        return False
    own, given = (np.sort(np.asarray(values, float), axis=None) for values in (own, given))
    return np.array_equal(own, given, equal_nan=True)


def _list_inputs(table: Table, x: Regressors) -> list[Input]:
    if x is None or isinstance(x, str):
        return [] if x is None else [Input([x], [x])]
    if isinstance(x, pd.DataFrame | xr.Dataset):
        if isinstance(x, pd.DataFrame):
            check_separator(x, "x")
        labels = list_labels(x.columns if isinstance(x, pd.DataFrame) else list(x), "x")
        return [Input(labels, labels, x)]
    if isinstance(x, pd.Series | xr.DataArray):
        return [describe_values(get_term(x), x, "x")]
    if isinstance(x, np.ndarray) and _holds_values(table, x):
        terms: list[Hashable] = [f"x{j + 1}" for j in range(x.shape[1] if x.ndim > 1 else 1)]
        return [Input(terms, terms, x)]
    if isinstance(x, pd.Categorical):
        raise TypeError("A Categorical has no name or index for x. Wrap it in a Series.")
    if isinstance(x, Mapping):
        return [describe_values(term, values, f"x[{term!r}]") for term, values in x.items()]
    inputs, items = [], _list_items(x, "x")
    if wrong := [i for i in items if not (isinstance(i, _DATA_TYPES) or is_hashable(i))]:
        raise TypeError(
            f"x must be labels, a NumPy array, a pandas or xarray object, or a list or dict of "
            f"those, but it holds a {type(wrong[0]).__name__} that is no label."
        )
    for is_label, run in groupby(items, lambda item: not isinstance(item, _DATA_TYPES)):
        if is_label:
            inputs.append(Input(labels := list(run), labels))
        else:
            inputs += map(_describe_named_series, run)
    check_distinct([term for each in inputs for term in each.terms], "x")
    return inputs


def _describe_named_series(item: object) -> Input:
    if not isinstance(item, pd.Series | xr.DataArray) or item.name is None:
        raise TypeError(
            f"A list in x takes labels and named Series, not a {type(item).__name__} with no name. "
            'Name each term in a dict, as in x={"market": values}.'
        )
    return describe_values(get_term(item), item, "x")


def _holds_values(table: Table, array: NDArray[np.generic]) -> bool:
    """Return whether an array in `x` holds regressors, and not their labels."""
    if array.ndim != 1 or array.dtype.kind not in "fiub":
        return array.ndim != 1
    columns = set(table.list_columns())
    are_labels = len(columns.intersection(array[: len(columns)].tolist())) == len(array) > 0
    if are_labels and len(array) == len(table.index):
        raise ValueError(
            "x has a number for each row, and each is also a column's label. For labels pass "
            "x.tolist(), and for one regressor x[:, None]."
        )
    return not are_labels


def get_term(values: pd.Series | xr.DataArray) -> Hashable:
    """A result's variable cannot be named like one of its coordinates."""
    if isinstance(values, xr.DataArray) and values.name in values.coords:
        return f"{values.name}_slope"
    return "x" if values.name is None else values.name


def describe_values(term: Hashable, values: Values, argument: str) -> Input:
    """Return the input of one term, or of the weights."""
    if isinstance(values, pd.Series | xr.DataArray):
        return Input([term], [term if values.name is None else values.name], values)
    if isinstance(values, pd.DataFrame):
        return Input([term], [], values, True)
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return Input([term], [term], values)
    if not is_hashable(values):
        raise TypeError(
            f"{argument} must be a label, a Series, a DataArray, a one-dimensional array or a "
            f"DataFrame with a column for each target, not a {type(values).__name__}."
        )
    return Input([term], [values])


def _resolve_pairs(table: Table, arguments: Arguments, variables: Variables) -> Variables:
    """`variables.implied` is every unused column."""
    y, given = arguments.y, arguments.pairs
    is_text = isinstance(given, str)
    if arguments.x is not None or (y is not None and not is_text):
        raise TypeError('pairs names the regressors, so omit x. Give y only with pairs="all".')
    columns = list(variables.implied) if y is None else list_labels(y, "y")
    if is_text and given == "all":
        return variables._replace(targets=columns, pairs=_list_all_pairs(len(columns)))
    if isinstance(given, str) and table.dim is not None:
        if (labels := table.get_dim_labels(given)) is None:
            raise build_key_error("pairs", given, "a dimension", ["all"])
        names = [f.labels[0] for f in table.read_columns(columns, "y") if given in f.dims]
        if len(names) != 1 or (y is not None and len(columns) != 1):
            raise ValueError(
                f"pairs={given!r} needs one variable in y that lies along that dimension and along "
                f"time. Those that do are: {format_labels(names) or 'none'}."
            )
        pairs = _list_all_pairs(labels if isinstance(labels, int) else len(labels))
        return variables._replace(targets=names, implied=[], pairs=pairs, pair_dim=given)
    listed = list(cast(Iterable[Sequence[Hashable]], given)) if is_label_list(given) else []
    if not listed or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in listed):
        raise TypeError(
            f'pairs must be "all" or a list such as [("KO", "PEP")], not {reprlib.repr(given)}.'
        )
    check_distinct(list(map(tuple, listed)), "pairs")
    if repeated := [target for target, regressor in listed if target == regressor]:
        raise ValueError(f"pairs has {repeated[0]!r} as both a target and its regressor.")
    indices = {label: i for i, label in enumerate(dict.fromkeys(chain(*listed)))}
    pairs = np.array([[indices[a], indices[b]] for a, b in listed], np.int32)
    return variables._replace(targets=list(indices), implied=[], pairs=pairs)


def _list_all_pairs(column_count: int) -> IndexArray:
    """Return each unordered pair of indices, with the lower one first."""
    if column_count < 2:
        raise ValueError(f"Pairs need at least two columns, not {column_count}.")
    pair_count = math.comb(column_count, 2)
    check_memory(128 * pair_count, f"The labels of {pair_count:,} pairs", "Name fewer in y.")
    return np.array(np.triu_indices(column_count, 1), np.int32).T


def build_pair_index(columns: pd.Index, pairs: IndexArray) -> pd.MultiIndex:
    names = ["target", "regressor"]
    return pd.MultiIndex([columns, columns], pairs.T, names=names, verify_integrity=False)  # type: ignore[arg-type, list-item]


def build_overlap_error(label: Hashable) -> ValueError:
    return ValueError(f"{label!r} is both a target and a regressor. Remove it from x or y.")


def _list_items(items: object, argument: str) -> list[Any]:
    if not is_label_list(items):
        return [items]
    if isinstance(items, set | dict) or getattr(items, "ndim", 1) != 1:
        raise TypeError(
            f"{argument} must be a label or a list of labels, not a {type(items).__name__}."
        )
    return list(items.tolist() if hasattr(items, "tolist") else cast(Iterable[object], items))


def list_labels(labels: object, argument: str) -> list[Hashable]:
    if labels is None or isinstance(labels, str):
        return [] if labels is None else [labels]
    listed = _list_items(labels, argument)
    check_distinct(listed, argument)
    return listed


def check_distinct(labels: Collection[Hashable], argument: str) -> None:
    if len(set(labels)) < len(labels):
        repeated = [label for label, count in Counter(labels).items() if count > 1]
        raise ValueError(
            f"{argument} has {format_labels(repeated)} more than once. Drop or rename the "
            "duplicates."
        )
