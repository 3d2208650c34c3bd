"""Give each named dimension its role, and arrange fields as the engine's columns."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..engine.data import Columns
from ..limits import check_memory
from ..validation import build_key_error
from .table import Field
from .variables import list_labels

TARGET_DIM, PAIR_DIM = "target", "pair"  # of a list of targets, and of pairs

type Pool = bool | Hashable | list[Hashable]


class Dimensions(NamedTuple):
    """The dimensions besides the time. A DataFrame has at most TARGET_DIM or PAIR_DIM."""

    sizes: dict[Hashable, int]
    panel_dims: tuple[Hashable, ...] = ()  # along which the regressors or the weights vary
    target_dims: tuple[Hashable, ...] = ()  # along which only the targets do
    pool_dims: tuple[Hashable, ...] = ()  # a row is a time and a position along each of these
    feature_dim: Hashable = None  # each position is a regressor

    def count_positions(self, dims: Sequence[Hashable]) -> int:
        return math.prod(self.sizes[dim] for dim in dims) if dims else 1

    @property
    def member_count(self) -> int:
        return self.count_positions(self.pool_dims)


def assign_dimensions(
    y: Field, inputs: Sequence[Field], feature_dim: Hashable, pool: Pool, joint: bool
) -> Dimensions:
    """`inputs` are the regressors and any weights. A `joint` model spans only TARGET_DIM."""
    if not y.dims and isinstance(pool, bool) and not any(item.dims for item in inputs):
        return Dimensions({})
    sizes = _collect_sizes([y, *inputs])
    if y.pair_indices is not None:
        sizes[PAIR_DIM] = len(y.pair_indices)
    others = [dim for dim in sizes if dim != feature_dim]
    listed = None if y.labels else y.dims[0]  # TARGET_DIM or PAIR_DIM, which replace the labels
    candidates = [dim for dim in others if dim != listed]
    pool_dims = candidates * pool if isinstance(pool, bool) else list_labels(pool, "pool")
    if unknown := [dim for dim in pool_dims if dim not in candidates]:
        raise build_key_error("pool", unknown[0], "a dimension of the series", candidates)
    input_dims = {dim for item in inputs for dim in item.dims}
    if joint and listed in input_dims - {None}:
        raise ValueError(
            "A joint model needs several targets with the same regressors and weights. Omit joint."
        )
    others = [dim for dim in others if dim not in pool_dims]
    panel_dims = [dim for dim in others if dim in input_dims or (joint and dim != listed)]
    target_dims = [dim for dim in others if dim not in panel_dims]
    return Dimensions(sizes, (*panel_dims,), (*target_dims,), (*pool_dims,), feature_dim)


def _collect_sizes(fields: Sequence[Field]) -> dict[Hashable, int]:
    return {dim: n for f in fields for dim, n in zip(f.dims, f.values.shape[1:], strict=False)}


def stack_fields(fields: Sequence[Field]) -> Field:
    """Return one field with the columns of all, broadcast to the dimensions of all."""
    if len(fields) == 1:
        return fields[0]
    sizes = _collect_sizes(fields)
    shape, parts = (*sizes.values(), max(f.values.shape[-1] for f in fields)), []
    for item in fields:
        values = item.values
        if item.dims != (*sizes,) or values.shape[1:] != shape:
            own_axes = [1 + item.dims.index(dim) for dim in sizes if dim in item.dims]
            key = [slice(None) if dim in item.dims else np.newaxis for dim in sizes]
            values = values.transpose(0, *own_axes, values.ndim - 1)[:, *key]
            values = np.broadcast_to(values, (len(values), *shape))
        parts.append(values)
    labels = [label for item in fields for label in item.labels]
    if all(isinstance(values, np.ndarray) for values in parts):
        check_memory(8 * len(labels) * math.prod(shape), "A copy of the targets")
    return Field(labels, np.concatenate(parts), (*sizes,), any(f.has_rows for f in fields))


def arrange_field(item: Field, dimensions: Dimensions, column_dims: Sequence[Hashable]) -> Columns:
    """Return a field as (stored panel, column, time, member). It is not copied for each panel."""
    values, panel_dims, pool_dims = item.values, dimensions.panel_dims, dimensions.pool_dims
    if not item.dims:
        panel_count = dimensions.count_positions(panel_dims)
        return Columns(values[np.newaxis, :, :, np.newaxis], np.zeros(panel_count, np.int32))
    axes = {dim: axis for axis, dim in enumerate(item.dims, 1)}
    panels, columns, members = (
        [axes[dim] for dim in dims if dim in axes] for dims in (panel_dims, column_dims, pool_dims)
    )
    groups = panels, [0, *columns], [values.ndim - 1], members
    shape = [math.prod([values.shape[axis] for axis in group]) for group in groups]
    own_sizes = [values.shape[axes[dim]] if dim in axes else 1 for dim in panel_dims]
    values = values.transpose([axis for group in groups for axis in group])
    if 0 < len(members) < len(pool_dims):  # one stride cannot step through the members otherwise
        values = values[..., *(slice(None) if dim in axes else np.newaxis for dim in pool_dims)]
        pool_shape, shape[3] = [dimensions.sizes[dim] for dim in pool_dims], dimensions.member_count
        values = np.broadcast_to(values, (*values.shape[: -len(pool_dims)], *pool_shape))
        if isinstance(values, np.ndarray):
            check_memory(values.nbytes, f"A copy of {item.labels[0]!r} for each pooled row")
    indices = np.arange(shape[0], dtype=np.int32).reshape(own_sizes)
    if item.pair_indices is not None:
        indices = indices.take(item.pair_indices, axis=0)
    if indices.shape != (panel_shape := tuple(dimensions.sizes[dim] for dim in panel_dims)):
        indices = np.broadcast_to(indices, panel_shape)
    return Columns(values.reshape(shape), indices.ravel())
