"""The Dask expressions of results. This module holds every use of Dask's private API.

Two evaluations of a DataFrame need not have the same row order or partition boundaries, and Dask
optimises each use of it separately. A result is therefore not built from a snapshot of its input.
It is an expression of that input, which builds its tasks only after the optimiser has run, and
which stops the optimiser from giving it another version of the input than ``assign`` gets.
"""

import functools
import uuid
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import dask
import dask.dataframe as dd
import pandas as pd
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._cumulative import CumulativeAggregations
from dask.dataframe.dask_expr._expr import Expr, Filter, Head, Partitions, Tail, are_co_aligned
from dask.task_spec import Alias, Task, TaskRef

type Table = pd.DataFrame | pd.Series
type Frame = dd.DataFrame | dd.Series
type Partition = TaskRef
# Takes a function that adds a task to the graph, and the partitions of each input.
type LayerFunction = Callable[..., Sequence[Partition]]
type AddTask = Callable[..., Partition]
type ResultFunction = Callable[[dd.DataFrame], Frame]
# Takes a partition of rows, and the partitions of a result that hold those rows.
type LookupFunction = Callable[..., Table]


class _Opaque:
    """An operand that Dask neither hashes nor searches for collections."""

    def __init__(self, value: Any) -> None:
        self.value, self._token = value, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token


class _Node(Expr):
    """It reads every column of its inputs, so no projection gives it a narrower version of one."""

    _parameters = ["function", "meta"]  # noqa: RUF012

    @functools.cached_property
    def _meta(self) -> object:
        return self.operand("meta").value

    @property
    def _projection_columns(self) -> list[Hashable]:
        return [label for frame in self.dependencies() for label in frame.columns]


class _Layer(_Node):
    """Tasks over the partitions of the operands that follow its parameters."""

    _parameters = ["function", "meta", "layer_divisions"]  # noqa: RUF012

    def _divisions(self) -> object:
        return self.operand("layer_divisions").value

    def _add_tasks(self, add: AddTask, *inputs: Sequence[Partition]) -> Sequence[Partition]:
        return cast(LayerFunction, self.operand("function").value)(add, *inputs)

    def _layer(self) -> dict[Hashable, object]:
        tasks: dict[Hashable, object] = {}

        def add_task(function: Callable[..., object], *arguments: object) -> Partition:
            key = f"task-{self._name}", len(tasks)
            tasks[key] = Task(key, function, *arguments)
            return TaskRef(key)

        inputs = ([TaskRef(key) for key in frame.__dask_keys__()] for frame in self.dependencies())
        for number, output in enumerate(self._add_tasks(add_task, *inputs)):
            tasks[self._name, number] = Alias((self._name, number), output.key)
        return tasks


class _Deferred(_Node):
    """A result with as many partitions as its input, but rows of its own."""

    _parameters = ["function", "meta", "frame"]  # noqa: RUF012

    def _divisions(self) -> object:
        return (None,) * (self.frame.npartitions + 1)

    def _lower(self) -> object:
        return self.operand("function").value(new_collection(self.frame)).expr


class _FilterBarrier(Filter):
    """Dask moves no filter below an expression that has two. This one keeps every row.

    Otherwise ``sorted[betas > 1]`` would compute `betas` from the rows before they were sorted.
    """

    operation = staticmethod(lambda frame, _: frame)  # type: ignore[assignment]


class _RowLookup(_Layer):
    """A lowered `_RowResult`: the partitions `numbers` of a result, looked up for some rows."""

    _parameters = ["function", "meta", "numbers", "rows", "result", "barrier"]  # noqa: RUF012

    def _divisions(self) -> object:
        return self.rows.divisions

    def _simplify_up(self, parent: Expr, dependents: object) -> Expr | None:
        """``loc`` selects partitions only now, which makes Dask evaluate them again."""
        if not isinstance(parent, Partitions):
            return None
        numbers, rows = self.numbers, Partitions(self.rows, parent.partitions)
        if len(numbers) == self.npartitions:
            numbers = [numbers[number] for number in parent.partitions]
        return cast(Expr, self.substitute_parameters({"rows": rows, "numbers": numbers}))

    def _add_tasks(self, add: AddTask, *inputs: Sequence[Partition]) -> Sequence[Partition]:
        rows, results = inputs[0], [inputs[1][number] for number in self.numbers]
        if len(results) == len(rows):
            return [add(self.function.value, *pair) for pair in zip(rows, results, strict=True)]
        return [add(self.function.value, each, *results) for each in rows]


