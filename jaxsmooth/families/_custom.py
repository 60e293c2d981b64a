"""A family made from the user's log-likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxsmooth import inputs
from jaxsmooth.families.family import ByDensity, Family, Parameter, Theta
from jaxsmooth.families.links import UNIT_LINKS, Mean
from jaxsmooth.status import InputError


@dataclass(frozen=True, kw_only=True)
class Custom(ByDensity):
    """See `custom`."""

    loglik: Callable[..., jax.Array]
    starts: tuple[tuple[str, float], ...]
    counts: bool
    name, observed, proportion = "custom", True, True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "discrete", self.counts)
        object.__setattr__(self, "proportion", False)
        object.__setattr__(self, "parameters", tuple(Parameter(name) for name, _ in self.starts))

    @property
    def free(self) -> tuple[Parameter, ...]:
        return self.parameters

    def log_density(self, y: jax.Array, mu: Mean, theta: Theta) -> jax.Array:
        values = self.loglik(y, mu.value, **theta)
        if jnp.shape(values) != (shape := jnp.broadcast_shapes(y.shape, mu.value.shape)):
            raise InputError(
                f"loglik must return one value per row, of shape {shape}, not "
                f"{jnp.shape(values)}. Do not sum over the rows."
            )
        return values

    def start(self, y: jax.Array, w: jax.Array) -> jax.Array:
        if self.link in UNIT_LINKS:
            return 0.25 + y.clip(0, 1) / 2
        return y if self.link == "identity" and not self.counts else jnp.where(y > 0, y, 0.1)

    def guess(self, y: jax.Array, mu: Mean, share: jax.Array) -> Theta:
        return {name: jnp.array(value, y.dtype) for name, value in self.starts}


def custom(
    loglik: Callable[..., Any],
    *,
    link: str = "identity",
    parameters: Mapping[str, float] | None = None,
    counts: bool = False,
) -> Family:
    """A family from `loglik(y, mu, **parameters)`, which gives each row's log-likelihood in JAX.

    `parameters` names positive ones to estimate, each with a first guess. `counts` says that the
    likelihood is a probability and not a density.

    Examples
    --------
    >>> import jax.numpy as jnp, jaxsmooth as js
    >>> geometric = js.families.custom(
    ...     lambda y, mu: y * jnp.log(mu) - (y + 1) * jnp.log1p(mu), link="log", counts=True
    ... )
    >>> js.glm("Species ~ logarea", js.datasets.galapagos(), family=geometric).coef.round(2)
    array([3.14, 0.37])
    """
    if not callable(loglik):
        raise InputError(f"loglik must be a function of y and mu, not {type(loglik).__name__}.")
    starts = {name: float(inputs.array(name, value)) for name, value in (parameters or {}).items()}
    if any(value <= 0 for value in starts.values()):
        raise InputError("Each of parameters needs a positive first guess.")
    return Custom(
        link, loglik=loglik, starts=(*starts.items(),), counts=inputs.flag("counts", counts)
    )
