"""The errors that a user can meet. Each message is one line: the file, the cause, the remedy."""


class RcaError(Exception):
    """The job could not be done. The command exits with 1."""


class InputError(RcaError):
    """A file, a flag or an argument is wrong. The command exits with 2."""


class ModelError(RcaError):
    """A model could not be reached, or gave no usable reply."""
