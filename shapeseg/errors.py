"""The one exception that users see."""


class ShapeSegError(Exception):
    """An input was refused or a run failed. The message is one plain sentence that names the cause."""
