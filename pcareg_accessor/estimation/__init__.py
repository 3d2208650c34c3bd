"""Estimates, predictions and scores as unlabelled arrays."""
