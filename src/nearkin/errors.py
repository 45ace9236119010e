"""The errors and warnings that nearkin raises on purpose."""

import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the remedy."""


class MissingExtra(InputError, ImportError):
    """A feature needs a package that is not installed."""


class MiscompileError(RuntimeError):
    """The compiler makes wrong code for this CPU, so no answer could be trusted."""


class Note(UserWarning):
    """Something about the data that the user should hear of, such as a cell that could not be read."""


def warn(notes: Iterable[str]) -> None:
    """For a public function to call, so that the warnings point at its caller."""
    for note in notes:
        warnings.warn(note, Note, stacklevel=3)
