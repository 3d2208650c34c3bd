"""Arrays and window bounds in, arrays out. No module here imports pandas or xarray.

Only `spec`, `outputs`, `batches`, `pairs` and `threads` may be imported eagerly: others load numba.
In kernels, ``k`` is the regressor count and ``q`` the number of targets in a job.
"""
