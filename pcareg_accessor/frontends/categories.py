"""A categorical regressor: its terms, and its values as the codes that the engine reads."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ..engine.spec import FloatArray
from ..estimation.problem import Problem
from ..limits import MAXIMUM_REGRESSORS, TooLargeError, check_memory
from ..validation import emit_warning, format_labels

_WORKSPACE_MATRICES = 9  # about how many a thread holds, each of the term count squared


class Encoding(NamedTuple):
    categories: pd.Index
    has_baseline: bool  # the first category has no term

    @property
    def term_count(self) -> int:
        return len(self.categories) - self.has_baseline

    def check_size(self, name: Hashable) -> None:
        count = len(self.categories)
        if self.term_count > MAXIMUM_REGRESSORS:
            raise TooLargeError(
                f"{name!r} has {count:,} categories, which exceed the limit of "
                f"{MAXIMUM_REGRESSORS:,} regressors. Merge some of them, or pass it to groupby."
            )
        if self.term_count < 1:
            raise ValueError(
                f"{name!r} has too few categories ({count}) for a term besides any baseline. Omit "
                "it from x."
            )

    def list_terms(self, name: Hashable) -> list[Hashable]:
        return [f"{name}[{category}]" for category in self.categories[int(self.has_baseline) :]]

    def encode_values(self, values: np.ndarray | ExtensionArray, label: Hashable) -> FloatArray:
        """Match by label, since new rows may have other categories. An unknown one is NaN."""
        own = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
        positions = np.append(self.categories.get_indexer(own.categories), -1)
        is_unknown = positions[:-1] < 0
        if is_unknown.any() and len(unknown := own[np.append(is_unknown, False)[own.codes]]):
            emit_warning(
                f"{label!r} has {format_labels(unknown.unique(), 3)}, which count as missing: the "
                f"model's categories are {format_labels(self.categories, 3)}."
            )
        return np.where(positions < 0, np.nan, positions - self.has_baseline).take(own.codes)


def check_indicators(problem: Problem, encodings: Sequence[tuple[Hashable, Encoding]]) -> None:
    """`encodings` are those of the categorical parts of `x`, in order, with their names."""
    term, encoding = max(encodings, key=lambda pair: pair[1].term_count)
    term_count, (panel_count, target_count, _) = len(problem.regressors), problem.data.shape
    fit_count = 0 if problem.is_lazy else panel_count * target_count * len(problem.schedule)
    check_memory(
        8 * term_count * (fit_count + _WORKSPACE_MATRICES * term_count),
        f"A fit with the {len(encoding.categories):,} categories of {term!r}",
        "Merge some of them, or solve fewer rows with at= or step=.",
    )
    codes = (part.values for part, count in problem.data.iterate_x() if count)
    for (term, encoding), values in zip(encodings, codes, strict=True):
        if problem.validate and encoding.has_baseline and values.size and not (values < 0).any():
            emit_warning(
                f"No row has {format_labels(encoding.categories[:1])}, the first category of "
                f"{term!r}. It is the baseline, so the other categories' terms are not identified. "
                "Call .cat.remove_unused_categories() on the column."
            )
