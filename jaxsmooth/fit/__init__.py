"""Fits on arrays: the criterion, the λ search and the public fitting functions."""
