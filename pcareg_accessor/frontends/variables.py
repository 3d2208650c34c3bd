"""Decide which columns or variables a call means as its targets and regressors."""

import math
import reprlib
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple, TypedDict, cast

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.spec import IndexArray
from ..limits import check_memory
from ..results.lookup import is_label_list
from ..validation import format_labels

type ExternalData = pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset
type LabelSelection = Hashable | Iterable[Hashable]
type Pairs = Iterable[tuple[Hashable, Hashable]] | Hashable
type Regressors = LabelSelection | ExternalData

SLOPE_LABEL = "slope"  # the regressor of any pair
EXTERNAL_TYPES = (pd.Series, pd.DataFrame, xr.DataArray, xr.Dataset)


class DataOptions(TypedDict, total=False, closed=True):
    """The keyword arguments that name parts of the data."""

    weights: Hashable
    on: Hashable
    dim: Hashable
    feature_dim: Hashable


class Request(NamedTuple):
    """The data that a call names, as given."""

    y: LabelSelection
    x: Regressors
    options: DataOptions
    joint: bool = False
    has_target: bool = True
    resamples: bool = False  # it cuts blocks of rows, so a column of dates matters
    cluster_labels: Sequence[Hashable] = ()
    drops_columns: bool = False
    pairs: Pairs = None

    def check_options(self, *allowed: str) -> None:
        for name in self.options.keys() - {"weights", *allowed}:
            hint = " It belongs to the window." if name in ("on", "dim", "min_periods") else ""
            raise TypeError(f"This call takes no argument {name!r}.{hint}")


class Variables(NamedTuple):
    """A `Request` with every label explicit."""

    targets: list[Hashable]
    is_single_target: bool  # named by a label, not by a list
    regressors: list[Hashable]
    external_regressors: pd.DataFrame | xr.Dataset | None  # where they are, if not in the data
    options: DataOptions
    joint: bool
    implied: list[Hashable]  # the targets or regressors that the call did not name
    resamples: bool
    cluster_labels: Sequence[Hashable]
    drops_columns: bool
    pairs: IndexArray | None = None  # (pair, 2) indices in `targets`; there are then no regressors
    pair_dim: Hashable = None  # under xarray, the dimension that `pairs` indexes instead


def resolve_variables(
    request: Request,
    list_available: Callable[[], Iterable[Hashable]],
    reserved: Collection[Hashable],
) -> Variables:
    """`reserved` labels have another role, and are never implied."""
    y, x = request.y, request.x
    if isinstance(y, EXTERNAL_TYPES):
        raise TypeError(
            f"y must name columns of the data, and is a {type(y).__name__}. Add it to the data "
            "with assign, and name it."
        )
    taken = {*reserved, *request.cluster_labels}
    if request.pairs is not None:
        return _resolve_pairs(request, lambda: [c for c in list_available() if c not in taken])
    if y is None and x is None and request.has_target:
        raise TypeError("Name the targets in y, the regressors in x, or both.")
    targets, external = list_labels(y, "y"), _convert_external(x)
    regressors = list_labels(x if external is None else list(external), "x")
    has_implied_targets = y is None and request.has_target
    remaining = []
    if has_implied_targets or x is None:
        taken.update(targets, regressors)
        remaining = [label for label in list_available() if label not in taken]
        targets, regressors = (
            (remaining, regressors) if has_implied_targets else (targets, remaining)
        )
    elif external is None:
        for label in set(regressors).intersection(targets):
            raise build_overlap_error(label)
    if not targets and request.has_target:
        raise ValueError(
            "There is no target. Name one in y. A column that is labelled like one in x is never "
            "an implied target."
        )
    if not regressors:
        raise ValueError("There is no regressor. Name one in x.")
    is_single_target = not request.has_target or (y is not None and not is_label_list(y))
    return Variables(
        targets,
        is_single_target,
        regressors,
        external,
        request.options,
        request.joint,
        remaining,
        request.resamples,
        request.cluster_labels,
        request.drops_columns,
    )


def _resolve_pairs(request: Request, available: Callable[[], list[Hashable]]) -> Variables:
    y, given, is_all = (
        request.y,
        request.pairs,
        isinstance(request.pairs, str) and request.pairs == "all",
    )
    if request.x is not None or (y is not None and not is_all):
        raise TypeError('pairs names the regressors, so omit x. Give y only with pairs="all".')
    if request.joint:
        raise ValueError("A joint model needs several targets, and a pair has one. Omit joint.")
    if is_all:
        columns = available() if y is None else list_labels(y, "y")
        pairs = list_all_pairs(len(columns))
    else:
        listed = list(cast(Iterable[Sequence[Hashable]], given)) if is_label_list(given) else []
        if not listed or not all(isinstance(p, tuple | list) and len(p) == 2 for p in listed):
            raise TypeError(
                f'pairs must be "all" or a list such as [("KO", "PEP")], not {reprlib.repr(given)}.'
            )
        check_distinct(list(map(tuple, listed)), "pairs")
        for target, regressor in listed:
            if target == regressor:
                raise ValueError(f"pairs has {target!r} as both a target and its regressor.")
        indices = {label: i for i, label in enumerate(dict.fromkeys(chain(*listed)))}
        columns, pairs = (
            list(indices),
            np.array([[indices[a], indices[b]] for a, b in listed], np.int32),
        )
    implied = columns if is_all and y is None else []
    return Variables(
        columns,
        False,
        [],
        None,
        request.options,
        False,
        implied,
        request.resamples,
        request.cluster_labels,
        False,
        pairs,
    )


def list_all_pairs(column_count: int) -> IndexArray:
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


def _convert_external(x: Regressors) -> pd.DataFrame | xr.Dataset | None:
    if isinstance(x, pd.Series):
        return x.to_frame("x" if x.name is None else x.name)
    if isinstance(x, xr.DataArray):
        name = "x" if x.name is None else x.name
        return x.drop_vars([name], errors="ignore").to_dataset(name=name)
    return x if isinstance(x, pd.DataFrame | xr.Dataset) else None


def list_labels(labels: object, argument: str) -> list[Hashable]:
    if labels is None:
        return []
    if not is_label_list(labels):
        return [labels]
    if isinstance(labels, set | dict) or getattr(labels, "ndim", 1) != 1:
        raise TypeError(
            f"{argument} must be a label or a list of labels, not a {type(labels).__name__}."
        )
    listed = list(
        labels.tolist() if hasattr(labels, "tolist") else cast(Iterable[Hashable], labels)
    )
    check_distinct(listed, argument)
    return listed


def check_distinct(labels: Collection[Hashable], argument: str) -> None:
    if len(set(labels)) < len(labels):
        repeated = [label for label, count in Counter(labels).items() if count > 1]
        raise ValueError(
            f"{argument} has {format_labels(repeated)} more than once. Drop or rename the "
            "duplicates."
        )


def encode_clusters(columns: Sequence[pd.Series | pd.Index]) -> IndexArray | None:
    """Return integer codes as (clustering, row)."""
    for values in columns:
        if values.hasnans:
            raise ValueError(
                f'cov_kwds["groups"] names {values.name!r}, which has missing values. Drop those '
                "rows."
            )
    return np.array([pd.factorize(values)[0] for values in columns], np.int32) if columns else None
