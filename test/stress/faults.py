"""What happens to the servers while the clients work."""

import time
from collections import Counter
from contextlib import suppress
from random import Random

from errors import DisconnectedError
from server import Server
from session import Session

BUSY = "state = 'active' AND pid <> pg_backend_pid() AND backend_type NOT LIKE 'wal%'"


class Faults:
    def __init__(self, primary: Server, standby: Server | None, seed: int) -> None:
        self._primary = primary
        self._standby = standby
        self._random = Random(f"{seed} faults")
        self._session = Session(primary, "faults")
        self.done: Counter[str] = Counter()

    def start(self, server: Server) -> None:
        choices = {
            "shared_buffers": ["2MB", "32MB"],
            "shared_preload_libraries": ["", "flake"],
            "flake.retention": ["0", "0", "3 s", "1 day"],
            "hot_standby_feedback": ["off", "off", "on"],
        }
        server.start({name: self._random.choice(values) for name, values in choices.items()})

    def _victim(self) -> int | None:
        """Prefers the server's own workers, since they are at work less often."""
        rows = self._session.run(
            f"SELECT pid, backend_type = 'client backend' FROM pg_stat_activity WHERE {BUSY}"
        )
        pids = [pid for pid, is_client in rows if not is_client] or [pid for pid, _ in rows]
        return self._random.choice(pids) if pids else None

    def interrupt(self) -> None:
        """Cancels a statement, or ends a process in good order."""
        how = self._random.choice(["cancel", "cancel", "terminate"])
        if not self._session.is_open:
            self._session.open()
        with suppress(DisconnectedError):
            if pid := self._victim():
                self._session.run(
                    f"SELECT pg_{how}_backend(pid) FROM pg_stat_activity WHERE pid = {pid}"
                )
                self.done[how] += 1

    def _kill(self) -> bool:
        self._session.open()
        pid = self._victim()
        if pid is None or not self._primary.kill(pid):
            return False
        # The server drops every connection, unless the process was ending by itself.
        with suppress(DisconnectedError):
            for _ in range(20):
                self._session.run("SELECT 1")
                time.sleep(0.05)
        self._session.open()
        return True

    def _restart(self, server: Server, mode: str) -> None:
        server.stop(mode)
        self.start(server)
        self.done[f"{mode} stop of {server.name}"] += 1

    def crash(self) -> None:
        kind = self._random.random()
        if kind < 0.5 and self._kill():
            self.done["kill"] += 1
        else:
            self._restart(self._primary, "immediate" if kind < 0.9 else "fast")
        if self._standby and self._random.random() < 0.3:
            self._restart(self._standby, "immediate")
