"""Drives a `fault-proxy`, whose source lists the commands."""

import subprocess
from pathlib import Path


class Proxy:
    def __init__(self, program: Path, upstream: int) -> None:
        self._process = subprocess.Popen(
            [program, str(upstream)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.url = f"redis://127.0.0.1:{self._answer()}"

    def send(self, command: str) -> str:
        print(command, file=self._process.stdin, flush=True)
        return self._answer()

    def has_sprung(self) -> bool:
        return self.send("sprung") == "true"

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _answer(self) -> str:
        assert self._process.stdout
        answer: str = self._process.stdout.readline().strip()
        if not answer or answer.startswith("error"):
            raise RuntimeError(f"fault-proxy: {answer or 'it has ended'}")
        return answer
