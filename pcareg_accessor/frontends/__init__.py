"""Convert each library's objects to a `Problem` of plain arrays, and results back to its labels."""
