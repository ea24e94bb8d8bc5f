"""`scipy.special`. SciPy's own ufuncs accept traced values through these."""

# ruff: noqa: I001, RUF022
# fmt: off
from fgrad.numpy.log_space import log_softmax, logsumexp, softmax
from fgrad.scipy.special.bessel_family import (
    airy, hankel1, hankel2, i0, i0e, i1, i1e, iv, ive, j0, j1, jn, jv, k0, k0e, k1, k1e, kn, kv,
    kve, y0, y1, yn, yv,
)
from fgrad.scipy.special.beta_family import (
    betainc, betaincc, betainccinv, betaincinv, stdtr, stdtrit,
)
from fgrad.scipy.special.error_family import (
    dawsn, erf, erfc, erfcinv, erfcx, erfi, erfinv, fresnel, log_ndtr, ndtr, ndtri, ndtri_exp,
    owens_t, wofz,
)
from fgrad.scipy.special.gamma_family import (
    beta, betaln, binom, digamma, factorial, gamma, gammainc, gammaincc, gammainccinv, gammaincinv,
    gammaln, gammasgn, loggamma, multigammaln, poch, polygamma, psi, rgamma, zeta, zetac,
)
from fgrad.scipy.special.integrals import (
    ellipe, ellipk, exp1, expi, expn, hyp0f1, hyp1f1, hyp2f1, hyperu, shichi, sici, spence,
)
from fgrad.scipy.special.logarithms import (
    boxcox, boxcox1p, cbrt, entr, exp2, exp10, expit, expm1, exprel, huber, kl_div, log1p,
    log_expit, logit, pseudo_huber, rel_entr, softplus, xlog1py, xlogy,
)

__all__ = [
    "airy", "beta", "betainc", "betaincc", "betainccinv", "betaincinv", "betaln", "binom", "boxcox",
    "boxcox1p", "cbrt", "dawsn", "digamma", "ellipe", "ellipk", "entr", "erf", "erfc", "erfcinv",
    "erfcx", "erfi", "erfinv", "exp1", "exp10", "exp2", "expi", "expit", "expm1", "expn", "exprel",
    "factorial", "fresnel", "gamma", "gammainc", "gammaincc", "gammainccinv", "gammaincinv",
    "gammaln", "gammasgn", "hankel1", "hankel2", "huber", "hyp0f1", "hyp1f1", "hyp2f1", "hyperu",
    "i0", "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "jn", "jv", "k0", "k0e", "k1", "k1e",
    "kl_div", "kn", "kv", "kve", "log1p", "log_expit", "log_ndtr", "log_softmax", "loggamma",
    "logit", "logsumexp", "multigammaln", "ndtr", "ndtri", "ndtri_exp", "owens_t", "poch",
    "polygamma", "pseudo_huber", "psi", "rel_entr", "rgamma", "shichi", "sici", "softmax",
    "softplus", "spence", "stdtr", "stdtrit", "wofz", "xlog1py", "xlogy", "y0", "y1", "yn", "yv",
    "zeta", "zetac",
]
