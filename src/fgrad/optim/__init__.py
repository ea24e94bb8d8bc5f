"""Optimizers: pure rules in lower case, and classes that keep state and update parameters."""

from fgrad.facade.optimizer_base import Optimizer
from fgrad.facade.optimizers import SGD, Adagrad, Adam, AdamW, RMSprop
from fgrad.learning.clipping import clip_by_global_norm, clip_by_value, global_norm
from fgrad.learning.rule import Rule
from fgrad.learning.schedules import (
    cosine_schedule,
    exponential_schedule,
    join_schedules,
    linear_schedule,
    warmup_cosine_schedule,
)
from fgrad.learning.updates import adagrad, adam, adamw, rmsprop, sgd
from fgrad.optim import lr_scheduler

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "Rule",
    "adagrad",
    "adam",
    "adamw",
    "clip_by_global_norm",
    "clip_by_value",
    "cosine_schedule",
    "exponential_schedule",
    "global_norm",
    "join_schedules",
    "linear_schedule",
    "lr_scheduler",
    "rmsprop",
    "sgd",
    "warmup_cosine_schedule",
]
