"""The family and the criterion of a call."""

from dataclasses import field

from jaxsmooth import families, inputs
from jaxsmooth.arrays import STATIC, AnyArray, is_traced, pytree
from jaxsmooth.families import Family
from jaxsmooth.status import InputError

METHODS = ("GCV", "REML", "ML", "fREML", "LOOCV")
ALIASES = {"GCV.Cp": "GCV", "UBRE": "GCV"}


@pytree
class Options:
    """`gamma` is the charge per degree of freedom. Above 1 it gives smoother fits."""

    gamma: AnyArray
    family: Family = field(metadata=STATIC)
    method: str = field(metadata=STATIC)

    @classmethod
    def read(cls, family: object, method: object, gamma: object = 1.0) -> "Options":
        """Check the arguments. GCV cannot judge a family's parameters, so REML takes its place."""
        chosen = families.read(family)
        name = inputs.choice("method", ALIASES.get(str(method), method), METHODS)
        charge = inputs.floating(inputs.array("gamma", gamma))
        if charge.shape or not (is_traced(charge) or charge > 0):
            raise InputError(f"gamma must be one positive number, not {gamma!r}.")
        if name == "LOOCV" and not (chosen.linear and not is_traced(charge) and charge == 1):
            raise InputError("method='LOOCV' needs the gaussian family, its own link and gamma=1.")
        if (chosen.free and name == "GCV") or (chosen.linear and name == "fREML"):
            name = "REML"
        return cls(charge, chosen, name)

    @property
    def likelihood(self) -> bool:
        """Whether the criterion is a marginal likelihood."""
        return self.method in ("REML", "ML", "fREML")

    def require_plain(self, subject: str, methods: tuple[str, ...] = ("GCV",)) -> None:
        """Refuse all but least squares, with λ chosen by one of `methods`."""
        if not self.family.linear or self.method not in methods:
            raise InputError(
                f"{subject} needs family='gaussian' and method={' or '.join(map(repr, methods))}."
            )
