"""Importing this module registers ``.pcareg`` on Dask DataFrames. Results are lazy.

Examples
--------
>>> from pcareg_accessor.sample import industries, returns
>>> import dask.dataframe as dd
>>> import pcareg_accessor.dask
>>> betas = dd.from_pandas(returns, npartitions=4).pcareg.rolling(60).ols(industries, "MktRF")
>>> betas["MktRF"].compute().shape
(819, 12)
"""

try:
    import dask.dataframe as dd
except ImportError as error:
    raise ImportError(
        'This needs Dask, which is the package\'s dask extra: pip install "dask[dataframe]"'
    ) from error

from .frontends.dask.accessor import DaskAccessor

dd.extensions.register_dataframe_accessor("pcareg")(DaskAccessor)
