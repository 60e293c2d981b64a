"""Information criteria, for any fit that has a likelihood."""

from typing import Any

import numpy as np


class Criteria:
    """AIC and BIC, from a subclass's `loglik`, `n_params` and `n`."""

    @property
    def aic(self: Any) -> float:
        """Akaike's information criterion."""
        return float(2 * self.n_params - 2 * self.loglik)

    @property
    def bic(self: Any) -> float:
        """The Bayesian information criterion."""
        return float(np.log(self.n) * self.n_params - 2 * self.loglik)
