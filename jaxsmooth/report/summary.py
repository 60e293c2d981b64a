"""A model's summary, and its checks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jaxsmooth.report.table import Table, show
from jaxsmooth.status import Status


@dataclass(frozen=True, repr=False)
class Summary:
    """The tables and the overall figures of a model. Print it, or read its fields."""

    title: str
    residual_quantiles: tuple[float, ...]
    coefficients: Table
    smooths: Table
    statistics: dict[str, float]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        figures = {name: f"{value:.5g}" for name, value in self.statistics.items()}
        figures["df_resid"] = f"{self.statistics['df_resid']:.7g}"
        labels = ["min", "25%", "median", "75%", "max"]
        quantiles = zip(labels, self.residual_quantiles, strict=True)
        lines = [
            "σ = {sigma} on {df_resid} degrees of freedom",
            "R² = {r2}, adjusted R² = {adj_r2}",
            "Log-likelihood = {loglik}, AIC = {aic}, BIC = {bic}",
        ]
        if math.isnan(self.statistics["loglik"]):
            lines.pop()
        if len(self.smooths["term"]) or "deviance" in figures:
            if "deviance" in figures:
                lines[0] = "Deviance = {deviance} on {df_resid} degrees of freedom"
            lines[0] += ", scale = {scale}"
            explained = f"{100 * self.statistics['deviance_explained']:.1f}%"
            lines[1] = "Adjusted R² = {adj_r2}, deviance explained = " + explained
        elif "f" in figures:
            p = show(self.statistics["f_p"], is_p=True)
            lines.insert(2, "F = {f} on {f_df} and {df_resid} degrees of freedom, p: " + p)
        parts = [
            self.title,
            "Residuals: " + ", ".join(f"{label} {value:.6g}" for label, value in quantiles),
            *(str(table) for table in (self.coefficients, self.smooths) if len(table["term"])),
            "\n".join([*(line.format(**figures) for line in lines), *self.notes]),
        ]
        return "\n\n".join(parts)


class Check(Table):
    """A table of the smooths' k-indices, with the fit's `status` and its `rank` out of `size`."""

    def __init__(self, status: Status, rank: int, size: int, /, **columns: Iterable[Any]) -> None:
        super().__init__(**columns)
        self.status, self.rank, self.size = status, rank, size

    @property
    def converged(self) -> bool:
        """Whether the iterations reached a finite optimum."""
        return self.status < Status.SEPARATED

    def __repr__(self) -> str:
        outcome = "Converged" if self.converged else "Not converged"
        head = f"{outcome} (status {self.status.name}), rank {self.rank} of {self.size}"
        return head + f"\n\n{super().__repr__()}" * bool(len(self["term"]))
