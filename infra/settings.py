"""Where the services are: `settings.toml` in the home, overridden by THYROFLOW_* variables."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import pydantic_settings
from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from thyroflow.infra.errors import SettingsError


def verbose() -> bool:
    """Whether the user asked to see what Prefect, Dask and MLflow have to say."""
    return os.environ.get("THYROFLOW_VERBOSE") == "1"


def _server(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must start with http:// or https://")
    if parts.username:
        raise ValueError("must hold no credentials, which have settings of their own")
    return url.rstrip("/")


def _prefect_server(url: str) -> str:
    return _server(url).removesuffix("/api")


def _database(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise ValueError("must start with postgresql://")
    return SecretStr(f"postgresql+psycopg://{rest}")


def _bucket(address: str) -> str:
    if not address.startswith("s3://"):
        raise ValueError("must start with s3://")
    return address


def scheduler_address(address: str) -> str:
    """A scheduler's full address. One without a protocol is reached over TLS."""
    return address if "://" in address else f"tls://{address}"


class Settings(BaseSettings):
    """A service without an address is started by thyroflow itself."""

    model_config = SettingsConfigDict(
        env_prefix="THYROFLOW_", env_ignore_empty=True, extra="forbid", frozen=True
    )

    prefect_url: Annotated[str, AfterValidator(_prefect_server)] | None = None
    prefect_auth: SecretStr | None = None
    """`user:password` for the team's Prefect server."""
    mlflow_url: Annotated[str, AfterValidator(_server)] | None = None
    mlflow_username: str | None = None
    mlflow_password: SecretStr | None = None
    ledger_url: Annotated[SecretStr, AfterValidator(_database)] | None = None
    artifacts: Annotated[str, AfterValidator(_bucket)] | None = None
    """Where thyroflow's own MLflow server keeps models and reports, if not in the home."""
    cache: str = "cache"
    """A folder, relative to the home, or an s3:// address."""
    scheduler: Annotated[str, AfterValidator(scheduler_address)] | None = None
    tls: Path = Path("tls")
    """The folder of the cluster's certificates, relative to the home."""
    workers: PositiveInt | None = None
    """Worker processes on this machine. By default one for each core."""
    worker_memory: Annotated[ByteSize, Field(gt=0)] | None = None
    """The most that one worker process may hold. By default 80% of the machine's memory."""
    case_seconds: PositiveFloat = 1800
    """The longest that one case, or one part of a slide, may run."""
    alert_urls: list[SecretStr] = []
    heartbeat_url: SecretStr | None = None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @classmethod
    def load(cls, file: Path) -> Self:
        """Read `file`, which need not exist, and the environment."""
        try:
            written: dict[str, Any] = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            written = {}
        except ValueError as error:
            raise SettingsError(f"{file} is not valid TOML: {error}.") from None
        for key in sorted(written.keys() - cls.model_fields.keys()):
            nearest = difflib.get_close_matches(key, cls.model_fields, n=1, cutoff=0)[0]
            raise SettingsError(f"{file}: unknown setting {key}. Did you mean {nearest}?")
        # Pydantic's own messages quote the values, which may be secrets.
        try:
            return cls(**written)
        except pydantic_settings.SettingsError:
            raise SettingsError(
                'THYROFLOW_ALERT_URLS must be a JSON list, such as ["mailto://..."].'
            ) from None
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            variable = f"THYROFLOW_{key.upper()}"
            place = variable if os.environ.get(variable) else f"{file}, {key}"
            cause = problem["msg"].removeprefix("Value error, ")
            raise SettingsError(f"{place}: {cause}.") from None
