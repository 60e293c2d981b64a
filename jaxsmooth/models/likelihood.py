"""Maximum likelihood for the user's own log-likelihood."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jaxsmooth import inputs
from jaxsmooth.arrays import HOST, AnyArray, precise
from jaxsmooth.fit import curves, marquardt
from jaxsmooth.fit.search import derivatives
from jaxsmooth.formula import table
from jaxsmooth.formula.expression import MAX_PARAMETERS
from jaxsmooth.formula.factors import Factor
from jaxsmooth.interval import Interval, normal_multiple
from jaxsmooth.linalg.dense import scaled_inverse
from jaxsmooth.models import starts
from jaxsmooth.models.criteria import Criteria
from jaxsmooth.report.table import Table
from jaxsmooth.status import InputError, Status


@dataclass(frozen=True, eq=False, repr=False)
class MaximumLikelihood(Criteria):
    """Estimates, with their `covariance` from the observed information. It prints its summary.

    `n` is the number of rows, and `n_params` that of the parameters whose bounds do not meet.
    """

    coef_names: list[str]
    coef: AnyArray
    covariance: AnyArray
    loglik: float
    n: int
    n_params: int
    status: Status

    @property
    def se(self) -> AnyArray:
        """Standard errors. That of a parameter on a bound is NaN."""
        return np.sqrt(np.where(self.covariance.diagonal() > 0, self.covariance.diagonal(), np.nan))

    def coef_interval(self, level: float = 0.95) -> Interval:
        """Wald intervals."""
        return Interval.around(self.coef, self.se, normal_multiple(level))

    def summary(self) -> Table:
        """The estimates, with Wald tests of zero."""
        z = self.coef / self.se
        return Table(
            term=self.coef_names, coef=self.coef, se=self.se, z=z, p=2 * special.ndtr(-abs(z))
        )

    def __repr__(self) -> str:
        figures = f"Log-likelihood = {self.loglik:.5g}, AIC = {self.aic:.5g}, BIC = {self.bic:.5g}"
        return f"{self.summary()}\n\n{figures}" + f"\nStatus: {self.status.name}" * bool(
            self.status
        )


def mle(
    loglik: Callable[..., Any],
    data: Any,
    *,
    start: Mapping[str, float],
    lower: Mapping[str, float] | None = None,
    upper: Mapping[str, float] | None = None,
    missing: str = "raise",
) -> MaximumLikelihood:
    """Maximise a JAX function that gives the log-likelihood, of each row or of all.

    Its arguments are the parameters that `start` names, and columns of `data` as floats.

    Examples
    --------
    >>> import jax.numpy as jnp, jaxsmooth as js
    >>> def loglik(Area, mu, sd):
    ...     return -jnp.log(sd) - ((jnp.log(Area) - mu) / sd) ** 2 / 2
    >>> js.mle(loglik, js.datasets.galapagos(), start={"mu": 0, "sd": 1}).coef.round(2)
    array([1.69, 3.41])
    """
    search, source = starts.Search(start, lower, upper), table.Table(data)
    names = tuple(search.start)
    inputs.integer("The number of parameters in start", len(names), 1, MAX_PARAMETERS)
    wanted = [name for name in starts.arguments(loglik, names, source.names) if name not in names]
    if not wanted:
        raise InputError("loglik must take at least one column of the data.")
    read = {name: table.Column.read(name, source[name]) for name in wanted}
    used = table.complete_rows(read, inputs.choice("missing", missing, table.MISSING))
    columns = {name: column.as_kind(name, column.kind)[used] for name, column in read.items()}
    for name in [name for name, values in columns.items() if isinstance(values, Factor)]:
        raise InputError(f"{name} holds labels. Code it as numbers first.")
    columns = {name: inputs.floating(values) for name, values in columns.items()}
    if not used.any():
        raise InputError("The data have no complete rows.")
    bounds = starts.bounds(search, names)
    point = np.array([starts.numbers(f"start[{name!r}]", start[name], [()]) for name in names])
    try:
        found = HOST.run(_maximise, columns, point, *bounds, loglik=loglik, names=names)
    except jax.errors.JAXTypeError as error:
        raise InputError("loglik is compiled, so write it with jax.numpy.") from error
    point, covariance, value, status = found
    curves.report(status)
    counts = int(used.sum()), int(np.sum(bounds[0] < bounds[1]))
    return MaximumLikelihood([*names], point, covariance, float(value), *counts, Status(status))


@functools.partial(jax.jit, static_argnames=("loglik", "names"))
@precise
def _maximise(
    columns: Any, start: jax.Array, lower: jax.Array, upper: jax.Array, loglik: Any, names: Any
) -> tuple[jax.Array, ...]:
    def rows(point: jax.Array) -> jax.Array:
        return jnp.asarray(loglik(**columns, **dict(zip(names, point, strict=True))), float)

    def near(point: jax.Array) -> marquardt.Local:
        rounding = 10 * jnp.finfo(point.dtype).eps * (jnp.abs(rows(point)) + 1).sum()
        return marquardt.Local(*derivatives(lambda p: -rows(p).sum(), point), rounding)

    end = marquardt.minimise(near, start, lower, upper)
    inverse, determined = scaled_inverse(
        end.local.curvature, (lower < end.point) & (end.point < upper)
    )
    covariance = jnp.where(determined, inverse, jnp.nan)
    return end.point, covariance, -end.local.value, curves.judge(end, lower, upper)
