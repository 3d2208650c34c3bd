"""Label the results of pairs of columns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ...engine.spec import IndexArray
from ...estimation.problem import Variable, build_index
from ...results.lookup import get_label_indices, is_label_list
from ..dimensions import PAIR_DIM
from ..variables import build_pair_index
from .labels import FrameLabels


@dataclass(frozen=True)
class PairLabels(FrameLabels):
    """Each pair is a panel. Its `targets` are the columns on either side of any pair."""

    pairs: IndexArray = field(kw_only=True)

    @cached_property
    def series(self) -> pd.MultiIndex:
        return build_pair_index(build_index(self.targets, "target"), self.pairs)

    @property
    def is_paired(self) -> bool:
        return True

    @property
    def target_name(self) -> Hashable:
        return "target"

    def build_dataset(self, variables: Mapping[str, Variable]) -> xr.Dataset:
        numbers: list[Hashable] = list(range(len(self.pairs)))
        numbered = FrameLabels(self.schedule, numbers, self.is_single_target, True, self.recipe)
        dataset = numbered.build_dataset(variables)
        if self.is_single_target:
            return dataset
        coords = xr.Coordinates.from_pandas_multiindex(self.series, "pair")
        return dataset.drop_vars("target").rename_dims(target="pair").assign_coords(coords)

    def locate_series(
        self, target: object, coords: Mapping[str, object]
    ) -> tuple[list[int], list[int], PairLabels]:
        if unknown := coords.keys() - {"regressor"}:
            raise TypeError(
                f"A fit of pairs takes target=, regressor= and group=, not {min(unknown)}=."
            )
        columns, sides = build_index(self.targets, "target"), (target, coords.get("regressor"))
        is_selected = np.ones(len(self.pairs), bool)
        for side, labels, argument in zip(self.pairs.T, sides, self.series.names, strict=True):
            if labels is not None:
                indices = get_label_indices(columns, labels, str(argument), "in a pair")
                is_selected &= np.isin(side, indices)
        if not is_selected.any():
            raise KeyError(f"No pair has target={sides[0]!r} and regressor={sides[1]!r}.")
        is_single = all(labels is not None and not is_label_list(labels) for labels in sides)
        selected = replace(self, pairs=self.pairs[is_selected], is_single_target=is_single)
        return np.flatnonzero(is_selected).tolist(), [0], selected

    def _get_series_dim(self) -> tuple[Hashable, pd.Index]:
        return PAIR_DIM, self.series.get_level_values("regressor")
