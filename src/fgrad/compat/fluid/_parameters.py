"""Making parameters and other lasting variables, in either mode."""

from typing import Any

from fgrad.compat.fluid import initializer, unique_name
from fgrad.compat.fluid._eager import ParamBase, VarBase
from fgrad.compat.fluid._static import Parameter, StaticVariable
from fgrad.compat.fluid.framework import (
    default_main_program,
    default_startup_program,
    in_dygraph_mode,
    program_guard,
)
from fgrad.compat.fluid.param_attr import as_attr
from fgrad.core.errors import located


def persistent_variable(
    name: str, shape: Any, dtype: Any, first: initializer.Initializer, is_parameter: bool = False
) -> Any:
    """In a program, a name that is in use means the same variable, with its first initializer."""
    if in_dygraph_mode():
        made = (ParamBase if is_parameter else VarBase).wrap(first.values(shape, dtype))
        made.name, made._persistable = name, True
        return made
    main, startup = default_main_program().global_block(), default_startup_program().global_block()
    kind = Parameter if is_parameter else StaticVariable
    if main.has_var(name) and not isinstance(main.var(name), kind):
        raise located(ValueError, f"Variable {name} has been created before, and is no parameter.")
    is_new = not startup.has_var(name)
    if is_new:  # Before anything is declared, so that a refusal leaves the programs as they were.
        first.recipe(tuple(shape), key=0)
    declared = [
        block.create_var(name, shape, dtype, persistable=True, kind=kind)
        for block in (main, startup)
    ]
    if is_new:
        with program_guard(startup.program):
            first.values(shape, dtype, into=declared[1])
    return declared[0]


class Owner:
    """Names a layer and its parameters: "fc_0", with "fc_0.w_0" and "fc_0.b_0"."""

    def __init__(self, kind: str, name: str | None = None) -> None:
        self.name = name or unique_name.generate(kind)

    def parameter(
        self, attr: Any, shape: Any, dtype: Any, is_bias: bool = False, default: Any = None
    ) -> Any:
        """None if `attr` is False."""
        attr = as_attr(attr)
        if attr is None:
            return None
        if any(length is None or length < 1 for length in shape):
            problem = f"a parameter of {self.name} would have the shape {list(shape)}."
            raise located(ValueError, problem, "Only the length of the batch may be unknown.")
        name = attr.name or unique_name.generate(f"{self.name}.{'b' if is_bias else 'w'}")
        usual = initializer.Constant(0.0) if is_bias else initializer.Xavier()
        made = persistent_variable(name, shape, dtype, attr.initializer or default or usual, True)
        made.trainable, made.regularizer = attr.trainable, attr.regularizer
        made.optimize_attr = {"learning_rate": attr.learning_rate}
        made.stop_gradient = not attr.trainable and in_dygraph_mode()
        return made
