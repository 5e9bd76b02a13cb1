"""How each kind of process is started, from what `make build` has put in one folder."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

from . import limits

ROOT = Path(__file__).resolve().parents[3]
SOURCES = ROOT / "tests/chaos/programs"


@dataclass(frozen=True)
class Program:
    command: list[str | Path]
    env: dict[str, str] = field(default_factory=dict)
    keeps_ledger: bool = True


def workers(build: Path) -> dict[str, Program]:
    settings = {
        "CHAOS_OPTIONS": json.dumps(limits.WORKER_OPTIONS),
        "CHAOS_QUEUES": ",".join(limits.QUEUES),
        "CHAOS_THREADS": str(limits.THREADS),
    }
    ruby = settings | {"RUBYLIB": str(build / "ruby/lib")}
    sidekiq: list[str | Path] = ["--require", SOURCES / "sidekiq_app.rb", f"-c{limits.THREADS}"]
    sidekiq += [f"--queue={queue},1" for queue in limits.QUEUES]

    def sidekiq_of(version: str) -> list[str | Path]:
        return [
            "ruby",
            "-e",
            f'load Gem.activate_bin_path("sidekiq", "sidekiq", "{version}")',
            "--",
        ]

    # Idle schedulers spin, which would starve the other processes.
    calm = "+S 2 +sbwt none +sbwtdcpu none +sbwtdio none"
    return {
        "python": Program(
            [sys.executable, SOURCES / "worker.py"],
            settings | {"PYTHONPATH": str(build / "python")},
        ),
        "elixir": Program(
            ["elixir", "--erl", calm, SOURCES / "worker.exs"],
            settings | {"ERL_LIBS": str(build / "elixir")},
        ),
        "sidekiq6": Program(sidekiq_of("~> 6.0") + sidekiq, ruby),
        "sidekiq7": Program(
            sidekiq_of("~> 7.0") + sidekiq, ruby | {"GEM_PATH": f"{ROOT}/.tools/sidekiq7/gems:"}
        ),
    }


def sweepers(build: Path) -> dict[str, Program]:
    options = limits.SWEEPER_OPTIONS
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return {
        "watch": Program([build / "reapkit", "watch", *flags], keeps_ledger=False),
        "reclaimer": Program(
            [sys.executable, SOURCES / "reclaimer.py"],
            {"CHAOS_OPTIONS": json.dumps(options), "PYTHONPATH": str(build / "python")},
        ),
    }
