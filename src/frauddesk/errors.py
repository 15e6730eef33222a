"""The errors that are no fault of ours: wrong input, and a database that is away."""


class InputError(ValueError):
    """Wrong input. The message names the file, column or row, and the fix."""


class UnavailableError(Exception):
    """The service can't use its database just now. Sending the request again is safe."""
