"""Measurements that the manual publishes. Run ``python -m benchmarks --help``."""
