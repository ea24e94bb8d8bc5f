"""Modules: objects that hold parameters, and call the pure functions of `fgrad.learning`."""
