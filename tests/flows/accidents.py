"""A seeded series of accidents in one study's nights: python -m tests.flows.accidents -h.

It mounts its own disks, so it runs in a mount namespace of its own (unshare -rm). `serve` is real.
The nights are commands that use its servers, in a process that is forked anew after each kill,
which spares each of them the seconds that the imports take.
"""

import argparse
import csv
import json
import multiprocessing
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.flows.studies import cli, clinical_study, new_cases, serving
from tests.infra.homes import new_home
from tests.infra.processes import alive, descendants, eventually
from tests.infra.receiver import receiver
from thyroflow.flows import api
from thyroflow.flows.commands.lifecycle import restore, resume
from thyroflow.flows.orchestration.attempts import attempts
from thyroflow.infra.maintenance.backup import backup
from thyroflow.infra.maintenance.snapshots import snapshot

WEIGHTS = {
    "unmount": 28,
    "unmount_during": 6,
    "kill": 22,
    "hang": 8,
    "full_outbox": 8,
    "read_only_outbox": 6,
    "full_home": 8,
    "restore": 14,
    "kill_server": 0.3,
}
COMMON = [kind for kind, weight in WEIGHTS.items() if weight >= 1]
_PRELOADED = [
    "thyroflow.flows.api",
    "tests.flows.studies",
    "thyroflow.flows.score_inbox",
    "prefect.artifacts",
    "prefect.flow_engine",
    "prefect.task_engine",
    "mlflow.pyfunc",
    "apprise",
]
_PATIENCE = 300


class Night:
    """A process that scores a study's inbox whenever it is told to."""

    def __init__(self, study):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(
            target=_score_on_demand, args=[study, theirs, {**os.environ}]
        )
        self.process.start()
        theirs.close()

    def begin(self):
        self.pipe.send(None)

    def error(self):
        """Waits for the run, and returns None if it succeeded."""
        assert self.pipe.poll(_PATIENCE)
        return self.pipe.recv()

    def kill(self):
        self.process.kill()
        self.process.join()


def _score_on_demand(study, pipe, environment):
    os.environ.clear()
    os.environ.update(environment)
    with suppress(EOFError):
        while not pipe.recv():
            try:
                api.score_inbox(study)
                pipe.send(None)
            except Exception as error:
                pipe.send(f"{type(error).__name__}: {error}")


def mount(*arguments):
    subprocess.run(["mount", *map(str, arguments)], check=True)


@contextmanager
def filled(folder):
    filler = folder / "filler"
    with filler.open("wb", buffering=0) as file:
        for size in (1 << 24, 1 << 20, 1 << 16, 1 << 12):
            with suppress(OSError):
                while True:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
    try:
        yield
    finally:
        filler.unlink()


