"""Plots of results, with Matplotlib."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "Plots need matplotlib, which is the package's plot extra: pip install matplotlib"
    ) from error
