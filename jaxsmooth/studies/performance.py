"""A method's performance, with Monte Carlo errors as in Morris, White and Crowther (2019)."""

import collections
from dataclasses import dataclass

import numpy as np

from jaxsmooth.arrays import AnyArray
from jaxsmooth.report.table import Table


@dataclass(frozen=True, eq=False)
class Performance:
    """One result's figures, in its own shape. Each `_se` is a Monte Carlo error.

    A figure is NaN if it needs a truth or an interval that the result lacks.

    Attributes
    ----------
    n, n_failed : int
        The replicates that count, and those left out because they failed or gave a NaN.
    mean, sd, bias, rmse : arrays
        Those of the estimates.
    coverage, width : arrays
        How often an interval holds the truth, and its mean width.
    power : array
        How often an interval excludes the null value, or a result that is true or false is true.
    mean_coverage, joint_coverage : floats
        The coverage on average over the elements, and of all of them at once.
    """

    n: int
    n_failed: int
    mean: AnyArray
    mean_se: AnyArray
    sd: AnyArray
    bias: AnyArray
    bias_se: AnyArray
    rmse: AnyArray
    rmse_se: AnyArray
    coverage: AnyArray
    coverage_se: AnyArray
    width: AnyArray
    width_se: AnyArray
    power: AnyArray
    power_se: AnyArray
    mean_coverage: AnyArray
    mean_coverage_se: AnyArray
    joint_coverage: AnyArray
    joint_coverage_se: AnyArray


class Study(dict[str, Performance]):
    """The `Performance` of each result, by name. It prints as its `table`."""

    def table(self) -> Table:
        """A row for each element of each result. Figures that no result has are left out."""
        labels = [
            name + (str(list(index)) if index else "")
            for name, result in self.items()
            for index in np.ndindex(np.shape(result.mean))
        ]
        measures = ["bias", "rmse", "coverage", "power"]
        names = [
            "mean",
            "sd",
            *(name + end for name in measures for end in ("", "_se")),
            "n_failed",
        ]
        columns = {
            name: np.concatenate(
                [np.broadcast_to(getattr(r, name), np.shape(r.mean)).ravel() for r in self.values()]
            )
            for name in names
        }
        return Table(result=labels, **{k: a for k, a in columns.items() if not np.isnan(a).all()})

    def __repr__(self) -> str:
        return repr(self.table())


class _Moments:
    """A running mean and sum of squares, joined block by block so that nothing cancels."""

    def __init__(self) -> None:
        self.n = 0
        self.mean: AnyArray = np.nan
        self.squares: AnyArray = np.nan

    def add(self, values: AnyArray) -> None:
        mean, n = values.mean(0), len(values)
        squares = np.sum((values - mean) ** 2, 0)
        if self.n:
            squares += self.squares + (mean - self.mean) ** 2 * (n * self.n / (n + self.n))
            mean = (n * mean + self.n * self.mean) / (n + self.n)
        self.n, self.mean, self.squares = self.n + n, mean, squares

    @property
    def sd(self) -> AnyArray:
        return np.sqrt(self.squares / (self.n - 1 if self.n > 1 else np.nan))

    @property
    def se(self) -> AnyArray:
        return self.sd / max(self.n, 1) ** 0.5


class Tally:
    """The running sums behind one `Performance`."""

    def __init__(self, shape: tuple[int, ...], null: AnyArray) -> None:
        self.shape, self.null, self.seen = shape, null, 0
        self.moments: dict[str, _Moments] = collections.defaultdict(_Moments)

    @np.errstate(invalid="ignore")
    def add(self, parts: dict[str, AnyArray], usable: AnyArray) -> None:
        """Count a block with a `fit` or a `decision`, and maybe `lower`, `upper` and `truth`."""
        self.seen += len(usable)
        for values in parts.values():
            usable = usable & ~np.isnan(values).reshape(len(usable), -1).any(1)
        if not usable.any():
            return
        parts = {name: values[usable].astype(float) for name, values in parts.items()}
        found: dict[str, AnyArray] = {"mean": parts.get("fit", parts.get("decision"))}
        if "decision" in parts:
            found["power"] = parts["decision"]
        if "truth" in parts:
            found["bias"] = parts["fit"] - parts["truth"]
            found["mse"] = found["bias"] ** 2
        if "lower" in parts:
            lower, upper = parts["lower"], parts["upper"]
            found |= {"width": upper - lower, "power": (self.null < lower) | (upper < self.null)}
            if "truth" in parts:
                found["coverage"] = covered = (lower <= parts["truth"]) & (parts["truth"] <= upper)
                found["mean_coverage"] = covered.reshape(len(covered), -1).mean(1)
                found["joint_coverage"] = found["mean_coverage"] == 1
        for name, values in found.items():
            self.moments[name].add(values)

    def result(self) -> Performance:
        """The figures so far. The error of the RMSE is by the delta method."""
        moments = self.moments
        figures: dict[str, AnyArray] = {}
        for name in ["mean", "bias", "coverage", "width", "power"]:
            figures |= {name: moments[name].mean, f"{name}_se": moments[name].se}
        rmse = np.sqrt(moments["mse"].mean)
        figures |= {"rmse": rmse, "rmse_se": moments["mse"].se / np.where(rmse > 0, 2 * rmse, 1)}
        figures["sd"] = moments["mean"].sd
        figures = {name: np.full(self.shape, value)[()] for name, value in figures.items()}
        for name in ["mean_coverage", "joint_coverage"]:
            figures |= {name: moments[name].mean, f"{name}_se": moments[name].se}
        return Performance(moments["mean"].n, self.seen - moments["mean"].n, **figures)
