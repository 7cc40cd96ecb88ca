"""Where the services are: `settings.toml` in the home, overridden by THYROFLOW_* variables."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic_settings
from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    IPvAnyNetwork,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from thyroflow.infra import addresses
from thyroflow.infra.errors import SettingsError


def verbose() -> bool:
    """Whether the user asked to see what Prefect, Dask and MLflow have to say."""
    return os.environ.get("THYROFLOW_VERBOSE") == "1"


_Server = Annotated[str, AfterValidator(addresses.server)]
_Heartbeat = Annotated[SecretStr, AfterValidator(addresses.heartbeat)]


class Settings(BaseSettings):
    """A service without an address is started by thyroflow itself."""

    model_config = SettingsConfigDict(
        env_prefix="THYROFLOW_", env_ignore_empty=True, extra="forbid", frozen=True
    )

    prefect_url: Annotated[str, AfterValidator(addresses.prefect_server)] | None = None
    prefect_auth: SecretStr | None = None
    """`user:password` for the team's Prefect server."""
    prefect_api_key: SecretStr | None = None
    prefect_link: _Server | None = None
    """Where a browser reaches Prefect, if not at `prefect_url`."""
    mlflow_url: _Server | None = None
    mlflow_username: str | None = None
    mlflow_password: SecretStr | None = None
    mlflow_token: SecretStr | None = None
    mlflow_link: _Server | None = None
    ledger_url: Annotated[SecretStr, AfterValidator(addresses.database)] | None = None
    artifacts: Annotated[str, AfterValidator(addresses.bucket)] | None = None
    """Where thyroflow's own MLflow server keeps models and reports, if not in the home."""
    cache: str = "cache"
    """A folder, relative to the home, or an s3:// address."""
    mirror_size: Annotated[ByteSize, Field(gt=0)] = ByteSize(20 * 10**9)
    """The most that this machine keeps of files from S3, beyond those in use."""
    scheduler: Annotated[str, AfterValidator(addresses.scheduler_address)] | None = None
    tls: Path = Path("tls")
    """The folder of the cluster's certificates, relative to the home."""
    private_network: bool = False
    """Whether machines may exchange gradients without encryption."""
    workers: PositiveInt | None = None
    """Worker processes on this machine. By default one for each core."""
    worker_memory: Annotated[ByteSize, Field(gt=0)] | None = None
    """The most that one worker process may hold. By default 80% of the machine's memory."""
    case_seconds: PositiveFloat = 1800
    """The longest that one case, or one part of a slide, may run."""
    keep_days: Annotated[int, Field(ge=1, le=36_500)] = 90
    """How long Prefect's runs, logs, and the reports of versions that never served are kept."""
    alert_urls: list[Annotated[SecretStr, AfterValidator(addresses.receiver)]] = []
    heartbeat_url: _Heartbeat | None = None
    """For the whole home."""
    heartbeat_urls: dict[str, _Heartbeat] = {}
    """By study."""
    console_host: str = "127.0.0.1"
    console_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    console_url: Annotated[str, AfterValidator(addresses.site)] | None = None
    """The address that people use."""
    console_certificate: Path | None = None
    """PEM, relative to the home, like the key."""
    console_key: Path | None = None
    console_proxy: IPvAnyNetwork | None = None
    """The proxy that ends TLS."""
    pacs_url: Annotated[str, AfterValidator(addresses.pacs)] | None = None
    """A DICOMweb service, or dicom://AE_TITLE@HOST:PORT, which is dicoms:// with TLS."""
    pacs_username: str | None = None
    pacs_password: SecretStr | None = None
    pacs_token: SecretStr | None = None
    pacs_ca: Path | None = None
    """Who signed the PACS's certificate: PEM, relative to the home, like the next two."""
    pacs_certificate: Path | None = None
    """thyroflow's own."""
    pacs_key: Path | None = None
    pacs_own_title: Annotated[str, AfterValidator(addresses.ae_title)] = "THYROFLOW"
    """The AE title under which the PACS knows thyroflow."""
    pacs_own_port: Annotated[int, Field(ge=1, le=65535)] = 11112
    """Where the PACS sends what C-MOVE asks for."""
    pacs_seconds: PositiveFloat = 60
    """The longest wait for one of its answers."""

    @field_validator("heartbeat_urls")
    @classmethod
    def _one_for_each(cls, urls: dict[str, SecretStr]) -> dict[str, SecretStr]:
        if len(set(urls.values())) < len(urls):
            raise ValueError("needs a URL for each study, or one hides another's silence")
        return urls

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
        except pydantic_settings.SettingsError as error:
            raise SettingsError(
                'THYROFLOW_HEARTBEAT_URLS must be a JSON object, such as {"study": "https://..."}.'
                if "heartbeat_urls" in str(error)
                else 'THYROFLOW_ALERT_URLS must be a JSON list, such as ["mailto://..."].'
            ) from None
        except ValidationError as error:
            problem = error.errors()[0]
            setting, *within = problem["loc"]
            variable = f"THYROFLOW_{str(setting).upper()}"
            place = variable if os.environ.get(variable) else f"{file}, {setting}"
            place += "".join(f" {e + 1 if isinstance(e, int) else e}" for e in within)
            cause = problem["msg"].removeprefix("Value error, ")
            raise SettingsError(f"{place}: {cause}.") from None
