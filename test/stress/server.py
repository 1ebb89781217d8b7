"""The servers that the test makes, crashes and restarts."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from errors import CheckError

# A killed process loses nothing that it has written, so fsync would only cost time.
SETTINGS = """
listen_addresses = ''
fsync = off
max_prepared_transactions = 64
max_worker_processes = 16
max_wal_size = 64MB
wal_keep_size = 1GB
deadlock_timeout = 50ms
jit = off
autovacuum_naptime = 1s
autovacuum_vacuum_threshold = 20
autovacuum_vacuum_insert_threshold = 50
max_standby_streaming_delay = 100ms
wal_receiver_status_interval = 1s
wal_retrieve_retry_interval = 200ms
log_line_prefix = '%m [%p] (%b) %a %e '
include_if_exists = 'varied.conf'
"""

# Clients judge their own errors. Nobody would notice these.
ALARM = re.compile(
    r"TRAP:|PANIC:|WARNING:| XX\w{3} (ERROR|FATAL):|exited with exit code [2-9]"
    r"|\((?!client backend|parallel worker|wal|not initialized).*?\) .* (?!57|40P01)\w{5} ERROR:"
)
HARMLESS = re.compile(
    # The test has interrupted a VACUUM's worker, or a process that was gone already.
    r"57014 WARNING:  could not compact|WARNING:  worker ended| faults 01000 "
    # A restarted standby replays a PREPARE whose outcome it has on disk.
    r"|WARNING:  removing stale two-phase state"
)
KILLED = re.compile(r"\(PID (\d+)\) was terminated by signal")


class Server:
    """It listens only on a socket in its directory, and runs as the owner of the one above."""

    def __init__(self, directory: Path, is_standby: bool = False) -> None:
        self.directory = directory
        self.is_standby = is_standby
        self.name = directory.name
        self.log = directory / "server.log"
        self._data = directory / "data"
        self._owner = directory.parent.stat()
        self._killed: set[int] = set()
        self._log_checked = 0
        directory.mkdir(mode=0o700)
        os.chown(directory, self._owner.st_uid, self._owner.st_gid)

    def _run(self, *command: str) -> None:
        result = subprocess.run(
            command,
            cwd=self.directory,
            user=self._owner.st_uid,
            group=self._owner.st_gid,
            extra_groups=[] if os.geteuid() == 0 else None,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if result.returncode != 0:
            raise CheckError(f"{self.name}: {' '.join(command)} failed: {result.stderr}")

    def _configure(self, settings: str) -> None:
        with (self._data / "postgresql.conf").open("a") as file:
            file.write(f"{settings}unix_socket_directories = '{self.directory}'\n")

    def create(self) -> None:
        self._run("initdb", "-Ddata", "-Upostgres", "-Atrust", "-EUTF8", "--locale=C", "-Nk")
        self._configure(SETTINGS)

    def create_standby_of(self, primary: "Server") -> None:
        source = [f"--host={primary.directory}", "--port=5432", "--username=postgres"]
        self._run("pg_basebackup", "-Ddata", "-RN", "--checkpoint=fast", *source)
        self._configure("")

    def _pg_ctl(self, *arguments: str) -> None:
        self._run("pg_ctl", "--pgdata=data", "--log=server.log", "--timeout=120", *arguments)

    def start(self, settings: dict[str, str]) -> None:
        lines = [f"{name} = '{value}'\n" for name, value in settings.items()]
        (self._data / "varied.conf").write_text("".join(lines))
        self._pg_ctl("--options=-p5432", "start")

    def stop(self, mode: str) -> None:
        if (self._data / "postmaster.pid").exists():
            self._pg_ctl(f"--mode={mode}", "stop")

    def promote(self) -> None:
        self._pg_ctl("promote")
        self.is_standby = False

    def kill(self, pid: int) -> bool:
        """Kills a process if it is still this server's, which then recovers by itself."""
        postmaster = (self._data / "postmaster.pid").read_text().split()[0]
        with suppress(FileNotFoundError, ProcessLookupError):
            if f"\nPPid:\t{postmaster}\n" in Path(f"/proc/{pid}/status").read_text():
                self._killed.add(pid)
                os.kill(pid, signal.SIGKILL)
                return True
        return False

    def read_log(self) -> list[str]:
        """Reads on from the last call."""
        with self.log.open("rb") as file:
            file.seek(self._log_checked)
            lines = [line for line in file if line.endswith(b"\n")]
        self._log_checked += sum(map(len, lines))
        return [line.decode(errors="replace") for line in lines]

    def check_log(self) -> None:
        for line in self.read_log():
            killed = KILLED.search(line)
            is_alarming = ALARM.search(line) and not HARMLESS.search(line)
            if is_alarming or (killed and int(killed[1]) not in self._killed):
                raise CheckError(f"the log of the {self.name} has: {line}")
