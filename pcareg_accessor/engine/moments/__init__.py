"""Weighted means and centred cross products of sliding windows."""
