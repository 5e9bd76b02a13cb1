"""Keeps one process of a program running behind a proxy of its own, as a supervisor would."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from pathlib import Path

from .ledger import Fault, Ledger, Life
from .programs import Program
from .proxy import Proxy

POISON = "worker crashed by poison"


class Process:
    def __init__(self, name: str, program: Program, url: str, folder: Path) -> None:
        self.name = name
        self.was_killed = False
        self._program = program
        self._file = folder / f"{name}.ledger"
        self._file.touch()
        env = os.environ | program.env | {"REDIS_URL": url, "CHAOS_LEDGER": str(self._file)}
        began = time.time()
        with (folder / f"{name}.log").open("w") as log:
            self._child = subprocess.Popen(
                program.command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.life = Life(name, self._child.pid, began)

    def has_booted(self) -> bool:
        return not self._program.keeps_ledger or self._file.stat().st_size > 0

    @property
    def status(self) -> int | None:
        """Negative for a signal."""
        return self._child.poll()

    def has_ended(self) -> bool:
        return self.status is not None

    def signal(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def kill(self) -> None:
        self.was_killed = True
        self._child.kill()
        self._child.wait()

    def lines(self) -> list[str]:
        return self._file.read_text().splitlines(keepends=True)

    def poisoned_at(self) -> float | None:
        return next((float(line.split()[0]) for line in self.lines() if " crash " in line), None)


class Seat:
    def __init__(
        self, name: str, program: Program, proxy: Proxy, folder: Path, ledger: Ledger
    ) -> None:
        self.name = name
        self.proxy = proxy
        self.processes: list[Process] = []
        self._program = program
        self._folder = folder
        self._ledger = ledger
        self._stopping = threading.Event()
        self._start()
        self._supervisor = threading.Thread(target=self._supervise)
        self._supervisor.start()

    @property
    def process(self) -> Process:
        return self.processes[-1]

    def is_ready(self) -> bool:
        process = self.process
        return process.has_booted() and not process.has_ended()

    def stop(self) -> None:
        self._stopping.set()
        self._supervisor.join()
        self.process.kill()

    def _start(self) -> None:
        name = f"{self.name}-{len(self.processes) + 1}"
        self.processes.append(Process(name, self._program, self.proxy.url, self._folder))
        self._ledger.lives.append(self.process.life)

    def _supervise(self) -> None:
        while not self._stopping.wait(0.05):
            process = self.process
            if not process.has_ended():
                continue
            if poisoned_at := process.poisoned_at():
                crash = Fault(POISON, process.name, poisoned_at, time.time(), 0, injected=False)
                self._ledger.faults.append(crash)
            elif not process.has_booted():
                # Sidekiq itself refuses to boot while Redis is out of reach.
                self._stopping.wait(1)
            elif not process.was_killed:
                self._ledger.exits.append(f"{process.name} (status {process.status})")
            self._start()
