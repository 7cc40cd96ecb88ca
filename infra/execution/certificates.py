"""TLS for the cluster: whoever holds its certificate may run code on it, and nobody else."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.storage import atomic_write

if TYPE_CHECKING:
    from distributed import Security

AUTHORITY, CERTIFICATE, KEY = FILES = ("ca.pem", "member.pem", "member.key")


def issue_certificates(folder: Path, days: int = 825) -> None:
    """Write a new authority and the certificate that schedulers, workers and commands share.

    The authority's key is thrown away, so no further certificate can be made in its name.
    """
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    if all((folder / name).exists() for name in FILES):
        raise SettingsError(f"{folder} already holds certificates. Name an empty folder.")
    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def named(name: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"thyroflow {name}")])

    def certify(name: str, holder: ec.EllipticCurvePrivateKey) -> bytes:
        return (
            x509.CertificateBuilder()
            .subject_name(named(name))
            .issuer_name(named("authority"))
            .public_key(holder.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))  # The machines' clocks may differ.
            .not_valid_after(now + timedelta(days=days))
            .add_extension(x509.BasicConstraints(holder is signer, None), critical=True)
            .sign(signer, hashes.SHA256())
            .public_bytes(pem)
        )

    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    contents = certify("authority", signer), certify("member", key), secret
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, content in zip(FILES, contents, strict=True):
        with atomic_write(folder / name, mode=0o600) as draft:
            draft.write_bytes(content)


def security(folder: Path) -> "Security":
    """Dask's settings for the certificates in `folder`."""
    from distributed import Security

    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise SettingsError(
            f"There is no certificate for the cluster: {folder} lacks {', '.join(missing)}. "
            "Copy the scheduler's tls folder there, or set THYROFLOW_TLS to where it is."
        )
    paths = {"tls_ca_file": str(folder / AUTHORITY)}
    for role in ("client", "scheduler", "worker"):
        paths[f"tls_{role}_cert"] = str(folder / CERTIFICATE)
        paths[f"tls_{role}_key"] = str(folder / KEY)
    found = Security(require_encryption=True, **paths)
    try:
        found.get_connection_args("client")
    except (ssl.SSLError, PermissionError):
        raise SettingsError(f"The certificates in {folder} are damaged or unreadable.") from None
    return found
