"""What it costs to hand work to the cluster, beside Dask's own `map` on the same two workers."""

import operator
import tempfile
from pathlib import Path

from benchmarks.measure import Ratio, print_ratios, wall_seconds
from thyroflow.infra.execution.connection import connect
from thyroflow.infra.home import Home
from thyroflow.infra.services import Need, running


def start_services(home: Home) -> None:
    needs: set[Need] = {"prefect", "mlflow", "dask"}
    with running(home, needs, print) as services, services.prefect(), services.mlflow():
        services.cluster()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.toml").write_text("workers = 2")
        home = Home.open(Path(folder))
        first, later = (wall_seconds(lambda: start_services(home)) for _ in range(2))
        with running(home, {"dask"}, print) as services:
            cluster = services.cluster()
            cluster.map(operator.add, 0, range(100))
            address = (home.path / "dask/scheduler").read_text()
            with connect(address, home.path / "dask/tls") as client:
                plain = wall_seconds(lambda: client.gather(client.map(operator.neg, range(2000))))
            small = wall_seconds(lambda: cluster.map(operator.add, 0, range(10_000)))
            large = wall_seconds(lambda: cluster.map(operator.add, 0, range(100_000)))
            shared = wall_seconds(
                lambda: cluster.map(operator.getitem, bytes(300 * 10**6), range(100))
            )
    print_ratios(
        "Dask's map",
        [
            Ratio("an item, of 10,000", "ms", plain / 2, small / 10),
            Ratio("an item, of 100,000", "ms", plain / 2, large / 100),
        ],
    )
    print(f"\n100 items that share 300 MB: {shared:.1f} s")
    print(f"Starting and stopping all services: {first:.1f} s in a new home, then {later:.1f} s")


if __name__ == "__main__":
    main()
