"""Identify each row by its group and time, so that no result is put on another row in silence."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from .expressions import Table


def hash_columns(partition: pd.DataFrame, labels: Sequence[Hashable]) -> np.ndarray:
    """Return a hash of each row. A label that is not a column's denotes the index."""
    columns = [partition[c] if c in partition.columns else partition.index for c in labels]
    table = pd.DataFrame({i: pd.Index(c).to_flat_index().array for i, c in enumerate(columns)})
    # A key must hash alike in a partition where missing values have made its integers floats.
    table = table.astype({i: float for i, dtype in table.dtypes.items() if dtype.kind in "iu"})
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def compute_row_keys(labels: Sequence[Hashable], partition: pd.DataFrame) -> pd.Series:
    return pd.Series(hash_columns(partition, labels), partition.index)


def label_rows(keys: pd.Series, *results: Table) -> Table:
    """Return the results, which are indexed by row key, on the rows that have `keys`."""
    result = results[0] if len(results) == 1 else pd.concat(results)
    expected = pd.Index(keys.to_numpy())
    if result.index.equals(expected):
        return result.set_axis(keys.index)
    # These rows are a head or a tail, or come from another evaluation of the input.
    distinct = result[~result.index.duplicated(keep=False)]
    positions = distinct.index.get_indexer(expected)
    if (positions >= 0).all():
        return distinct.take(positions).set_axis(keys.index)
    ends = [result.head(len(keys)), result.tail(len(keys))]
    ends = [end for end in ends if end.index.equals(expected)]
    if ends and pd.DataFrame(ends[0]).equals(pd.DataFrame(ends[-1])):
        return ends[0].set_axis(keys.index)
    raise RuntimeError(
        "Dask evaluated the input twice, with other rows in each partition, so the results do not "
        "match the groups and times of these rows. Call persist() or optimize() on the DataFrame "
        "before .pcareg."
    )
