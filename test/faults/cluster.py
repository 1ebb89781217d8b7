"""The primary of the moment, and the standby that will follow it."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psycopg

from node import Node, wait_for
from session import Session

HEARTBEAT_SECONDS = 0.5

# For so long before a failover, the primary's work may reach no standby.
LAG_SECONDS = 0.2


class Client(Session):
    def hang_up_at_commit(self) -> None:
        """Sends COMMIT, and does not wait for the answer."""
        assert self._connection is not None
        with suppress(psycopg.OperationalError):
            self._connection.pgconn.send_query(b"COMMIT")
        self.close()


class Cluster:
    def __init__(self, directory: Path, guard: str, is_preloaded: bool) -> None:
        self.is_preloaded = is_preloaded
        self._directory = directory
        self._settings = {
            "shared_preload_libraries": "flake" if is_preloaded else "",
            "shared_buffers": "32MB",
            "flake.anchor_guard": guard,
            "flake.heartbeat_timeout": f"{HEARTBEAT_SECONDS}s",
            "flake.detached_workers": "6",
        }
        self.nodes: list[Node] = []
        self.primary = self._add_node()
        self.session = Client(self.primary, "driver")
        self._standby: Node | None = None

    def _add_node(self) -> Node:
        self.nodes.append(Node(self._directory / f"server{len(self.nodes) + 1}"))
        return self.nodes[-1]

    def start(self) -> None:
        self.primary.create()
        self.primary.start(self._settings)
        self.session.open()

    def add_standby(self) -> None:
        self._standby = self._add_node()
        self._standby.create_standby_of(self.primary)
        self._standby.start(self._settings)

    def wake(self) -> None:
        """Without a launcher, it takes a caller to start the supervisor after a restart."""
        if not self.is_preloaded:
            self.session.run(
                "SELECT flake.wait(statement_id, '0') FROM flake.anchors "
                "JOIN orders USING (statement_id) LIMIT 1"
            )

    def recoveries(self) -> int:
        self.primary.check_log()
        return self.primary.recoveries

    def reconnect_after(self, recoveries: int) -> None:
        wait_for("the server's recovery", lambda: self.recoveries() > recoveries)
        self.session.open()

    def restart(self, mode: str) -> None:
        self.primary.stop(mode)
        self.primary.start(self._settings)
        self.session.open()

    def fail_over(self, lost_work: Callable[[], None] | None) -> None:
        """The standby gets all that has happened so far, but nothing of "lost_work"."""
        old, new = self.primary, self._standby
        assert new is not None
        old.check_log()
        new.identities = set(old.identities)
        self.session.run("SELECT pg_logical_emit_message(true, 'flush', '')")
        written = self.session.value("SELECT pg_current_wal_flush_lsn()")
        received = f"SELECT count(*) FROM pg_stat_replication WHERE flush_lsn >= '{written}'"
        wait_for("the standby", lambda: self.session.value(received))
        if lost_work:
            new.stop("immediate")
            lost_work()
            time.sleep(LAG_SECONDS)
        old.stop("immediate")
        old.check_log()
        if lost_work:
            new.start(self._settings)
        new.promote()
        shutil.rmtree(old.directory / "data")
        self.primary, self._standby = new, None
        self.session.server = new
        self.session.open()

    def stop(self) -> None:
        self.session.close()
        for node in self.nodes:
            node.stop("immediate")
