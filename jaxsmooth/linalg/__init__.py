"""Factorisations of the penalized least squares problem, one per structure."""
