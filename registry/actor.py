"""Who made a decision."""

import os
import pwd
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Actor:
    name: str
    automatic: bool = False
    """Whether a rule decided, such as `auto_promote`, and not a person."""

    @property
    def is_person(self) -> bool:
        return not self.automatic and self != PREFECT

    @classmethod
    def of_process(cls) -> Self:
        """From the system's accounts, since anyone can set $LOGNAME."""
        try:
            return cls(pwd.getpwuid(os.getuid()).pw_name)
        except KeyError:
            return cls(f"user {os.getuid()}")


PREFECT = Actor("Prefect")
"""Its server has one account, so it cannot say who started a run."""
