"""Run the engine, and functions of its outputs, over Dask arrays. Tasks see only NumPy arrays."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import pairwise
from typing import cast

import dask.array as da
import numpy as np

from ..engine.batches import FULL_SLICE, Batch, select_windows
from ..engine.data import Columns, Data, convert_to_slice
from ..engine.program import Program
from ..engine.spec import BoolArray, Bounds, FloatArray, IndexArray, OffsetArray, Result
from ..engine.threads import run_serially
from ..validation import check_weights
from .executors import (
    ArrayFunction,
    Executor,
    Outputs,
    RowMapping,
    Rows,
    collect_outputs,
    select_mapped_rows,
)
from .ragged import check_columns_can_enter
lazy from ..engine import driver


class DaskExecutor(Executor):
    def run_engine(self, program: Program, bounds: Bounds, batch: Batch | None = None) -> Result:
        field_count = len(program.fields)
        stacked = self.map_chunks(
            partial(_run_engine_on_chunk, program, self.problem.regressors),
            bounds,
            field_count + program.with_statuses,
            program.options.joint,
            program.first_target_only,
        )
        statuses = stacked[-1].astype(np.int8) if program.with_statuses else None
        return Result(stacked[:field_count], statuses, None)

    def reserve_cache(self, bytes_per_fit: float) -> bool:
        return True

    def map_chunks(
        self,
        function: Callable[[Bounds, Data], FloatArray],
        bounds: Bounds,
        field_count: int,
        joint: bool,
        first_target_only: bool,
    ) -> FloatArray:
        """Return ``function(bounds, data)``, of shape (field, panel, target, window), lazily.

        Each task gets some windows, and the rows that they span.
        """
        data, window_count = self.problem.data, len(bounds.start)
        target_count = 1 if first_target_only else data.shape[1]
        if not window_count:
            return cast(FloatArray, da.empty((field_count, data.shape[0], target_count, 0)))
        # Results are chunked as the rows are, unless every window starts at the first row.
        cuts, is_every_time = _find_cuts(data, bounds.order), window_count == data.time_count
        if bounds.start[-1] == bounds.start[0]:
            cuts, data = cuts[:0], _limit_history_size(data)
        size = data.member_count
        cuts = cuts // size if is_every_time else bounds.end.searchsorted(cuts, "right")
        chunks = []
        for first, end in pairwise(np.unique([0, *cuts, window_count])):
            rows, local = select_windows(data, bounds, slice(first, end))
            template = np.empty((field_count, 0, target_count, end - first))
            chunks.append(_map_blocks(partial(function, local), rows, [], template, joint))
        result = da.concatenate(chunks, axis=3)
        if not is_every_time:
            result = result.rechunk({3: max(result.chunks[3])})  # Zarr needs even chunks
        return _restore_order(result, bounds.output_indices)

    def map_windows(
        self, function: ArrayFunction, *outputs: Outputs, has_temporaries: bool = False
    ) -> FloatArray:
        arrays = collect_outputs(outputs)
        template = _infer_template(function, None, [array[..., :1] for array in arrays])
        return _map_blocks(function, None, arrays, template, _is_joint(outputs), by_window=True)

    def map_rows(
        self, function: ArrayFunction, mapping: RowMapping, *outputs: Outputs
    ) -> FloatArray:
        all_rows, arrays = self.get_rows(mapping), collect_outputs(outputs)
        order = mapping.order if mapping.rows is None else None
        first_time = all_rows.data.select_rows(slice(all_rows.data.member_count))
        call = partial(_call_on_rows, function, (np.zeros(first_time.shape[2], np.int32), None))
        template = _infer_template(call, first_time, [array[..., :1] for array in arrays])
        edges = np.unique([0, *_find_cuts(all_rows.data, order), all_rows.data.shape[2]]).tolist()
        chunks = []
        for first, end in pairwise(edges if len(edges) > 1 else [0, 0]):
            batch = Batch(FULL_SLICE, FULL_SLICE, slice(first, end))
            rows, windows, _ = select_mapped_rows(mapping, all_rows, batch)
            arrays = collect_outputs(outputs, batch._replace(span=windows))
            call = partial(_call_on_rows, function, rows[1:])
            template = np.broadcast_to(template[..., :1], (*template.shape[:-1], end - first))
            chunks.append(_map_blocks(call, rows.data, arrays, template, _is_joint(outputs)))
        return _restore_order(da.concatenate(chunks, axis=-1), order, mapping.data.member_count)

    def map_groups(
        self,
        function: ArrayFunction,
        mapping: RowMapping | None,
        *outputs: Outputs,
        by_window: bool = False,
        splits_groups: bool = True,
    ) -> FloatArray:
        order, arrays, data = self._get_group_order(), collect_outputs(outputs), None
        call = partial(function, order, None)
        if mapping is not None:
            rows = self.get_rows(mapping)
            call = partial(_call_on_rows, partial(function, order), rows[1:])
            data = rows.data
        template = _infer_template(call, data, arrays)
        first = da.asarray(arrays[0])
        arrays[0] = first.rechunk((*[-1] * (first.ndim - 3), "auto", "auto", -1))
        return _map_blocks(call, data, arrays, template, _is_joint(outputs))


def _is_joint(outputs: Sequence[Outputs]) -> bool:
    return any(source.is_joint for source, _ in outputs)


def _find_cuts(data: Data, order: IndexArray | None) -> OffsetArray:
    """Return the sorted rows at which the first lazy array's chunks end, targets first."""
    arrays: list[object] = [part.values for part in (data.y, *data.parts)]
    chunks = [a.chunks[2] for a in arrays if isinstance(a, da.Array)]
    sizes = next((each for each in chunks if sum(each) == data.time_count), (data.time_count,))
    is_descending = order is not None and len(order) and order[0] > order[-1]
    ends = np.cumsum(sizes[::-1] if is_descending else sizes, dtype=np.int64)
    return ends[:-1] * np.int64(data.member_count)


