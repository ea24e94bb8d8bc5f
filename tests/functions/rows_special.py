"""`scipy.special`."""

from functions.table import INEXACT, area, between, number, real

row = area("fgrad.scipy.special", "scipy.special")

WHOLE_LINE = real(dtypes="dfl", special=True)
PLANE = number(dtypes=INEXACT)
POSITIVE = between(0.3, 6, special=True)
SHAPE = between(0.3, 6, "b")
RIGHT_HALF = between(0.3, 6, dtypes=INEXACT)
UNIT = between(0.05, 0.95, special=True)
CONSTANT = between(0.5, 3, "", "d", fixed=True)
ORDER = between(0, 5, "b", "l")

FUNCTIONS_OF = {
    (WHOLE_LINE,): "erf erfc erfcx erfi dawsn ndtr log_ndtr j0 j1 i0 i1 i0e i1e expit log_expit "
    "exprel exp2 exp10 cbrt softplus gammasgn",
    (PLANE,): "erf erfc erfcx erfi dawsn wofz ndtr log_ndtr fresnel airy expm1 rgamma",
    (POSITIVE,): "gammaln digamma psi y0 y1 k0 k1 k0e k1e entr",
    (RIGHT_HALF,): "gamma loggamma log1p expi exp1 spence sici shichi",
    (UNIT,): "erfinv erfcinv ndtri logit ellipk ellipe",
    (SHAPE, POSITIVE): "beta betaln poch binom gammainc gammaincc xlogy xlog1py rel_entr kl_div",
    (SHAPE, UNIT): "gammaincinv gammainccinv stdtrit",
    (SHAPE, WHOLE_LINE): "stdtr huber pseudo_huber owens_t",
    (SHAPE, RIGHT_HALF): "jv jn yv iv ive kv kve hankel1 hankel2",
    (ORDER, POSITIVE): "yn kn expn",
    (POSITIVE, real("b", "df")): "boxcox boxcox1p",
    (SHAPE, SHAPE, UNIT): "betainc betaincc betaincinv betainccinv",
}
AXES = [{}, {"axis": 1}, {"axis": (1, 0)}]

ROWS = [
    *[row(name, *data) for data, names in FUNCTIONS_OF.items() for name in names.split()],
    row("ndtri_exp", between(-60, -0.1)),
    row("zetac", between(1.2, 9)),
    row("zeta", between(1.2, 9)),
    row("zeta", between(-5, 0.8)),
    row("zeta", between(1.2, 9), SHAPE),
    row("polygamma", ORDER, between(0.5, 6, dtypes="d")),
    row("multigammaln", between(1.1, 9, dtypes="d"), 3),
    row("factorial", between(-2, 6, dtypes="d")).but(shortest=1),
    row("hyp0f1", CONSTANT, PLANE),
    row("hyp1f1", CONSTANT, CONSTANT, PLANE),
    row("hyp2f1", *[CONSTANT] * 3, between(-2, 0.7, dtypes=INEXACT)),
    row("hyperu", CONSTANT, CONSTANT, between(0.5, 4)),
    *[row("logsumexp", WHOLE_LINE, **axis).but(shortest=1) for axis in AXES],
    row("logsumexp", PLANE, axis=0, keepdims=True).but(shortest=1),
    row("logsumexp", real(dtypes="df"), -1, between(0.1, 2, "b")).but(shortest=1),
    row("logsumexp", real(dtypes="df"), 0, real(dtypes="df"), return_sign=True).but(shortest=1),
    *[row("softmax", real(dtypes="dfl"), **axis).but(shortest=1) for axis in AXES[:2]],
    *[row("log_softmax", real(dtypes="dfl"), **axis).but(shortest=1) for axis in AXES[:2]],
]
