"""The exceptions, which have the names and the codes of those in `tf.errors`."""

import enum


class Code(enum.IntEnum):
    """The kinds of failure. They have the same numbers in gRPC and TensorFlow."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Error(Exception):
    """A failure of Tryst's. Each code has a subclass."""

    __module__ = "tryst"
    code: Code = Code.UNKNOWN

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "tryst"  # As tracebacks and pickles name it.

    @property
    def message(self) -> str:
        return str(self)


class CancelledError(Error):
    code = Code.CANCELLED


class UnknownError(Error):
    code = Code.UNKNOWN


class InvalidArgumentError(Error, ValueError):
    code = Code.INVALID_ARGUMENT


class DeadlineExceededError(Error):
    code = Code.DEADLINE_EXCEEDED


class NotFoundError(Error):
    code = Code.NOT_FOUND


class AlreadyExistsError(Error):
    code = Code.ALREADY_EXISTS


class PermissionDeniedError(Error):
    code = Code.PERMISSION_DENIED


class ResourceExhaustedError(Error):
    code = Code.RESOURCE_EXHAUSTED


class FailedPreconditionError(Error):
    code = Code.FAILED_PRECONDITION


class AbortedError(Error):
    code = Code.ABORTED


class OutOfRangeError(Error):
    code = Code.OUT_OF_RANGE


class UnimplementedError(Error):
    code = Code.UNIMPLEMENTED


class InternalError(Error):
    code = Code.INTERNAL


class UnavailableError(Error):
    code = Code.UNAVAILABLE


class DataLossError(Error):
    code = Code.DATA_LOSS


class UnauthenticatedError(Error):
    code = Code.UNAUTHENTICATED


_CLASSES: dict[int, type[Error]] = {subclass.code: subclass for subclass in Error.__subclasses__()}


def error(code: int, message: str) -> Error:
    return _CLASSES.get(code, UnknownError)(message)
