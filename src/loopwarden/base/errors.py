"""The errors that users see."""


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the place and the cause."""
