"""The workloads. To add one, write a module that defines a Workload, and list it here."""

from bench.workloads.events import EVENTS
from bench.workloads.tpch import TPCH

WORKLOADS = [TPCH, EVENTS]
