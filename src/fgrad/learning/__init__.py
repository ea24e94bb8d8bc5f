"""The mathematics of neural networks and their training, as pure functions.

Each function is one cached operation. `fgrad.nn` and `fgrad.optim` export them, beside the modules
and optimizers that the facade builds on them.
"""
