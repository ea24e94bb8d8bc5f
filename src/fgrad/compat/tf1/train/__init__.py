"""`tf.train`."""

# ruff: noqa: F401, I001
# fmt: off
from fgrad.compat.tf1._refusals import missing_names
from fgrad.compat.tf1.train._optimizers import (
    AdadeltaOptimizer, AdagradOptimizer, AdamOptimizer, GradientDescentOptimizer, MomentumOptimizer,
    Optimizer, RMSPropOptimizer,
)
from fgrad.compat.tf1.train._saver import (
    Saver, checkpoint_exists, get_checkpoint_state, latest_checkpoint, list_variables,
    load_variable,
)
from fgrad.compat.tf1.train._schedules import (
    ExponentialMovingAverage, cosine_decay, create_global_step, exponential_decay, get_global_step,
    get_or_create_global_step, global_step, inverse_time_decay, natural_exp_decay,
    piecewise_constant, polynomial_decay,
)

piecewise_constant_decay = piecewise_constant
__getattr__ = missing_names(__name__)
