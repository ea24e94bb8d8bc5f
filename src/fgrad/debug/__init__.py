"""Looking inside transformed and compiled code."""

from fgrad.debug.drawing import Drawing, draw_ir, draw_tape
from fgrad.debug.origins import NanError
from fgrad.debug.printing import callback, print
from fgrad.debug.watcher import find_nans

__all__ = ["Drawing", "NanError", "callback", "draw_ir", "draw_tape", "find_nans", "print"]
