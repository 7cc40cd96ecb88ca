"""What can be wrong with a user's input, and with a stored version."""


def printable(text: str) -> str:
    """With the bytes of a file name that is not UTF-8 spelt out, so that it can be stored."""
    return text.encode(errors="backslashreplace").decode()


class InputError(Exception):
    """The command cannot go on. The message names the place, the cause and the cure.

    It may name files and patients, so it goes to the user and the ledger and never to a log.
    """

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class CaseError(InputError):
    """One case cannot be used. It is rejected with this message, and the others go on."""


class DamagedError(Exception):
    """A stored version is not what was saved."""
