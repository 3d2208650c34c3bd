"""Read a DataFrame or a Series, and recognise a file that was misread."""

import contextlib
import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype

from ...engine.spec import FloatArray
from ...validation import build_key_error
from ..table import Converter, Field, Table, could_be_time

_NUMERIC_KINDS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
_TEXT_ADVICE = (
    (r".*[;\t|].*", "Its file was not split into columns. Read it with the right sep=."),
    (r"[-+]?[1-9]\d{0,2}(,\d{3})+\.\d+", 'Read its file with thousands=",".'),
    (
        r"[-+]?[\d.]*,[\d,]+([eE][-+]?\d+)?",
        'Read its file with decimal=",", or with thousands="," if the comma groups digits.',
    ),
    (r"[-+]?[\d.]+ ?%", 'Convert it with pd.to_numeric(column.str.rstrip(" %")) / 100.'),
    (
        r"\W?|(?i:n\.?/?[ad]\.?)",
        "If that marks a missing value, list it in na_values= when reading the file.",
    ),
)

# Up to this many columns, reading each is faster than slicing the frame.
_MAXIMUM_SINGLE_READS = 8


class FrameTable(Table):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.index = frame, frame.index.view()

    def list_columns(self) -> list[Hashable]:
        return list(self.frame.columns.tolist())

    def _get_values(self, label: Hashable, argument: str) -> np.ndarray | ExtensionArray:
        """A Series for each column would take a quarter of a small call."""
        return self.frame._get_column_array(_get_column_index(self.frame.columns, label, argument))  # type: ignore[operator, no-any-return]

    def list_dtypes(self, labels: Sequence[Hashable], argument: str) -> list[object]:
        if len(labels) <= _MAXIMUM_SINGLE_READS:
            return [self._get_values(label, argument).dtype for label in labels]
        dtypes = self.frame.dtypes.tolist()
        return [dtypes[i] for i in _get_column_indices(self.frame.columns, labels, argument)]

    def read_columns(
        self, labels: Sequence[Hashable], argument: str, convert: Converter | None = None
    ) -> list[Field]:
        frame, convert = self.frame, convert or convert_to_floats
        if len(labels) > _MAXIMUM_SINGLE_READS:
            block = _read_block(frame, _get_column_indices(frame.columns, labels, argument))
            if block is not None:
                return [Field(labels, block)]
        return [Field([c], convert(self._get_values(c, argument), c)[np.newaxis]) for c in labels]

    def read_labels(
        self, label: Hashable, argument: str, pool_sizes: Mapping[Hashable, int] = frozendict()
    ) -> pd.Index:
        frame, names = self.frame, self.index.names
        if pd.api.types.is_hashable(label) and label in names and label not in frame.columns:
            return self.index.get_level_values(names.index(label))
        return pd.Index(frame.iloc[:, _get_column_index(frame.columns, label, argument)], copy=True)  # type: ignore[no-any-return]

    def iterate_label_columns(self, excluded: Collection[Hashable]) -> Iterator[pd.Index]:
        frame = self.frame
        positions = [i for i, label in enumerate(frame.columns) if label not in excluded]
        if positions and len(frame):
            first_row = frame.iloc[:1].to_numpy(object)[0]
            candidates = (i for i in positions if could_be_time(first_row[i]))
            yield from (pd.Index(frame.iloc[:, i]) for i in candidates)


class SeriesTable(Table):
    def __init__(self, series: pd.Series, label: Hashable) -> None:
        self._series, self._label, self.index = series, label, series.index.view()

    def list_columns(self) -> list[Hashable]:
        return [self._label]

    def list_dtypes(self, labels: Sequence[Hashable], argument: str) -> list[object]:
        return [self._series.dtype] * len(labels)

    def read_columns(
        self, labels: Sequence[Hashable], argument: str, convert: Converter | None = None
    ) -> list[Field]:
        if unknown := [label for label in labels if label not in (self._label,)]:
            raise build_key_error(argument, unknown[0], "the Series' name", [self._label])
        values = (convert or convert_to_floats)(self._series._values, self._label)
        return [Field(labels, values[np.newaxis])]

    def read_labels(
        self, label: Hashable, argument: str, pool_sizes: Mapping[Hashable, int] = frozendict()
    ) -> pd.Index:
        if label not in (names := self.index.names):
            raise build_key_error(argument, label, "an index level", names)
        return self.index.get_level_values(names.index(label))

    def iterate_label_columns(self, excluded: Collection[Hashable]) -> Iterator[pd.Index]:
        return iter(())


