"""Makes each fault happen, and sees that it has."""

import signal
from collections import Counter
from contextlib import suppress
from random import Random
from threading import Timer

from cluster import HEARTBEAT_SECONDS, Cluster
from errors import DisconnectedError
from node import Firing, wait_for
from plan import INVOLUNTARY_STEPS, LATE_FLUSH, STEPS, VOLUNTARY_STEPS, Fault
from workload import Workload

# A runner that stands still there cannot commit its effect, or cannot get rid of its anchor.
STEPS_BEFORE_EFFECT = ["confirming", "confirmed", "finalizing"]
STEPS_OF_OWNER = ["confirmed", "finalizing", "finalized", "flushing", "moving"]


class Injector:
    def __init__(self, cluster: Cluster, workload: Workload, seed: int) -> None:
        self.done: Counter[Fault] = Counter()
        self.must_have_no_effect: set[int] = set()
        self.must_die_as_owner: set[int] = set()
        self._cluster = cluster
        self._session = cluster.session
        self._workload = workload
        self._random = Random(f"{seed} injector")
        self._timers: list[Timer] = []

    def await_stopped(self) -> None:
        while self._timers:
            self._timers.pop().join()

    def inject(self, fault: Fault, statements: int) -> None:
        """Submits statements up to that count, so that the fault has something to strike."""
        is_outage = fault.kind == "crash" or fault.target == "server"
        if is_outage:
            # The server would wait five seconds for a stopped process.
            self.await_stopped()
        if fault == LATE_FLUSH:
            self._flush_late(statements)
        elif fault.target in STEPS:
            self._hit_step(fault, statements)
        elif fault.target == "server":
            self._hit_server(fault.kind, statements)
        else:
            self._hit_process(fault, statements)
        if is_outage:
            self._workload.submit_lost(statements)
            self._cluster.wake()
        self._workload.spare()
        self.done[fault] += 1

    def _await_stop(self, pid: int) -> bool:
        """False if it has exited instead."""
        node = self._cluster.primary
        wait_for(f"process {pid} to stop", lambda: node.state_of(pid) in ("T", None))
        return node.state_of(pid) == "T"

    def _continue_later(self, pid: int, kind: str) -> None:
        """In a thread, since the process may have a lock that every query needs."""
        least, most = (1.1, 1.6) if kind == "long stop" else (0.05, 0.5)
        seconds = HEARTBEAT_SECONDS * self._random.uniform(least, most)
        self._timers.append(Timer(seconds, self._cluster.primary.send, [pid, signal.SIGCONT]))
        self._timers[-1].start()

    def _arm(self, step: str, fault: str) -> None:
        self._session.run(f"SELECT flake.debug_set_fault('{step}', '{fault}')")

    def _await_firing(self, step: str) -> Firing:
        node = self._cluster.primary

        def look() -> Firing | None:
            node.check_log()
            return node.firings.pop(step, None)

        return wait_for(f"the fault at step {step}", look)

    def _hit_step(self, fault: Fault, statements: int) -> None:
        step, is_stop = fault.target, fault.kind.endswith("stop")
        dooms = dict.fromkeys(VOLUNTARY_STEPS, "conflict") | dict.fromkeys(
            INVOLUNTARY_STEPS, "death"
        )
        recoveries = self._cluster.recoveries()
        with suppress(DisconnectedError):
            self._arm(step, "stop" if is_stop else fault.kind)
            self._workload.submit_up_to(statements, dooms.get(step))
        pid = self._await_firing(step).pid
        if fault.kind == "crash":
            self._cluster.reconnect_after(recoveries)
        elif is_stop and self._await_stop(pid):
            self._continue_later(pid, fault.kind)
            if fault.kind == "long stop" and step in STEPS_BEFORE_EFFECT:
                self.must_have_no_effect.add(pid)
            if fault.kind == "long stop" and step in STEPS_OF_OWNER:
                self.must_die_as_owner.add(pid)

    def _flush_late(self, statements: int) -> None:
        node = self._cluster.primary
        self._workload.submit_up_to(statements, "conflict")
        while True:
            self._session.run(
                "SELECT flake.debug_set_fault('draining', 'error'), "
                "flake.debug_set_fault('moved', 'stop')"
            )
            moved = self._await_firing("moved")
            self._await_stop(moved.pid)
            if self._await_firing("draining").pid == moved.pid:
                break
            node.send(moved.pid, signal.SIGCONT)
        self._workload.spare()
        anchor = f"SELECT 1 FROM flake.anchors WHERE statement_id = {moved.statement_id}"
        wait_for("the next owner", lambda: not self._session.run(anchor))
        node.send(moved.pid, signal.SIGCONT)
        wait_for("the former owner's exit", lambda: node.state_of(moved.pid) is None)

    def _hit_server(self, kind: str, statements: int) -> None:
        if kind.endswith("failover"):
            self._cluster.add_standby()
        self._workload.submit_up_to(statements, "delay")
        self._workload.await_delayed()
        if kind.endswith("failover"):
            self._cluster.fail_over(self._workload.spare if kind == "lossy failover" else None)
        else:
            self._cluster.restart(kind.split()[0])

    def _stop_one(self, process: str) -> int | None:
        node = self._cluster.primary
        pids = self._session.column(
            f"SELECT pid FROM pg_stat_activity WHERE backend_type = 'flake {process}' "
            "AND datname IS DISTINCT FROM 'template1' ORDER BY pid"
        )
        # Not from the seed's numbers: how many there are differs from run to run.
        pid = Random().choice([pid for pid in pids if node.state_of(pid) != "T"] or [0])
        return pid if node.send(pid, signal.SIGSTOP) and self._await_stop(pid) else None

    def _hit_process(self, fault: Fault, statements: int) -> None:
        """It is stopped first, so that it cannot escape by exiting."""
        node = self._cluster.primary
        recoveries = self._cluster.recoveries()
        self._workload.submit_up_to(statements, "delay")
        pid = wait_for(f"a {fault.target}", lambda: self._stop_one(fault.target))
        if fault.kind == "crash":
            node.kill(pid)
            self._cluster.reconnect_after(recoveries)
        elif fault.kind == "terminate":
            node.send(pid, signal.SIGTERM)
            node.send(pid, signal.SIGCONT)
        else:
            self._continue_later(pid, fault.kind)
            sleeps = f"SELECT 1 FROM pg_stat_activity WHERE pid = {pid} AND wait_event = 'PgSleep'"
            if (
                fault.kind == "long stop"
                and self._session.run(sleeps)
                and node.state_of(pid) == "T"
            ):
                self.must_have_no_effect.add(pid)
                self.must_die_as_owner.add(pid)
