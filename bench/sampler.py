"""Measures the peak memory of a backend and its workers, by sampling /proc."""

import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from bench import cluster
from bench.postgres import Postgres

INTERVAL_SECONDS = 0.001


def running_pids() -> set[int]:
    with os.scandir("/proc") as entries:
        return {int(entry.name) for entry in entries if entry.name.isdigit()}


def read_proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:  # The process has ended.
        return ""


def status_field(pid: int, name: str) -> int:
    match = re.search(rf"^{name}:\s+(\d+)", read_proc(pid, "status"), re.MULTILINE)
    return int(match[1]) if match else 0


def dynamic_shared_bytes(pid: int) -> int:
    total = 0
    for segment in set(re.findall(r"/dev/shm/PostgreSQL\.\d+", read_proc(pid, "maps"))):
        with suppress(FileNotFoundError):
            total += Path(segment).stat().st_blocks * 512
    return total


def watch(backend: int, known: set[int], done: threading.Event) -> int:
    """Nothing else uses the cluster, so every process that it starts is the backend's worker."""
    postmaster = cluster.postmaster_pid()
    watched = {backend}
    peak = 0
    while True:
        is_last = done.wait(INTERVAL_SECONDS)
        running = running_pids()
        watched |= {pid for pid in running - known if status_field(pid, "PPid") == postmaster}
        known = running
        private = sum(status_field(pid, "RssAnon") for pid in watched & running) * 1024
        peak = max(peak, private + dynamic_shared_bytes(backend))
        if is_last:
            return peak


def peak_bytes(engine: Postgres, action: Callable[[], object]) -> int:
    """Private and dynamic shared memory while a new backend runs the action; no shared_buffers."""
    engine.close()
    backend = engine.connect().info.backend_pid
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(watch, backend, running_pids(), done)
        try:
            action()
        finally:
            done.set()
        return peak.result()
