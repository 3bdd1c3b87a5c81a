import sys
import warnings
from types import FrameType


class Error(ValueError):
    """The data, the weights or the options were refused, or a run failed. The message is the executable's."""


class CompileError(Error):
    """The message is all that the compiler printed."""


class DlcWarning(UserWarning):
    """What the compiler or an executable would print as a warning or a note."""


def warn(message: str) -> None:
    """Blames the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DlcWarning, stacklevel=level)
