"""Window arguments, row order, and the row bounds of each window."""
