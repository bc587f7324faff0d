"""The errors that the command line shows as one line."""


class InputError(ValueError):
    """A file or setting that the user gave cannot be used. The message names the cause."""


class InputErrors(InputError):
    """Several files cannot be used. The message has a line for each, and then the `summary`."""

    def __init__(self, errors: list[InputError], summary: str) -> None:
        self.lines = [*map(str, errors), summary]
        super().__init__("\n".join(self.lines))


class ServerError(OSError):
    """A model server gave no answer. `code` is the name of a gRPC status, over REST too."""

    def __init__(self, message: str, code: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.code = code
