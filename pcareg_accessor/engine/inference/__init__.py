"""Stages that select components and estimate covariances."""
