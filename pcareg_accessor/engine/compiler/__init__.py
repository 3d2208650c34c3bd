"""The numba extensions: SIMD types, buffers, compilation and caching."""
