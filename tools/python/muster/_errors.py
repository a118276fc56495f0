"""What the package raises, besides ValueError for a bad argument and TimeoutError."""


class Error(Exception):
    """The base of the others."""


class Refused(Error):
    """The server will not talk to this device."""

    _ADVICE = {
        "version": "it does not speak this version of the protocol",
        "key": "the device's key is wrong or missing, or the server does not authenticate",
        "revoked": "the device is revoked",
        "not_encrypted": "it takes only encrypted requests; give the Device encrypt=True",
        "cannot_decrypt": "it is too old for encrypted requests; upgrade it, or do not encrypt",
    }

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"the server refused the device: {self._ADVICE.get(self.reason, self.reason)}"


class TaskLost(Error):
    """The device no longer has its seat. `reason` is a name such as "expired"."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"the task is gone: {self.reason}"


class InvalidProof(Error):
    """A proof is damaged, forged or another job's."""


class ApiError(Error):
    """A request failed. `status` is the HTTP status, or None if no response came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class JobWarning(UserWarning):
    """The server took a job, and has something to say of it, such as that it has finished."""
