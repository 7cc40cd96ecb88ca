"""The two ways in which what thyroflow runs on can fail. Neither names a patient or a secret."""


class ServiceError(Exception):
    """A service is down or a disk is full. No case is at fault, and a later run can succeed."""


class SettingsError(Exception):
    """The settings, the home or an argument are wrong. The message names the cause and cure."""
