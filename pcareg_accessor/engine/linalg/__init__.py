"""Dense linear algebra on SIMD vectors of matrices."""
