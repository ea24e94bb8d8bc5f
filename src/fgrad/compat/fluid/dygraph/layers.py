"""`Layer`, the base of models in dygraph mode, and its containers."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fgrad.compat.fluid._eager import ParamBase, set_values
from fgrad.compat.fluid._parameters import Owner
from fgrad.compat.fluid._static import Parameter
from fgrad.compat.fluid.framework import in_dygraph_mode
from fgrad.facade.modes import set_grad_enabled
from fgrad.facade.modules import containers
from fgrad.facade.modules.module import Module


class Layer(Module):
    """Subclass it, assign parameters and layers as attributes, and define `forward`."""

    parameter_class = ParamBase
    register_forward_post_hook = Module.register_forward_hook

    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        super().__init__()
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
        self._owner, self._dtype = Owner(name_scope or words.lower()), dtype

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):  # Outside dygraph mode, a layer builds a program.
            self._parameters[name] = value
        else:
            super().__setattr__(name, value)

    def full_name(self) -> str:
        return self._owner.name

    def create_parameter(
        self, shape: Any, attr: Any = None, dtype: Any = "float32", is_bias: bool = False,
        default_initializer: Any = None,
    ) -> Any:  # fmt: skip
        return self._owner.parameter(attr, shape, dtype, is_bias, default_initializer)

    def add_parameter(self, name: str, parameter: Any) -> Any:
        setattr(self, name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: Layer) -> Layer:
        self.add_module(name, sublayer)
        return sublayer

    def named_parameters(  # type: ignore[override]
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return super().named_parameters(prefix, include_sublayers)

    def parameters(self, include_sublayers: bool = True) -> list[Any]:  # type: ignore[override]
        return [each for _, each in self.named_parameters("", include_sublayers)]

    def named_sublayers(
        self, prefix: str = "", include_sublayers: bool = True, include_self: bool = False
    ) -> Iterator[tuple[str, Any]]:
        near = [self, *self.children()]
        for name, layer in self.named_modules(prefix):
            if (include_self or layer is not self) and (include_sublayers or layer in near):
                yield name, layer

    def sublayers(self, include_sublayers: bool = True) -> list[Any]:
        return [layer for _, layer in self.named_sublayers("", include_sublayers)]

    def train(self, mode: bool = True) -> Any:
        """As in Fluid, `eval` also turns recording off for every layer, until a `train`."""
        if in_dygraph_mode():
            set_grad_enabled(mode)
        return super().train(mode)

    def clear_gradients(self) -> None:
        for parameter in self.parameters():
            parameter.clear_gradient()

    def state_dict(  # type: ignore[override]
        self, destination: Any = None, include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> Any:  # fmt: skip
        """The parameters themselves, by their paths of attributes."""
        state = OrderedDict() if destination is None else destination
        for path, parameter in Module.named_parameters(self, "", include_sublayers, False):
            state[structured_name_prefix + path] = parameter
        return state

    def set_dict(
        self, stat_dict: Mapping[str, Any], include_sublayers: bool = True,
        use_structured_name: bool = True,
    ) -> None:  # fmt: skip
        """Copy values in, by path or by name. If one is missing or unfit, nothing changes."""
        own = self.state_dict(include_sublayers=include_sublayers)
        set_values(own if use_structured_name else {x.name: x for x in own.values()}, stat_dict)

    load_dict = set_dict


class Sequential(containers.Sequential, Layer):
    """Takes layers, or pairs of a name and a layer, and applies them in turn."""

    def __init__(self, *layers: Any) -> None:
        Layer.__init__(self)
        for position, each in enumerate(layers):
            self.add_sublayer(*each if isinstance(each, (tuple, list)) else (str(position), each))

    def __getitem__(self, key: Any) -> Any:
        return self._modules[key] if isinstance(key, str) else super().__getitem__(key)


class LayerList(containers.ModuleList, Layer):
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__(sublayers)


class ParameterList(containers.ParameterList, Layer):
    def __init__(self, parameters: Iterable[Any] | None = None) -> None:
        super().__init__(parameters)
