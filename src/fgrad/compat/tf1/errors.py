"""The errors that a run raises."""

from typing import Any


class OpError(Exception):
    def __init__(self, node_def: Any = None, op: Any = None, message: str = "") -> None:
        super().__init__(node_def, op, message)
        self.node_def, self.op, self.message = node_def, op, message

    def __str__(self) -> str:
        return self.message


class InvalidArgumentError(OpError):
    """An operation got a wrong shape or value, or a placeholder got none."""


class FailedPreconditionError(OpError):
    """A variable was read before it was initialized."""


class NotFoundError(OpError):
    """A checkpoint lacks a variable."""


class DataLossError(OpError):
    """A checkpoint is damaged."""


class OutOfRangeError(OpError):
    """Scripts catch it at the end of their input. Nothing in the dialect raises it."""
