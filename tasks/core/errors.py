"""What can be wrong with a user's input, and with a stored version."""

from enum import StrEnum


class ReasonCode(StrEnum):
    """Why a case has no risk. The ledger stores these values."""

    INVALID_ROW = "invalid_row"
    REUSED_CASE_ID = "reused_case_id"
    OUTSIDE_ROOTS = "outside_roots"
    MOSTLY_EMPTY = "mostly_empty"
    UNUSABLE_FILE = "unusable_file"
    FILES_GONE = "files_gone"
    FILES_CHANGED = "files_changed"
    UNMOUNTED = "unmounted"
    ARCHIVED = "archived"
    WORKER_FAILURE = "worker_failure"
    FAULT = "fault"
    VOIDED = "voided"
    INELIGIBLE = "ineligible"
    UNSERVED_STRATUM = "unserved_stratum"
    OUTSIDE_TRAINING = "outside_training"
    RARE_CATEGORY = "rare_category"
    UNFAMILIAR = "unfamiliar"
    NEEDS_MASK = "needs_mask"
    TABLE_FAULT = "table_fault"
    NO_PREDICTION = "no_prediction"
    NEEDS_OUTLINE = "needs_outline"
    NO_NODULE = "no_nodule"
    SEVERAL_NODULES = "several_nodules"
    UNCERTAIN_OUTLINE = "uncertain_outline"
    NOT_AT_CALLIPERS = "not_at_callipers"
    MISPLACED_OUTLINE = "misplaced_outline"

    @property
    def about_row(self) -> bool:
        """Whether the table is at fault, so that no change to the case's files can mend it."""
        return self in (self.INVALID_ROW, self.REUSED_CASE_ID, self.OUTSIDE_ROOTS)

    @property
    def abstains(self) -> bool:
        """Whether the input is sound, and it is the model that does not cover the case."""
        return self in (
            self.INELIGIBLE,
            self.UNSERVED_STRATUM,
            self.OUTSIDE_TRAINING,
            self.RARE_CATEGORY,
            self.UNFAMILIAR,
            self.NEEDS_MASK,
            self.TABLE_FAULT,
            self.NO_PREDICTION,
            self.NEEDS_OUTLINE,
            self.NO_NODULE,
            self.SEVERAL_NODULES,
            self.UNCERTAIN_OUTLINE,
            self.NOT_AT_CALLIPERS,
            self.MISPLACED_OUTLINE,
        )

    @property
    def unmeasured(self) -> bool:
        """Whether a case that abstains for this reason has no features."""
        return self in (self.NEEDS_MASK, self.NEEDS_OUTLINE, self.NO_NODULE)

    @property
    def waits(self) -> bool:
        """Whether the nightly run leaves the case to the next run instead of rejecting it."""
        return self in (self.FILES_CHANGED, self.UNMOUNTED, self.FAULT)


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

    def __init__(self, message: str, code: ReasonCode = ReasonCode.UNUSABLE_FILE) -> None:
        super().__init__(message)
        self.code = code


class DamagedError(Exception):
    """A stored version cannot be used: it is not what was saved, or it is outdated."""
