"""s(), te() and ti(): a product of one or more bases, with a constraint that identifies it."""

import functools
from dataclasses import replace

import numpy as np
import scipy.linalg

from jaxsmooth.arrays import AnyArray
from jaxsmooth.bases import shapes
from jaxsmooth.formula.scope import Scope
from jaxsmooth.formula.smooths import margins
from jaxsmooth.formula.smooths.columns import Columns, Curves, Smooth, numbers, products
from jaxsmooth.formula.smooths.margins import Margin
from jaxsmooth.formula.smooths.options import Call, Request
from jaxsmooth.linalg.coordinates import complement
from jaxsmooth.status import InputError

# Two functions of length 1 over the rows are the same if they differ by less than this.
SAME = 1e-7


def learn(
    call: Call, requests: list[Request], scope: Scope, centre: bool, beneath: list[AnyArray]
) -> tuple[Columns, Smooth, AnyArray]:
    """The term and its training columns. It is zero at `pc`, or else on average if `centre`.

    `beneath` has the unpenalised functions of the smooths of some of its variables, at the rows.
    The term is made orthogonal to those that it would repeat.
    """
    found = _scaled([_margin(call, request, scope) for request in requests])
    X, constraint = products(margin.X for margin in found), _pinned(call, requests, found)
    if constraint is None and centre:
        constraint = X.mean(1)
    change = None if constraint is None else complement(constraint[:, None])
    inequalities = _shape(call, requests[0].knots, len(X))
    if inequalities is not None and change is not None:
        inequalities = inequalities @ change
    if len(found) == 1 and change is not None:
        found, change = [found[0].constrained(constraint)], None
        X = found[0].X
    null, penalised, penalties = _diagonalise(found, requests)
    if change is not None:
        null, penalised, X = _restrict(null, penalised, X, constraint[:, None])
    if beneath and len(shared := _shared(null.T @ X, np.vstack(beneath))):
        sides = X @ shared.T
        change = complement(sides) if change is None else change @ complement(sides)
        null, penalised, X = _restrict(null, penalised, X, sides)
    rotation = np.hstack([null, penalised])
    parts = [
        Curves(r.variables, m.functions, m.knots) for r, m in zip(requests, found, strict=True)
    ]
    smooth = Smooth(rotation, penalties, constraints=inequalities, covariates=call.variables)
    return Columns((*parts,), change), smooth, X


def _restrict(
    null: AnyArray, penalised: AnyArray, X: AnyArray, constraints: AnyArray
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """The same three, in the `complement` of the constraints."""
    # Adding an unpenalised function makes any other meet them, at the same penalty.
    along, change = null.T @ constraints, complement(constraints)
    penalised = penalised - null @ np.linalg.pinv(along).T @ (constraints.T @ penalised)
    return change.T @ null @ complement(along), change.T @ penalised, change.T @ X


def _shared(own: AnyArray, others: AnyArray) -> AnyArray:
    """Orthonormal functions that lie in the span of both sets. All are given as rows."""
    first, second = (scipy.linalg.orth(functions.T, SAME) for functions in (own, others))
    _, gaps, directions = np.linalg.svd(first - second @ (second.T @ first), full_matrices=False)
    return directions[gaps < SAME] @ first.T


def _margin(call: Call, request: Request, scope: Scope) -> Margin:
    x = [numbers(scope, node) for node in request.variables]
    margin = margins.build(request, x)
    return margin if call.kind == "s" else margins.by_values(margin, request, x)


def _scaled(found: list[Margin]) -> list[Margin]:
    """Give each penalty mgcv's scale: ‖S‖₁ = ‖X‖∞², with X the product of all the margins."""
    size = np.prod([np.abs(margin.X).sum(0) for margin in found], axis=0).max()
    return [
        replace(m, root=m.root * size / np.sqrt(np.linalg.norm(m.root.T @ m.root, 1)))
        for m in found
    ]


def _diagonalise(found: list[Margin], requests: list[Request]) -> tuple[AnyArray, ...]:
    """Products of the margins' eigenvectors, unpenalised and penalised, and the penalties."""
    values, vectors = zip(*(margin.spectrum() for margin in found), strict=True)
    grid = np.reshape(np.meshgrid(*values, indexing="ij"), (len(found), -1))
    diagonals = grid[[not request.fixed for request in requests]]
    basis, penalised = functools.reduce(np.kron, vectors), diagonals.any(0)
    return basis[:, ~penalised], basis[:, penalised], diagonals[:, penalised]


def _pinned(call: Call, requests: list[Request], found: list[Margin]) -> AnyArray:
    """The columns at the point `pc`, or None."""
    if (point := call.numbers("pc")) is None:
        return None
    if len(point) != len(call.variables):
        raise InputError(f"pc takes a value for each of the {len(call.variables)} variable(s).")
    at = dict(zip(call.variables, point[:, None], strict=True))
    pairs = zip(requests, found, strict=True)
    return products(m.functions(*(at[v] for v in r.variables)).T for r, m in pairs)[:, 0]


def _shape(call: Call, knots: AnyArray, k: int) -> AnyArray:
    """The inequalities on the unconstrained coefficients, or None."""
    if (shape := call.options.get("shape")) is None:
        return None
    if knots is not None and {"convex", "concave"} & {*shape}:
        gaps = np.diff(np.sort(knots[:, 0]))
        if np.ptp(gaps) > 1e-6 * gaps.mean():
            raise InputError("A convex or concave smooth needs evenly spaced knots.")
    return shapes.constraints(shape, k)
