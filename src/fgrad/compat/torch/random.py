"""`torch.random`: the state of the global generator."""

from fgrad.compat.torch._random import default_generator
from fgrad.compat.torch._refusals import missing_names

__getattr__ = missing_names(__name__)

manual_seed, seed = default_generator.manual_seed, default_generator.seed
initial_seed = default_generator.initial_seed
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state
