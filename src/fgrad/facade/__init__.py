"""The object style: variables, modules and stateful optimizers, on the functional core."""
