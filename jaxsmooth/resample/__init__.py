"""Replicates of a fit: drawing them, fitting them in chunks, and what they say."""
