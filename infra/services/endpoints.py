"""Where the services are, and how to sign in to them."""

import dataclasses
import json
import secrets
from dataclasses import dataclass
from typing import Self

from pydantic import SecretStr

from thyroflow.infra.home import Home
from thyroflow.infra.storage import atomic_write

USERNAME = "thyroflow"


@dataclass(frozen=True)
class Endpoints:
    """An address is None for a service that was not needed."""

    username: str
    password: SecretStr
    """With `username`, for the console and for every server that thyroflow started itself."""
    prefect_url: str | None = None
    """The web interface. The API is under /api."""
    prefect_auth: SecretStr | None = None
    """`user:password`."""
    prefect_api_key: SecretStr | None = None
    mlflow_url: str | None = None
    mlflow_username: str | None = None
    mlflow_password: SecretStr | None = None
    mlflow_token: SecretStr | None = None
    console_url: str | None = None
    scheduler: str | None = None
    """The team's scheduler; None for the local cluster."""

    @classmethod
    def of(cls, home: Home) -> Self:
        """What the settings give, and the home's own credentials for the rest."""
        settings, password = home.settings, _password(home)
        own_prefect, own_mlflow = not settings.prefect_url, not settings.mlflow_url
        return cls(
            username=USERNAME,
            password=SecretStr(password),
            prefect_url=settings.prefect_url,
            prefect_auth=SecretStr(f"{USERNAME}:{password}")
            if own_prefect
            else settings.prefect_auth,
            prefect_api_key=None if own_prefect else settings.prefect_api_key,
            mlflow_url=settings.mlflow_url,
            mlflow_username=USERNAME if own_mlflow else settings.mlflow_username,
            mlflow_password=SecretStr(password) if own_mlflow else settings.mlflow_password,
            mlflow_token=None if own_mlflow else settings.mlflow_token,
            scheduler=settings.scheduler,
        )

    def dump(self) -> str:
        """JSON with the secrets in the clear, for a file in the home."""
        return json.dumps(dataclasses.asdict(self), default=SecretStr.get_secret_value)

    @classmethod
    def parse(cls, text: str) -> Self:
        fields = json.loads(text)
        for name in (
            "password",
            "prefect_auth",
            "prefect_api_key",
            "mlflow_password",
            "mlflow_token",
        ):
            fields[name] = fields[name] and SecretStr(fields[name])
        return cls(**fields)


def _password(home: Home) -> str:
    file = home.path / "password"
    if not (password := file.read_text().strip() if file.exists() else ""):
        password = secrets.token_hex(16)
        with atomic_write(file, mode=0o600) as draft:
            draft.write_text(password + "\n")
    return password
