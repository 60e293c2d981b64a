"""Simulation studies: running them, and what they say of a method."""
