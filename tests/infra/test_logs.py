import os
import time

from thyroflow.infra.home import Home
from thyroflow.infra.maintenance import logs


def test_logs_stay_small_and_recent_while_a_server_appends(tmp_path):
    (tmp_path / "settings.toml").write_text("keep_days = 10")
    home = Home.open(tmp_path)
    folder, old = home.folder("logs"), time.time() - 11 * 86_400
    for name in ("quiet.log", "quiet.old", "recent.log"):
        (folder / name).write_text("line")
    for name in ("quiet.log", "quiet.old"):
        os.utime(folder / name, (old, old))
    with (folder / "busy.log").open("ab", buffering=0) as server:
        server.write(b"x" * 6_000_000)
        logs.trim(home)
        server.write(b"next")
    sizes = {log.name: log.stat().st_size for log in folder.iterdir()}
    assert sizes == {"quiet.log": 0, "recent.log": 4, "busy.log": 4, "busy.old": 6_000_000}
