"""Arrays and window bounds in, arrays out. No module here imports pandas or xarray.

Only `spec`, `data`, `program`, `outputs`, `batches` and `threads` may be imported eagerly: the
others load numba. In kernels, ``k`` is the regressor count and ``q`` the number of targets in a
job. docs/engine.md has a glossary.
"""
