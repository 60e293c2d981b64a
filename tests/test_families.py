"""Each family's likelihood and distribution function, against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxsmooth as js
from jaxsmooth.families.links import LINKS, Mean
from jaxsmooth.families.outcome import slope_of
from jaxsmooth.families.special import log_gamma, log_rising

F = js.families
MU, W, PHI = np.array([0.05, 0.3, 0.6, 0.9]), np.array([1.0, 2.0, 5.0, 10.0]), 0.7
COUNTS, SIZES = np.array([0.0, 1.0, 4.0, 30.0]), np.array([0.01, 0.2, 0.5, 0.97])
# Each family, y, the weights, and SciPy's distribution of y (of w·y for the binomial).
CASES = {
    "gaussian": (F.Gaussian(), SIZES, W, stats.norm(MU, np.sqrt(PHI / W))),
    "gamma": (F.Gamma(), SIZES, W, stats.gamma(W / PHI, scale=MU * PHI / W)),
    "wald": (F.InverseGaussian(), SIZES, W, stats.invgauss(MU * PHI / W, scale=W / PHI)),
    "binomial": (F.Binomial(), np.array([0, 1, 0.4, 1]), W, stats.binom(W.astype(int), MU)),
    "poisson": (F.Poisson(), COUNTS, 1, stats.poisson(MU)),
    "nb": (F.NegativeBinomial(theta=2.5), COUNTS, 1, stats.nbinom(2.5, 2.5 / (2.5 + MU))),
    "nb1": (F.NegativeBinomial1(alpha=3), COUNTS, 1, stats.nbinom(MU / 3, 1 / 4)),
    "beta": (F.Beta(theta=7), SIZES, 1, stats.beta(7 * MU, 7 - 7 * MU)),
    "t": (F.ScaledT(df=4, sigma=0.3), SIZES, 1, stats.t(4, MU, 0.3)),
}


def loglik(family, y, mu, w, phi):
    y, mu, w = (jnp.asarray(a + 0 * y, float) for a in (y, mu, w))
    theta = family.values(jnp.zeros(0))
    return family.saturated(y, w, phi, theta) - w * family.deviance(y, Mean.of(mu), theta) / 2 / phi


@pytest.mark.parametrize("name", CASES)
def test_likelihood_variance_and_distribution(name, x64):
    family, y, w, known = CASES[name]
    phi, unit = PHI if family.scaled else 1.0, w if name == "binomial" else 1
    density = known.logpmf if family.discrete else known.logpdf
    assert_allclose(loglik(family, y, MU, w, phi), density(unit * y), rtol=1e-11)
    variance = np.exp(family.log_variance(Mean.of(jnp.array(MU)), family.values(jnp.zeros(0))))
    assert_allclose(phi * variance / w, known.var() / unit**2, rtol=1e-11)
    low, high = family.cdf(y, MU, w, phi, family.values(np.zeros(0)))
    assert_allclose(high, known.cdf(unit * y), rtol=1e-9)
    assert_allclose(low, known.cdf(unit * y - family.discrete), rtol=1e-9)


@pytest.mark.parametrize("power", [1.02, 1.3, 1.7, 1.98])
@pytest.mark.parametrize("phi", [0.002, 0.1, 3.0])
def test_tweedie_is_a_poisson_sum_of_gammas(power, phi, x64):
    family, y, mu = F.Tweedie(power=power), np.array([0, 0.7, 2.0, 2.4]), 2.0
    count, shape = mu ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1)
    j = np.arange(1, 40_000)[:, None]
    amounts, chance = (
        stats.gamma(j * shape, scale=mu / count / shape),
        stats.poisson(count).logpmf(j),
    )
    expected = np.append(-count, special.logsumexp(chance + amounts.logpdf(y[1:]), axis=0))
    assert_allclose(loglik(family, y, mu, 1, phi), expected, rtol=1e-8, atol=1e-7)
    below = np.exp(-count) + np.sum(np.exp(chance) * amounts.cdf(y), axis=0)
    assert_allclose(family.cdf(y, mu + 0 * y, 1, phi, {"power": power})[1], below, atol=1e-6)


def test_log_gamma_and_its_derivatives(x64):
    x, function = np.geomspace(1e-4, 1e6, 40), log_gamma
    assert_allclose(log_gamma(jnp.array(x)), special.gammaln(x), rtol=1e-12, atol=1e-14)
    for order in range(3):
        function = jax.tree_util.Partial(slope_of, function)
        assert_allclose(function(jnp.array(x)), special.polygamma(order, x), rtol=1e-11)
    assert_allclose(log_rising(jnp.array(1e9), jnp.array(2.0)), np.log1p(1e-9), rtol=1e-5)


@pytest.mark.parametrize("name", LINKS)
def test_link_is_consistent(name, x64):
    link, mu = LINKS[name], np.array([1e-9, 1e-4, 0.3, 0.5, 0.999])
    for eta in (link.forward(mu), link.forward(jnp.array(mu))):
        assert_allclose(link.mean(eta), Mean.of(mu), rtol=1e-9, atol=1e-16)
    slope = slope_of(lambda eta: link.mean(eta).value, eta)
    assert_allclose(np.exp(link.log_slope(eta)), np.abs(slope), rtol=1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: F.read("poison"), "Did you mean 'poisson'"),
        (lambda: F.Poisson("logit"), "link must be one of"),
        (lambda: F.NegativeBinomial(theta=0), "theta must be one fixed number above 0"),
        (lambda: F.Tweedie(power=2.5), "from 1.01 to 1.99"),
        (lambda: F.Quasi(variance="mu2"), "Did you mean 'mu\\^2'"),
        (lambda: F.custom(max, parameters={"a": -1}), "positive first guess"),
    ],
)
def test_bad_family_is_named(make, message):
    with pytest.raises(js.InputError, match=message):
        make()
