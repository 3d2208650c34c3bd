"""Rolling TLS, PCR and PLSR for pandas and xarray. Importing this registers ``.pcareg``."""

from typing import overload

import pandas as pd
import xarray as xr

from .estimators import OLS, PCR, PLSR, TLS, Estimator, Ridge
from .frontends.pandas.accessor import FrameAccessor, SeriesAccessor
from .frontends.xarray.accessor import DataArrayAccessor, DatasetAccessor
from .options import set_options
from .results.comparison import Comparison
from .results.fit import Fit
from .results.pca import PCAFit
from .validation import PcaregWarning

__version__ = "0.1.0"
__all__ = [
    "OLS",
    "PCR",
    "PLSR",
    "TLS",
    "Comparison",
    "Estimator",
    "Fit",
    "PCAFit",
    "PcaregWarning",
    "Ridge",
    "pcareg",
    "set_options",
]

pd.api.extensions.register_dataframe_accessor("pcareg")(FrameAccessor)
pd.api.extensions.register_series_accessor("pcareg")(SeriesAccessor)
xr.register_dataset_accessor("pcareg")(DatasetAccessor)
xr.register_dataarray_accessor("pcareg")(DataArrayAccessor)

type _Accessor = FrameAccessor | SeriesAccessor | DatasetAccessor | DataArrayAccessor


@overload
def pcareg(data: pd.DataFrame) -> FrameAccessor: ...
@overload
def pcareg(data: xr.Dataset) -> DatasetAccessor: ...
@overload
def pcareg(data: pd.Series) -> SeriesAccessor: ...
@overload
def pcareg(data: xr.DataArray) -> DataArrayAccessor: ...
def pcareg(data: pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray) -> _Accessor:
    """Return ``data.pcareg``, in a form that editors and type checkers can follow.

    Parameters
    ----------
    data : DataFrame, Series, Dataset or DataArray
        The data to fit.

    Returns
    -------
    FrameAccessor, SeriesAccessor, DatasetAccessor or DataArrayAccessor
        The accessor, with the grouping, window and estimator methods.

    Raises
    ------
    TypeError
        If `data` has no such accessor.

    Examples
    --------
    >>> from pcareg_accessor import pcareg
    >>> from pcareg_accessor.sample import returns
    >>> pcareg(returns).rolling(60)
    <pcareg rolling(60)>
    """
    if not hasattr(type(data), "pcareg"):
        raise TypeError(
            f"pcareg needs a pandas or xarray object, not {type(data).__name__}. For a Dask "
            "DataFrame, import pcareg_accessor.dask."
        )
    accessor: _Accessor = data.pcareg  # type: ignore[assignment]
    return accessor