class Hospital:
    """Each accident checks that it is answered, and returns whether it struck."""

    def __init__(self, root, seed, faults, stack):
        self.root, self.rng = root, random.Random(seed)
        self.disk, self.server, self.share = root / "disk", root / "server", root / "share"
        # Prefect keeps every run, and `backup` copies its store within the home.
        for folder, size in ((self.disk, f"{160 + faults // 3}m"), (self.server, "16m")):
            folder.mkdir()
            mount("-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder)
        (self.server / "inbox").mkdir()
        self.share.mkdir()
        mount("--bind", self.server, self.share)
        address, self.received = stack.enter_context(receiver())
        self.home = new_home(self.disk / "home", f'alert_urls = ["json://{address}"]')
        os.environ["THYROFLOW_HOME"] = str(self.home.path)
        folders = f'inbox = "{self.share}/inbox"\noutbox = "{self.share}/scores"'
        self.files = clinical_study(root / "study", schedule=folders)
        self.serve, self.serving = None, stack.enter_context(ExitStack())
        self.night = Night(self.files.study)
        stack.callback(lambda: self.night.kill())
        self.keep_serving()
        api.train(self.files.study, promote=True)
        self.cases, self.dropped, self.seconds, self.heard = new_cases(200, 1), [], 1, 0
        self.good_night()
        self.good_night()
        self.back_up()

    def keep_serving(self):
        """As a supervisor would."""
        if self.serve is None or self.serve.poll() is not None:
            self.serving.close()
            self.serve, _ = self.serving.enter_context(serving(self.home.path, self.files.study))

    def drop_case(self):
        name = f"synthetic-case-{len(self.dropped)}"
        row = self.cases.iloc[[len(self.dropped) % 200]].assign(case_id=name, patient_id=name)
        row.to_csv(self.server / f"inbox/{name}.csv", index=False)
        self.dropped.append(name)
        self.heard = len(self.received)

    def all_delivered(self):
        delivered = []
        for path in self.server.glob("scores/*.csv"):
            with path.open(newline="") as file:
                delivered += [row["case_id"] for row in csv.DictReader(file)]
        assert [case for case, count in Counter(delivered).items() if count > 1] == []
        return set(delivered) == set(self.dropped)

    def told(self, cause):
        """Whether such an alert has just arrived, or arrived earlier and is still open."""
        sent = [json.loads(body)["message"] for _, body in self.received]
        standing = sent[self.heard :]
        with suppress(api.ServiceError):
            standing += [
                a.message for a in api.status(self.files.study).alerts if a.message in sent
            ]
        return any(re.search(cause, message) for message in standing)

    def expect(self, cause):
        deadline = time.monotonic() + _PATIENCE / 3
        while not self.told(cause):
            assert time.monotonic() < deadline, (cause, self.received[self.heard :])
            time.sleep(0.5)

    def run(self):
        self.night.begin()
        return self.night.error()

    def begin(self):
        """Start a run, and return at a random moment of it."""
        self.night.begin()
        eventually(lambda: self.running() or self.night.pipe.poll(), _PATIENCE)
        self.night.pipe.poll(self.rng.uniform(0, self.seconds))

    def running(self):
        return [run for run in attempts(self.home, self.files.name) if run.alive]

    def good_night(self):
        self.keep_serving()
        self.drop_case()
        begun = time.monotonic()
        assert (error := self.run()) is None, error
        self.seconds = time.monotonic() - begun
        assert self.all_delivered()
        assert (problems := api.status(self.files.study).problems) == (), problems

    def back_up(self):
        backup(self.home, self.root / "backup.tar.gz")
        for table in self.server.glob("inbox/*.csv"):
            table.unlink()

    def unmount(self):
        subprocess.run(["umount", self.share], check=True)
        assert self.run()
        self.expect("not mounted")
        return self.mount_again()

    def unmount_during(self):
        self.begin()
        subprocess.run(["umount", "--lazy", self.share], check=True)
        struck = bool(self.running())
        if self.night.error() or not self.all_delivered():
            self.expect("not mounted|inbox is missing|box cannot be used")
        return self.mount_again() and struck

    def mount_again(self):
        assert list(self.share.rglob("*.csv")) == []
        mount("--bind", self.server, self.share)
        return True

    def kill(self):
        self.begin()
        os.kill(self.night.process.pid, signal.SIGSTOP)
        struck = bool(self.running())
        self.replace_night()
        if struck:
            self.expect("was killed")
        return struck

    def hang(self):
        self.begin()
        os.kill(self.night.process.pid, signal.SIGSTOP)
        if struck := self.running():
            yesterday = time.time() - 86_400
            os.utime(struck[0].file, (yesterday, yesterday))
            self.expect("passed its time limit")
            os.utime(struck[0].file)
        self.replace_night()
        return bool(struck)

    def replace_night(self):
        self.night.kill()
        self.night = Night(self.files.study)
        eventually(lambda: not attempts(self.home, self.files.name), _PATIENCE)

    def full_outbox(self):
        with filled(self.server):
            assert self.run()
        self.expect("outbox's disk is full")
        return True

    def read_only_outbox(self):
        mount("-o", "remount,ro,bind", self.share)
        assert self.run()
        self.expect("outbox cannot be used: Read-only")
        mount("-o", "remount,rw,bind", self.share)
        return True

    def full_home(self):
        during = self.rng.random() < 0.3
        (self.begin if during else lambda: None)()
        with filled(self.disk):
            if error := self.night.error() if during else self.run():
                self.expect("disk is full")
        return bool(error)

    def restore(self):
        """The ledger goes back to the last backup's, while the servers stay up."""
        restored = restore(self.root / "backup.tar.gz", home=self.root / "restored")
        snapshot(restored.path / "ledger.db", self.home.path / "ledger.db")
        shutil.rmtree(restored.path)
        if restored.held:
            assert "held" in self.run()
            self.expect("nights are held")
            resume(self.files.study)
        else:
            self.good_night()
        return True

    def kill_server(self):
        self.begin()
        family = psutil.Process(self.serve.pid).children(recursive=True)
        name = self.rng.choice(["prefect", "mlflow", "serve"])
        (
            self.serve if name == "serve" else descendants(f"servers.{name}", self.serve.pid)[0]
        ).kill()
        if self.night.error() or not self.all_delivered():
            self.expect("Scoring the inbox failed")
        if name != "serve":
            self.expect("No study is scored until")
        self.serve.wait(_PATIENCE)
        eventually(lambda: not alive(family), _PATIENCE)
        return True

    def stop_the_champion_on_a_full_disk(self):
        for command in (["prune"], ["rollback", self.files.study, "--reason", "a test"]):
            self.home.keep_reserve()
            with filled(self.disk):
                cli(*command)
        assert api.status(self.files.study).champion is None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an empty one")
    parser.add_argument("faults", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options, struck = parser.parse_args(), Counter()
    with ExitStack() as stack:
        hospital = Hospital(options.folder, options.seed, options.faults, stack)
        rng, order = hospital.rng, random.Random(options.seed)
        while struck.total() < options.faults:
            for _ in range(min(order.randint(3, 20), options.faults - struck.total())):
                # Every common kind comes once before any comes again.
                weights = {kind: 1 for kind in COMMON if not struck[kind]} or WEIGHTS
                (kind,) = order.choices(list(weights), list(weights.values()))
                hospital.keep_serving()
                hospital.drop_case()
                struck[kind] += getattr(hospital, kind)()
                hospital.all_delivered()
            hospital.good_night()
            if rng.random() < 0.5:
                hospital.back_up()
            sys.stdout.write(json.dumps({"cases": len(hospital.dropped), "faults": struck}) + "\n")
            sys.stdout.flush()
        hospital.stop_the_champion_on_a_full_disk()


if __name__ == "__main__":
    main()
