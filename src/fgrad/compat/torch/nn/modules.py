"""`torch.nn`'s classes: a subclass of each of fgrad's, which makes tensors."""

from typing import Any, ClassVar, Self

import fgrad.nn
from fgrad.compat.torch._creation import dtype_and_device
from fgrad.compat.torch._dtypes import DEFAULTS
from fgrad.compat.torch._refusals import missing_names
from fgrad.compat.torch._tensor import Parameter, Tensor
from fgrad.core.errors import located
from fgrad.core.types import DType

__getattr__ = missing_names(__name__)


class Module(fgrad.nn.Module):
    parameter_class, buffer_class = Parameter, Tensor
    variants: ClassVar[dict[type, type]] = {}

    @classmethod
    def resolve_dtype(cls, dtype: Any) -> DType:
        return DEFAULTS.floating if dtype is None else super().resolve_dtype(dtype)

    def to(
        self,
        *targets: Any,
        device: Any = None,
        dtype: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        wanted, place = dtype_and_device(*targets, device, dtype)
        if wanted is not None and wanted.kind not in "fc":
            raise located(TypeError, f"Module.to only takes floating point dtypes, not {wanted}.")
        if place is not None:
            super().to(place)
        return self if wanted is None else self.astype(wanted)

    def half(self) -> Self:
        return self.astype("float16")

    def float(self) -> Self:
        return self.astype("float32")

    def double(self) -> Self:
        return self.astype("float64")


def _variant(layer: type) -> type:
    made = type(layer.__name__, (layer, Module), {"__module__": __name__, "__doc__": layer.__doc__})
    Module.variants[layer] = made
    return made


LAYERS = {
    name: _variant(each)
    for name, each in vars(fgrad.nn).items()
    if isinstance(each, type) and issubclass(each, fgrad.nn.Module) and name != "Module"
}
globals().update(LAYERS)
