import io
import os
import sqlite3
import tarfile
import time
from contextlib import closing

import pytest

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.home import Home
from thyroflow.infra.maintenance.backup import backup, restore


def rows(database):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute("SELECT * FROM scores").fetchall()


def archive_of(file, **members):
    with tarfile.open(file, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return file


@pytest.fixture
def home(tmp_path):
    home = Home.open(tmp_path / "home")
    home.cache.write("features/1", b"cached")
    return home


def test_a_backup_holds_what_was_committed_and_no_more(home, tmp_path):
    with closing(sqlite3.connect(home.path / "ledger.db")) as ledger:
        ledger.executescript("PRAGMA journal_mode = WAL; CREATE TABLE scores AS SELECT 0.25")
        ledger.execute("INSERT INTO scores VALUES (0.75)")
        (home.folder("logs") / "dask.log").touch()
        assert backup(home, tmp_path / "home.tar.gz") == []
    assert (tmp_path / "home.tar.gz").stat().st_mode & 0o777 == 0o600
    Home.open(tmp_path / "new")
    os.utime(tmp_path / "home.tar.gz", (0, 0))
    restored, made = restore(tmp_path / "home.tar.gz", tmp_path / "new")
    assert abs(made.timestamp() - time.time()) < 60
    assert {path.name for path in restored.path.iterdir()} == {"home.json", "ledger.db", "cache"}
    assert rows(restored.path / "ledger.db") == [(0.25,)]
    assert restored.cache.read("features/1") == b"cached"


def test_a_backup_says_what_lives_elsewhere(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/settings.toml").write_text(
        'ledger_url = "postgresql://me:hunter2@db/ledger"\ncache = "s3://bucket/cache"'
    )
    ledger, cache = backup(Home.open(tmp_path / "home"), tmp_path / "file")
    assert "pg_dump" in ledger
    assert "cache" in cache


def test_a_backup_cannot_go_into_the_home(home):
    with pytest.raises(SettingsError, match="outside the home"):
        backup(home, home.path / "ledger.db")


def test_a_home_in_use_is_not_overwritten(home, tmp_path):
    backup(home, tmp_path / "file")
    with pytest.raises(SettingsError, match="is not empty"):
        restore(tmp_path / "file", home.path)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"../outside": b"x"}, "more than files inside a home"),
        ({"cache": ".."}, "more than files inside a home"),
        ({"notes.txt": b"x"}, "not a backup"),
        ({"home.json": b'{"release": "99"}'}, "written by thyroflow 99"),
    ],
)
def test_a_foreign_archive_leaves_nothing(tmp_path, members, message):
    with pytest.raises(SettingsError, match=message):
        restore(archive_of(tmp_path / "file", **members), tmp_path / "new")
    assert {path.name for path in tmp_path.rglob("*")} == {"file", "new"}


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-30], lambda b: b[:-8] + bytes(8), lambda b: b"a,b"]
)
def test_a_damaged_backup_is_refused(home, tmp_path, damage):
    file = tmp_path / "file"
    backup(home, file)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(SettingsError, match="damaged"):
        restore(file, tmp_path / "new")
    assert not list((tmp_path / "new").iterdir())
