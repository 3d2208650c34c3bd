"""Fits and comparisons, with their tables and plots, written once for every front end."""