def _get_column_index(columns: pd.Index, label: Hashable, argument: str) -> int:
    try:
        index = columns.get_loc(label)
    except KeyError, TypeError, pd.errors.InvalidIndexError:
        raise build_key_error(argument, label, "a column", columns) from None
    if isinstance(index, (int, np.integer)):
        return int(index)
    indices = np.arange(len(columns))[index]
    if columns.nlevels > 1 and not (isinstance(label, tuple) and len(label) == columns.nlevels):
        raise KeyError(
            f"{argument} names {label!r}, which is only part of a column's label. Give all of it, "
            f"as in {columns[indices[0]]!r}, or select that level first."
        )
    if len(indices) > 1:
        raise ValueError(f"The column {label!r} is duplicated. Drop or rename one of them.")
    return int(indices[0])


def _get_column_indices(columns: pd.Index, labels: Sequence[Hashable], argument: str) -> list[int]:
    known = {label: i for i, label in enumerate(columns.tolist())} if columns.is_unique else {}
    return [known[c] if c in known else _get_column_index(columns, c, argument) for c in labels]


def _read_block(frame: pd.DataFrame, indices: list[int]) -> FloatArray | None:
    """Return columns of NumPy dtypes as (column, row), without a copy where pandas allows."""
    is_contiguous = indices == list(range(indices[0], indices[0] + len(indices)))
    selection = slice(indices[0], indices[-1] + 1) if is_contiguous else indices
    with contextlib.suppress(ValueError):  # the frame is not one array
        if (values := np.asarray(frame, copy=False)).dtype == np.float64:
            return values.T[selection]
    block = frame.iloc[:, selection]
    dtypes = set(block.dtypes.tolist())
    if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in dtypes):
        return block.to_numpy(np.float64).T
    return None


def convert_to_floats(values: np.ndarray | ExtensionArray, label: Hashable) -> FloatArray:
    """Convert values of any numeric or boolean dtype, with NaN where one is missing."""
    if values.dtype.kind in "fiub":
        if isinstance(values, np.ndarray):
            return np.asarray(values, np.float64)
        return values.to_numpy(np.float64, na_value=np.nan)
    objects = pd.Series(values).astype(object)
    present = objects.dropna()
    if infer_dtype(present) in _NUMERIC_KINDS:
        return objects.where(objects.notna(), np.nan).to_numpy(np.float64)
    unreadable = present[pd.to_numeric(present.astype(str), errors="coerce").isna()]
    example = (unreadable if len(unreadable) else present).iloc[0]
    advice = (
        "Convert it with pd.to_numeric, or omit it by naming y and x. A column of dates goes in "
        "on= or the index, and one of tickers in groupby. For an indicator of each value, name it "
        'in x after .astype("category"), or under xarray as (dim, pd.Categorical(values)).'
    )
    if isinstance(values, pd.Categorical):
        advice = "Only x can be categorical. Name y and x, or pass it to groupby."
    if isinstance(example, str):
        advice = next(
            (text for pattern, text in _TEXT_ADVICE if re.fullmatch(pattern, example.strip())),
            advice,
        )
    raise NotNumericError(
        f"{label!r} is not numeric: it holds {'text such as ' * isinstance(example, str)}"
        f"{example!r}. {advice}"
    )


def check_separator(frame: pd.DataFrame, argument: str) -> None:
    """A file read with the wrong separator has all of its header in one label."""
    if len(frame.columns) > 1:
        return
    labels = [label for label in (*frame.columns, *frame.index.names) if isinstance(label, str)]
    found = [(label, separator) for label in labels for separator in ";\t|" if separator in label]
    if found and (not frame.shape[1] or frame.dtypes.iloc[0].kind == "O"):
        raise ValueError(
            f"{argument} has the single label {found[0][0]!r}, so its file was not split into "
            f"columns. Read it with sep={found[0][1]!r}."
        )
    if not frame.shape[1]:
        raise ValueError(
            f"{argument} has no columns. If it was read from a file, check sep= in that call."
        )


class NotNumericError(TypeError, ValueError):
    """A target, regressor or weight holds something other than numbers."""
