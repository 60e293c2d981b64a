"""Example data."""

from jaxsmooth.datasets._galapagos import galapagos
from jaxsmooth.datasets._gu_wahba import Simulation, gu_wahba

__all__ = ["Simulation", "galapagos", "gu_wahba"]
