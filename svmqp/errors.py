"""Everything that svmqp raises or warns."""


class SvmqpError(Exception):
    """Base class of every svmqp error."""


class InputError(SvmqpError, ValueError):
    """An argument, a model or a file is not valid."""


class NoMarginError(InputError):
    """ν is so small that the ν-classifier's margin is zero."""


class InfeasibleError(SvmqpError):
    """No model satisfies the constraints."""


class UnboundedError(SvmqpError):
    """The objective can be made as low as one likes."""


class BackendError(SvmqpError):
    """A backend is not installed, or its solver failed."""


class TooLargeError(SvmqpError):
    """The request is past a size limit, or would not fit in memory."""


class AccuracyWarning(UserWarning):
    """A solve returned its best point without proving it optimal."""
