"""Keeping two homes from taking each other's deployments on one Prefect server."""

from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound

from thyroflow.infra.errors import SettingsError
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.ownership import TAG, ledger_id


def claim_deployment(flow: str, study: str, ledger: Ledger) -> list[str]:
    """The tags that mark a deployment as ours. Refuses one that is someone else's."""
    ours = f"{TAG}:{ledger_id(ledger, study)}"
    try:
        with get_client(sync_client=True) as client:
            found = client.read_deployment_by_name(f"{flow}/{study}")
    except ObjectNotFound:
        return [ours]
    owners = {tag for tag in found.tags if tag.startswith(f"{TAG}:")}
    # Release 0.1.0 set no tag.
    if owners - {ours} or not (found.entrypoint or "").startswith("thyroflow."):
        raise SettingsError(
            f"The deployment {flow}/{study} in Prefect belongs to another home or program. Give "
            "your study another name or, if that deployment is no longer used, delete it there."
        )
    return sorted({ours, *found.tags})
