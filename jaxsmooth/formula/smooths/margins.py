"""One penalised basis in mgcv's coordinates: all of an s(), or a margin of a tensor product."""

from dataclasses import dataclass, replace

import numpy as np

from jaxsmooth import bases
from jaxsmooth.arrays import AnyArray, Precision
from jaxsmooth.bases import radial, registry
from jaxsmooth.bases._b_spline import _taylor
from jaxsmooth.bases.axis import Axis
from jaxsmooth.bases.spline import Spline
from jaxsmooth.formula.smooths.options import Request
from jaxsmooth.linalg.coordinates import complement
from jaxsmooth.status import InputError, warn

# A shrinkage basis penalises its null space by this share of its smallest eigenvalue.
SHRINKAGE = 0.1
# As in mgcv, a margin keeps its own coefficients if the change to values is this ill-conditioned.
UNSTABLE = np.finfo(float).eps ** -0.66
HOST = Precision(np.dtype(float), on_host=True)


@dataclass(frozen=True)
class Margin:
    """k functions, their values `X` of shape (k, rows), and the `root` of their penalty.

    `knots` is None for several variables.
    """

    functions: Spline | radial.Radial
    X: AnyArray
    root: AnyArray
    nullity: int
    knots: AnyArray

    def combine(self, change: AnyArray) -> "Margin":
        """Linear combinations of the functions."""
        functions = self.functions.combine(change)
        return replace(self, functions=functions, X=change.T @ self.X, root=self.root @ change)

    def constrained(self, constraint: AnyArray) -> "Margin":
        """The functions with constraint · coefficients = 0, which the constant must break."""
        smaller = self.combine(complement(constraint[:, None]))
        return replace(smaller, nullity=max(self.nullity - 1, 0))

    def spectrum(self) -> tuple[AnyArray, AnyArray]:
        """The penalty's eigenvalues, rising from exact zeros, and its eigenvectors."""
        size = len(self.X)
        _, singular, directions = np.linalg.svd(self.root, len(self.root) < size)
        values = np.append(singular[: size - self.nullity] ** 2, np.zeros(self.nullity))
        return values[::-1], directions[::-1].T


def build(request: Request, x: list[AnyArray]) -> Margin:
    """The basis for the training values of its variables. Its penalty has no set scale yet."""
    if request.bs == "tp" and (len(x) > 1 or request.m != 2 or request.knots is not None):
        margin = _thin_plate(request, np.column_stack(x))
    elif request.bs == "ps" and request.knots is not None and len(request.knots) != 2:
        margin = _p_spline(request, *x)
    else:
        margin = _registered(request, *x)
    if request.centred:
        margin = margin.constrained(margin.X.mean(1))
    return _shrunk(margin, request.bs) if request.shrunk else margin


def by_values(margin: Margin, request: Request, x: list[AnyArray]) -> Margin:
    """Make the coefficients values at evenly spaced points, unless they are values at knots."""
    if len(x) > 1 or request.bs in ("cr", "cc"):
        return margin
    values = margin.functions(np.linspace(x[0].min(), x[0].max(), len(margin.X)))
    return margin.combine(np.linalg.inv(values)) if np.linalg.cond(values) < UNSTABLE else margin


def _registered(request: Request, x: AnyArray) -> Margin:
    """A basis of `bases.registry`. Given knots stand in for x, being their own quantiles."""
    bs, k, period, source = request.bs, request.k, request.period, x
    if request.knots is not None:
        knots = _checked(request, x, *{"cr": [k], "cc": [k, 2], "ps": [k + 4, 2]}[bs])
        if bs == "cc":
            if period is not None:
                raise InputError("The outer knots are the period, so give knots or period only.")
            period = knots[[0, -1]]
        source = (
            np.linspace(knots[0], knots[1], k) if bs == "ps" else knots if len(knots) > 2 else x
        )
    plan = registry.plan(request.label, source, HOST.dtype, bs, k, period)
    if bs != "tp":
        # The rows matter only through these quantiles, so no new number of rows needs compiling.
        q, count = np.quantile(plan.x.distinct, np.linspace(0, 1, plan.k)), np.int32(plan.k)
        plan = replace(plan, x=replace(plan.x, unit=q, distinct=q, rows=count, count=count))
    basis = bases.build(plan, HOST)
    columns = np.eye(len(basis.null_space)) if basis.to_mgcv is None else basis.to_mgcv
    functions, nullity = basis.curve(columns), basis.null_space.shape[1]
    return Margin(functions, functions(x).T, basis.root @ columns, nullity, basis.knots)


def _p_spline(request: Request, x: AnyArray) -> Margin:
    """Cubic B-splines on k + 4 given knots, continued linearly beyond the fourth from each end."""
    knots = _checked(request, x, request.k + 4, 2)
    axis = Axis.spanning(knots[3], knots[-4])
    unit = axis(knots)
    taylor, h = _taylor(unit, 3), unit[-4] - unit[-5]
    end = np.array([[1, h, h**2, h**3], [0, 1, 2 * h, 3 * h**2], [0] * 4, [0] * 4]) @ taylor[-1]
    functions = Spline(axis, unit[3:-3], np.concatenate([taylor, end[None]]))
    return Margin(functions, functions(x).T, np.diff(np.eye(request.k), 2, axis=0), 2, knots[3:-3])


def _checked(request: Request, x: AnyArray, *counts: int) -> AnyArray:
    knots = np.sort(request.knots[:, 0])
    if len(knots) not in counts:
        raise InputError(
            f"With k = {request.k}, the basis {request.bs!r} takes "
            f"{' or '.join(map(str, counts))} knots, not {len(knots)}."
        )
    if not np.diff(knots).all():
        raise InputError("The knots must be distinct.")
    if request.bs == "ps":
        low, high = knots if len(knots) == 2 else knots[[3, -4]]
        if x.min() < low or x.max() > high:
            raise InputError(
                f"The knots cover {low:g} to {high:g}, but the data run from {x.min():g} to "
                f"{x.max():g}."
            )
    return knots


def _thin_plate(request: Request, points: AnyArray) -> Margin:
    knots = radial.sites(points if request.knots is None else request.knots)
    k, nullity = min(request.k, len(knots)), radial.nullity(points.shape[1], request.m)
    found = f"only {len(knots)} distinct {'points' if request.knots is None else 'knots'}"
    if k <= nullity or not np.ptp(points, axis=0).all():
        cause = f"{found}, and needs {nullity + 1}" if k <= nullity else "a constant variable"
        raise InputError(f"{request.label} has {cause}.")
    if k < request.k:
        warn(f"{request.label} has {found}, so k is reduced from {request.k} to {k}.")
    functions, root = radial.build(points.mean(0), knots, k, request.m)
    X, own = functions(*points.T).T, knots[:, 0] if knots.shape[1] == 1 else None
    sizes = np.sqrt(np.einsum("ij,ij->i", X, X) / len(points))
    return Margin(functions, X, root, nullity, own).combine(np.diag(1 / sizes))


def _shrunk(margin: Margin, bs: str) -> Margin:
    """Penalise the null space a little. Under 'cr' the constant gets less than the line."""
    values, vectors = margin.spectrum()
    null, share = vectors[:, : margin.nullity], np.full(margin.nullity, SHRINKAGE)
    if bs == "cr":
        null = np.linalg.qr(np.vander(margin.knots - margin.knots[0], 2, increasing=True)).Q
        share[0] *= SHRINKAGE
    extra = (null * np.sqrt(share * values[margin.nullity])).T
    return replace(margin, root=np.vstack([margin.root, extra]), nullity=0)
