"""A server whose processes the test can stop, and whose log it follows."""

import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from errors import require
from server import KILLED, Server
from session import PATIENCE_SECONDS

POLL_SECONDS = 0.005

FIRED = re.compile(r'flake fault "(\w+)" at step "(\w+)" in PID (\d+) for statement (\d+)')
IDENTITY = re.compile(r"\[(\d+)\] .* LOG:  running as instance (\d+)")

# Apart from crashes, these: any warning or error of a worker that no fault explains.
ALARM = re.compile(
    r"TRAP:|PANIC:|exited with exit code [2-9]| XX\w{3} (ERROR|FATAL):"
    r"|\(flake .*?\) .* (?!57|40001|40P01|55P03|55000)\w{5} (WARNING|ERROR|FATAL):"
)

T = TypeVar("T")


def wait_for(what: str, look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        require(time.monotonic() < deadline, f"waited in vain for {what}")
        time.sleep(POLL_SECONDS)
    return found


@dataclass(frozen=True)
class Firing:
    pid: int
    statement_id: int


class Node(Server):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.firings: dict[str, Firing] = {}
        self.identities: set[tuple[int, int]] = set()
        self.recoveries = 0

    def state_of(self, pid: int) -> str | None:
        """The kernel's letter, if that is a process of this server."""
        with suppress(FileNotFoundError, ProcessLookupError):
            postmaster = (self._data / "postmaster.pid").read_text().split()[0]
            state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
            if parent == postmaster and state != "Z":
                return state
        return None

    def send(self, pid: int, number: signal.Signals) -> bool:
        with suppress(ProcessLookupError):
            if self.state_of(pid):
                os.kill(pid, number)
                return True
        return False

    def check_log(self) -> None:
        for line in self.read_log():
            self._read(line)

    def _read(self, line: str) -> None:
        if match := FIRED.search(line):
            self.firings[match[2]] = Firing(int(match[3]), int(match[4]))
            if match[1] == "crash":
                self._killed.add(int(match[3]))
        elif match := IDENTITY.search(line):
            self.identities.add((int(match[2]), int(match[1])))
        self.recoveries += "is ready to accept connections" in line
        killed = KILLED.search(line)
        is_alarming = ALARM.search(line) or (killed and int(killed[1]) not in self._killed)
        require(not is_alarming, f"the log of {self.name} has: {line}")
