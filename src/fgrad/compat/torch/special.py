"""`torch.special`, on `fgrad.scipy.special`, which is imported at the first call."""

from typing import Any

from fgrad.compat.torch import _reductions  # noqa: F401
from fgrad.compat.torch._dtypes import floating
from fgrad.compat.torch._elementwise import binary, unary
from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._translation import FUNCTIONS, Function, export, shared, translate
from fgrad.core.array import Array
from fgrad.primitives.elementwise import convert

__getattr__ = missing_names(__name__)

_OF_ONE = """erf erfc erfcx erfinv gammaln digamma psi entr ndtr ndtri log_ndtr i0 i0e i1 i1e"""
_OF_TWO = "xlogy xlog1py gammainc gammaincc zeta"
_ALSO_IN_TORCH = {
    **{name: name for name in ("erf", "erfc", "erfinv", "digamma", "i0", "xlogy")},
    "lgamma": "gammaln", "igamma": "gammainc", "igammac": "gammaincc",
}  # fmt: skip


def _scipy(name: str) -> Function:
    def compute(*arguments: Any) -> Any:
        import fgrad.scipy.special

        dtype = next(x.dtype for x in arguments if isinstance(x, Array))
        return convert(getattr(fgrad.scipy.special, name)(*arguments), dtype)

    return compute


for _make, _names in ((unary, _OF_ONE), (binary, _OF_TWO)):
    for _name in _names.split():
        globals()[_name] = translate(_make(_scipy(_name)), _name)
for _name, _source in _ALSO_IN_TORCH.items():
    export(globals()[_source], _name)
for _name in ("exp2", "expm1", "log1p", "sinc", "round", "softmax", "log_softmax", "logsumexp"):
    globals()[_name] = FUNCTIONS[_name]
expit = FUNCTIONS["sigmoid"]


@shared()
def logit(input: Array, eps: float | None = None) -> Any:
    (x,) = floating(input)
    return _scipy("logit")(x if eps is None else x.clip(eps, 1 - eps))


@shared(method=False)
def polygamma(n: int, input: Array) -> Any:
    return _scipy("polygamma")(n, *floating(input))


@translate
def multigammaln(input: Array, p: int) -> Any:
    return _scipy("multigammaln")(*floating(input), p)
