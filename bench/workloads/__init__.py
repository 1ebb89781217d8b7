"""The workloads. To add one, write a module that defines a Workload, and list it here."""

from bench.workloads.events import EVENTS
from bench.workloads.tpcds import TPCDS
from bench.workloads.tpch import TPCH, TPCH_SCANS
from bench.workloads.vault import VAULT
from bench.workloads.weblog import WEBLOG

__all__ = ["ONE_TABLE_WORKLOADS", "TPCDS", "TPCH", "VAULT", "WEBLOG", "WORKLOADS"]

ONE_TABLE_WORKLOADS = [TPCH_SCANS, EVENTS]
WORKLOADS = [*ONE_TABLE_WORKLOADS, TPCH, TPCDS, WEBLOG, VAULT]
