"""How long jobs tell their caller where they are."""

from collections.abc import Callable

# Called between steps with the fraction done and the step that starts. It cancels the job by raising.
Progress = Callable[[float, str], None]


def silent(fraction: float, step: str) -> None:
    """The progress callback of a caller that doesn't watch."""
