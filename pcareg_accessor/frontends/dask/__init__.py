"""The Dask DataFrame front end."""
