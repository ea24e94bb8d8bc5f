"""Ordinary differential equations, solved in compiled code and differentiable in both modes."""

from fgrad.scipy.integrate.solving import IntegrationError, odeint

__all__ = ["IntegrationError", "odeint"]
