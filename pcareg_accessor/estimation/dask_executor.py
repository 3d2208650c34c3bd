"""Run the engine over Dask arrays. Each task gets some windows, and the rows that they span."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import cast

import dask.array as da
import numpy as np

from ..engine.batches import Batch, select_windows
from ..engine.spec import Bounds, Data, FloatArray, IndexArray, Request, Result
from ..engine.threads import run_serially
from ..validation import check_weights
from .executors import (
    ArrayFunction,
    Executor,
    GroupLayout,
    Outputs,
    RowMapping,
    Rows,
    collect_outputs,
)
lazy from ..engine import driver

type ChunkFunction = Callable[[Data, Bounds], FloatArray]


class DaskExecutor(Executor):
    """Functions of single windows or rows receive Dask arrays, through NumPy's interface."""

    def run_engine(self, request: Request, bounds: Bounds, batch: Batch | None = None) -> Result:
        field_count = len(request.fields)
        stacked = self.map_chunks(
            partial(_run_engine_on_chunk, request),
            bounds,
            field_count + request.with_statuses,
            request.options.joint,
            request.first_target_only,
        )
        statuses = stacked[-1].astype(np.int8) if request.with_statuses else None
        return Result(stacked[:field_count], statuses, None)

    def reserve_cache(self, bytes_per_fit: float) -> bool:
        return True

    def map_windows(
        self, function: ArrayFunction, *outputs: Outputs, has_temporaries: bool = False
    ) -> FloatArray:
        return function(*collect_outputs(outputs))

    def map_rows(
        self, function: ArrayFunction, mapping: RowMapping, *outputs: Outputs
    ) -> FloatArray:
        return function(self.get_rows(mapping), *collect_outputs(outputs))

    def map_groups(
        self,
        function: ArrayFunction,
        mapping: RowMapping | None,
        *outputs: Outputs,
        by_window: bool = False,
        splits_groups: bool = True,
    ) -> FloatArray:
        layout, arrays = self._get_group_layout(), collect_outputs(outputs)
        rows = mapping and self.get_rows(mapping)
        if rows is not None:
            x, y, weights = rows.data
            by_row = [y, x.transpose(1, 0, 2)[:, :, np.newaxis]]
            arrays += by_row if weights is None else [*by_row, weights[:, np.newaxis]]
        output_count = sum(len(names) for _, names in outputs)
        indices = None if rows is None else rows.window_indices
        call = partial(_call_on_histories, function, layout, indices, output_count)
        # One series of NaN gives the leading shape and the dtype.
        sample = call(*(np.full((*a.shape[:-3], 1, 1, a.shape[-1]), np.nan) for a in arrays))
        return _map_whole_series(call, arrays, sample)

    def map_chunks(
        self,
        function: ChunkFunction,
        bounds: Bounds,
        field_count: int,
        joint: bool,
        first_target_only: bool,
    ) -> FloatArray:
        """Return ``function(data, bounds)``, of shape (field, panel, target, window), lazily."""
        x, y, weights = (
            None if array is None else _take_rows(da.asarray(array), bounds.order)
            for array in self.problem.data
        )
        assert x is not None and y is not None
        y = y.rechunk({1: -1}) if joint else y
        window_count = len(bounds.start)
        if not window_count:
            shape = field_count, y.shape[0], 1 if first_target_only else y.shape[1], 0
            return cast(FloatArray, da.empty(shape))
        # Results are chunked as the rows are, unless every window starts at the first row.
        cuts, is_every_row = np.cumsum(y.chunks[2])[:-1], window_count == y.shape[2]
        cuts = cuts if is_every_row else np.searchsorted(bounds.end, cuts, "right")
        if bounds.start[-1] == bounds.start[0]:
            cuts = cuts[:0]
            y = y if joint or y.numblocks[2] == 1 else y.rechunk(("auto", "auto", -1))
        chunks = []
        for first, end in pairwise(np.unique([0, *cuts, window_count])):
            rows, local = select_windows(bounds._replace(order=None), slice(first, end))
            inputs = [y[..., rows].rechunk({2: -1}), "ptr"]
            inputs += [x[..., rows].rechunk((y.chunks[0], -1, -1)), "pkr"]
            if weights is not None:
                inputs += [weights[..., rows].rechunk((y.chunks[0], -1)), "pr"]
            chunk = da.blockwise(
                partial(_call_on_chunk, function, local),
                "fptw",
                *inputs,
                new_axes={"f": field_count, "w": end - first},
                adjust_chunks={"t": 1} if first_target_only else None,
                concatenate=True,
                meta=np.empty((0, 0, 0, 0)),
                token="pcareg",
            )
            chunks.append(chunk)
        result = da.concatenate(chunks, axis=3)
        if not is_every_row:
            result = result.rechunk({3: max(result.chunks[3])})  # Zarr needs even chunks
        indices = bounds.output_indices
        order = None if indices is None else np.argsort(indices).astype(np.int32)
        return cast(FloatArray, _take_rows(result, order))


def _take_rows(array: da.Array, order: IndexArray | None) -> da.Array:
    if order is None:
        return array
    is_reversed = len(order) > 1 and (np.diff(order) == -1).all()
    return array[..., ::-1] if is_reversed else array[..., order]  # type: ignore[no-any-return]


def _run_engine_on_chunk(request: Request, data: Data, bounds: Bounds) -> FloatArray:
    values, statuses, _ = driver.run_engine(data, bounds, request)
    return values if statuses is None else np.concatenate([values, statuses[np.newaxis]])


def _call_on_chunk(
    function: ChunkFunction,
    bounds: Bounds,
    y: FloatArray,
    x: FloatArray,
    weights: FloatArray | None = None,
) -> FloatArray:
    check_weights(weights, "weights")
    with run_serially():
        return function(Data(x, y, weights), bounds)


def _call_on_histories(
    function: ArrayFunction,
    layout: GroupLayout,
    window_indices: IndexArray | None,
    output_count: int,
    *arrays: FloatArray,
) -> FloatArray:
    rows = None
    if len(arrays) > output_count:
        y, x, *weights = arrays[output_count:]
        data = Data(x[:, :, 0].transpose(1, 0, 2), y, weights[0][:, 0] if weights else None)
        rows = Rows(data, window_indices)
    with run_serially():
        return function(layout, rows, *arrays[:output_count])


def _map_whole_series(
    function: ArrayFunction, arrays: Sequence[FloatArray], sample: FloatArray
) -> FloatArray:
    """Apply `function` with each series' whole history in one task."""
    first = da.asarray(arrays[0]).rechunk((*[-1] * (arrays[0].ndim - 3), "auto", "auto", -1))
    panels, targets = first.chunks[-3:-1]
    inputs = []
    for number, array in enumerate(arrays):
        axes = [f"{number}-{axis}" for axis in range(array.ndim)]
        is_by_target = array.shape[-2] == first.shape[-2]
        chunks = (*[-1] * (array.ndim - 3), panels, targets if is_by_target else -1, -1)
        names = (*axes[:-3], "p", "t" if is_by_target else axes[-2], axes[-1])
        inputs += [da.asarray(array).rechunk(chunks), names]
    sizes = *sample.shape[:-3], sample.shape[-1]
    new_axes = {f"out-{axis}": size for axis, size in enumerate(sizes)}
    *leading, last = new_axes
    result = da.blockwise(
        function,
        (*leading, "p", "t", last),
        *inputs,
        new_axes=new_axes,
        concatenate=True,
        meta=np.empty((0,) * sample.ndim, sample.dtype),
        token="pcareg",
    )
    return cast(FloatArray, result)