def _limit_history_size(data: Data) -> Data:
    """Cut arrays that are chunked by time by series instead, so that a history fits in a task."""

    def rechunk(part: Columns) -> Columns:
        values: object = part.values
        if not isinstance(values, da.Array) or values.numblocks[2] == 1:
            return part
        columns = "auto" if part is data.y else -1
        return Columns(values.rechunk(("auto", columns, -1, -1)), part.indices)

    return data.map_parts(rechunk)


def _restore_order(result: da.Array, order: IndexArray | None, size: int = 1) -> FloatArray:
    """Undo a sort of the last axis, which moved runs of `size` entries together."""
    if order is None:
        return cast(FloatArray, result)
    inverse = convert_to_slice(np.argsort(order[::size]).astype(np.int32))
    by_run = result.reshape(*result.shape[:-1], len(order) // size, size)
    return cast(FloatArray, by_run[..., inverse, :].reshape(result.shape))


def _infer_template(
    function: ArrayFunction, data: Data | None, arrays: Sequence[FloatArray]
) -> FloatArray:
    """Return the function's result on ones, for one panel and up to two targets.

    It has the right dtype and leading axes, and one target if the targets share their result.
    """
    samples: list[object] = [
        np.ones((*a.shape[:-3], 1, min(a.shape[-2], 2), a.shape[-1]), a.dtype) for a in arrays
    ]
    if data is not None:
        first_panel = np.zeros(1, np.int32)
        ones = data.map_parts(lambda p: Columns(np.ones((1, p.values.shape[1], 1, 1)), first_panel))
        samples.insert(0, ones.select_series(FULL_SLICE, slice(2)))
    with np.errstate(all="ignore"), run_serially():
        return function(*samples)


def _map_blocks(
    function: ArrayFunction,
    data: Data | None,
    outputs: Sequence[FloatArray],
    template: FloatArray,
    joint: bool,
    by_window: bool = False,
) -> FloatArray:
    """Apply ``function(data, *outputs)`` to each block of panels and targets.

    The result has the `template`'s dtype, leading axes and last axis. Unless `by_window`, a task
    gets the whole of each input's last axis.
    """
    # Each array, and its axes that can hold the panels and the targets.
    arrays = [(da.asarray(a), {"panel": a.ndim - 3, "target": a.ndim - 2}) for a in outputs]
    if by_window:
        arrays = [(array, axes | {"last": array.ndim - 1}) for array, axes in arrays]
    if data is not None:
        arrays += [(da.asarray(part.gather()), {"panel": 0}) for part in data.parts]
        arrays[len(outputs) + len(data.x)][1]["target"] = 1
    # An axis is split as in the array that has the most of it, and among those the most blocks.
    chunks = {
        name: max(
            (a.chunks[axes[name]] for a, axes in arrays if name in axes),
            key=lambda c: (sum(c), len(c)),
        )
        for name in ("panel", "target", "last")[: 2 + by_window]
    }
    target_count = sum(chunks["target"])
    chunks |= {"target": (target_count,)} if joint else {}
    inputs: list[object] = []
    for number, (array, axes) in enumerate(arrays):
        split = {
            axis: name for name, axis in axes.items() if array.shape[axis] == sum(chunks[name])
        }
        # An axis with a name of its own is concatenated, and passed whole to every task.
        names = tuple(split.get(axis, f"{number}-{axis}") for axis in range(array.ndim))
        inputs += [array.rechunk({axis: chunks[name] for axis, name in split.items()}), names]
    leading = {f"leading-{i}": size for i, size in enumerate(template.shape[:-3])}
    # The task rebuilds the data from its blocks, so it needs only their roles and its other fields.
    roles = data and (len(data.x), *data[3:])
    result = da.blockwise(
        partial(_call_on_blocks, function, roles, len(outputs)),
        (*leading, "panel", "target", "last"),
        *inputs,
        new_axes=leading if by_window else leading | {"last": template.shape[-1]},
        adjust_chunks={"target": 1} if template.shape[-2] == 1 < target_count else None,
        concatenate=True,
        align_arrays=False,
        meta=np.empty((0,) * template.ndim, template.dtype),
        token="pcareg",
    )
    return cast(FloatArray, result)


def _call_on_blocks(
    function: ArrayFunction,
    roles: tuple[int, int, int, tuple[int, ...], bool] | None,
    output_count: int,
    *blocks: FloatArray,
) -> FloatArray:
    arguments: list[object] = list(blocks[:output_count])
    if roles is not None:
        part_count = roles[0]
        panels = np.arange(max(map(len, blocks[output_count:])), dtype=np.int32)
        if output_count:
            panels = np.arange(blocks[0].shape[-3], dtype=np.int32)
        parts = [Columns(block, panels % len(block)) for block in blocks[output_count:]]
        y, weights = (*parts[part_count:], None)[:2]
        check_weights(weights and weights.values)
        arguments.insert(0, Data(tuple(parts[:part_count]), cast(Columns, y), weights, *roles[1:]))
    with run_serially():
        return function(*arguments)


def _run_engine_on_chunk(
    program: Program, regressors: Sequence[Hashable], bounds: Bounds, data: Data
) -> FloatArray:
    check_columns_can_enter(regressors, data, bounds, program.options)
    values, statuses, _ = driver.run_engine(data, bounds, program)
    return values if statuses is None else np.concatenate([values, statuses[np.newaxis]])


def _call_on_rows(
    function: ArrayFunction,
    by_row: tuple[IndexArray | None, BoolArray | None],
    data: Data,
    *outputs: FloatArray,
) -> FloatArray:
    return function(Rows(data, *by_row), *outputs)
