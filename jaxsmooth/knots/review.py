"""What deserves a second look in a set of fitted knots."""

from dataclasses import replace

import jax
import jax.numpy as jnp

from jaxsmooth.knots.cells import Place
from jaxsmooth.knots.profile import Profile
from jaxsmooth.status import Status

# A jump is suggested when it would lower BIC by this much.
DECISIVE = 10
# How many places are tried for one.
TRIES = 128


def status(
    profile: Profile,
    place: Place,
    value: jax.Array,
    converged: jax.Array,
    n: jax.Array,
    size: jax.Array,
    scale: jax.Array | None = None,
) -> jax.Array:
    """The status of knots whose sum of squares is `value`, where that of y is `size`.

    The `scale` is estimated unless it is given.
    """
    form, cells, eps = profile.form, profile.cells, jnp.finfo(value.dtype).eps
    floor = 1e3 * profile.rounding + (100 * eps) ** 2 * size + jnp.finfo(value.dtype).tiny

    def gain(before: jax.Array, after: jax.Array) -> jax.Array:
        """The fall in −2 log likelihood."""
        before, after = jnp.maximum(before, floor), jnp.maximum(after, floor)
        return n * jnp.log(before / after) if scale is None else (before - after) / scale

    slack = cells.slack(place.cell)
    pressed = (slack[:-1] == 0) & ((place.share == 0) | form.jump)
    pressed |= (slack[1:] == 0) & ((place.share == 1) | form.jump)
    outcome = jnp.where(pressed.any(), Status.AT_BOUND.value, Status.OK.value)
    plain = gain(profile.total, value) <= (form.parameters - form.degree) * jnp.log(n)
    outcome = jnp.where(plain, Status.NO_BREAK.value, outcome)
    if not (form.jump or form.fixed):
        single = replace(profile, form=replace(form, count=1, jump=True))
        low, high = cells.after[0], cells.highest[-1]
        cell = low + ((high - low) * jnp.linspace(0, 1, TRIES)).astype(jnp.int32)
        tries = Place(cell[None], jnp.full((1, TRIES), 0.5, value.dtype))
        # The gap must matter itself, and not just the freedom that comes with it.
        joined = jnp.minimum(value, single(tries, single.form.powers[:-1]).min())
        better = gain(joined, single(tries).min()) > jnp.log(n) + DECISIVE
        outcome = jnp.where(better & (plain | ~pressed.any()), Status.JUMP.value, outcome)
    outcome = jnp.where(converged, outcome, Status.NOT_CONVERGED.value)
    return jnp.where((slack < 0).any(), Status.SINGULAR.value, outcome).astype(jnp.int32)
