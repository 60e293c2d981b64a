"""A model's design as the iterative solver and the resampling engine take it."""

from typing import NamedTuple

import numpy as np

from jaxsmooth.arrays import AnyArray, bucket, pad
from jaxsmooth.fit.reduced import Columns
from jaxsmooth.models.estimate import Elimination
from jaxsmooth.models.sample import Sample
from jaxsmooth.status import InputError


class Working(NamedTuple):
    """The working `columns`, and the map from their solution to the model's coefficients."""

    columns: Columns
    to_coef: AnyArray

    @classmethod
    def of(cls, sample: Sample, parts: Elimination, spare: int = 0) -> "Working":
        """Orthonormal free columns first. Aliased ones stay as zeros, and so do any `spare` ones.

        The last working columns are those of any large group, which stay as they are.
        """
        layout, n = parts.fit.layout, len(sample.y)
        total = n if sample.weights is None else sample.weights.sum()
        size, free, rank = len(layout.to_coef), layout.free + spare, parts.rank
        if not size:
            raise InputError("The model has no columns. Add an intercept or a term.")
        dense, own = size + spare - layout.levels, np.delete(np.arange(size), layout.group)
        to_coef = np.zeros((size, dense))
        to_coef[:, :rank] = parts.fit.root * total**0.5
        to_coef[:, free:] = (parts.to_coef * parts.visible(total))[:, : dense - free]
        effects, kept = np.eye(dense), np.delete(np.arange(layout.free), parts.fit.dropped)
        effects[:rank] = layout.to_coef[:, kept].T @ to_coef
        values = np.zeros((bucket(n), dense))
        np.matmul(sample.X[:, own] if layout.levels else sample.X, to_coef[own], out=values[:n])
        columns = Columns(
            values,
            pad(layout.groups(sample.X), len(values)) if layout.levels else None,
            np.hstack([np.zeros((len(layout.held), free)), layout.diagonals]),
            1.0 * (np.arange(dense) >= rank) * (np.arange(dense) < free),
            effects,
            None if layout.constraints is None else layout.constraints @ to_coef,
            min(layout.width, dense),
        )
        return cls(columns, to_coef)
