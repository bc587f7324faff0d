"""The error that the command line shows as one line."""


class InputError(ValueError):
    """A file or setting that the user gave cannot be used. The message names the cause."""
