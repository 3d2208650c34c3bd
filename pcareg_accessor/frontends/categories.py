"""A categorical regressor: its terms, and its values as the codes that the engine reads."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ..engine.spec import FloatArray
from ..limits import MAXIMUM_REGRESSORS, TooLargeError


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
                f"{name!r} has {count} categories, so it has no term besides any baseline. Omit "
                "it from x."
            )

    def list_terms(self, name: Hashable) -> list[Hashable]:
        return [f"{name}[{category}]" for category in self.categories[int(self.has_baseline) :]]

    def encode_values(self, values: np.ndarray | ExtensionArray, label: Hashable) -> FloatArray:
        """Match by label, since new rows may have other categories. An unknown one is NaN."""
        own = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
        positions = np.append(self.categories.get_indexer(own.categories), -1)
        return np.where(positions < 0, np.nan, positions - self.has_baseline).take(own.codes)