class _RowResult(_Node, CumulativeAggregations):
    """A result for each of some rows. Dask takes it to be aligned with them, as a cumsum is."""

    _parameters = ["function", "meta", "rows", "frame", "barrier", "selection"]  # noqa: RUF012

    def _divisions(self) -> object:
        return self.rows.divisions

    def _simplify_up(self, parent: Expr, dependents: object) -> Expr | None:
        """Dask may compute the head of a frame by other means, so its rows are looked up."""
        if not isinstance(parent, Head | Tail | Partitions) or self.selection is not None:
            return None
        numbers = range(self.npartitions)
        selected = list(numbers[-1:] if isinstance(parent, Tail) else numbers)
        if isinstance(parent, Partitions):
            selected = list(parent.partitions)
        elif isinstance(parent, Head) and (count := parent.operand("npartitions")) > 0:
            selected = selected[:count]
        rows = parent.substitute_parameters({"frame": self.rows})
        selection = selected, len(numbers), isinstance(parent, Partitions)
        return cast(Expr, self.substitute_parameters({"rows": rows, "selection": selection}))

    def _lower(self) -> object:
        numbers = list(range(count := self.frame.npartitions))
        if self.selection is not None:
            numbers, former_count, is_by_number = self.selection
            if count != former_count:  # Dask has merged the reads of several Parquet files
                clipped = sorted({min(number, count - 1) for number in numbers})
                numbers = list(range(count)) if is_by_number else clipped
        build, look_up = self.operand("function").value
        operands = self.operand("meta"), numbers, self.rows, build(new_collection(self.frame)).expr
        return _RowLookup(_Opaque(look_up), *operands, self.barrier)  # the optimiser runs again


def build_layer(
    function: LayerFunction,
    *inputs: Frame,
    meta: Table | None = None,
    divisions: Sequence[object] | None = None,
) -> Frame:
    """Return the partitions that `function` adds. By default there is one for each input's."""
    divisions = divisions or (None,) * (inputs[0].npartitions + 1)
    operands = function, pd.DataFrame() if meta is None else meta, tuple(divisions)
    return cast(Frame, new_collection(_Layer(*map(_Opaque, operands), *(f.expr for f in inputs))))


def map_partitions(
    function: Callable[..., object], frame: Frame, *shared: Frame, meta: Table | None = None
) -> Frame:
    """Call `function` with each partition, and with the one partition of each of `shared`."""
    return build_layer(functools.partial(_add_partition_tasks, function), frame, *shared, meta=meta)


def _add_partition_tasks(
    function: Callable[..., object], add: AddTask, *inputs: Sequence[Partition]
) -> list[Partition]:
    return [add(function, each, *(shared[0] for shared in inputs[1:])) for each in inputs[0]]


def defer_result(function: ResultFunction, frame: dd.DataFrame, meta: Table) -> Frame:
    """Return ``function(frame)``, which is called once Dask has fixed the frame's partitions."""
    return cast(Frame, new_collection(_Deferred(_Opaque(function), _Opaque(meta), frame.expr)))


def defer_row_result(
    build: ResultFunction,
    look_up: LookupFunction,
    rows: dd.DataFrame,
    frame: dd.DataFrame,
    meta: Table,
) -> Frame:
    """Return ``build(frame)``, so that it can be assigned to `rows`. `frame` adds columns."""
    _check_optimiser()
    return _build_row_result((build, look_up), rows, frame, meta)


def _build_row_result(
    functions: object, rows: dd.DataFrame, frame: dd.DataFrame, meta: Table
) -> Frame:
    barrier = _FilterBarrier(rows.expr, rows.expr)
    result = _RowResult(_Opaque(functions), _Opaque(meta), rows.expr, frame.expr, barrier, None)
    return cast(Frame, new_collection(result))


def have_same_rows(frame: dd.DataFrame, column: dd.Series) -> bool:
    return bool(are_co_aligned(frame.expr, column.expr))


def is_column(frame: dd.DataFrame, values: Frame) -> bool:
    is_named = isinstance(values, dd.Series) and values.name in frame.columns
    return is_named and frame[values.name].expr._name == values.expr._name


@functools.cache
def _check_optimiser() -> None:
    """Refuse a Dask whose optimiser would put results on other rows without an error."""
    table = pd.DataFrame({"a": [2.0, 1.0], "b": 0.0, "c": 0.0})
    source = dd.from_pandas(table, npartitions=2).shuffle("a")
    result = cast(dd.Series, _build_row_result(None, source, source, table["a"][:0]))
    uses = source.assign(result=result)[["a", "result"]], source[result.gt(0)]
    inputs = [[e.frame for e in u.expr.simplify().find_operations(_RowResult)] for u in uses]
    shuffles = [len(list(use.expr.simplify().find_operations(type(source.expr)))) for use in uses]
    is_unchanged = all([e._name for e in found] == [source.expr._name] for found in inputs)
    if not (have_same_rows(source, result) and is_unchanged and shuffles == [1, 1]):
        raise ImportError(
            f"The optimiser of Dask {dask.__version__} does not keep results on their input's rows "
            "in the way that pcareg_accessor relies on. Install an earlier version of Dask."
        )
