"""What must be true once all is over. Each check returns the cases in which it is not."""

from collections import defaultdict

from cluster import Cluster
from injector import Injector
from workload import LOAD_ROWS, Workload

ENDED = "orders LEFT JOIN flake.statements s USING (statement_id)"


def _difference(first: str, second: str) -> str:
    return f"(({first}) EXCEPT ALL ({second})) UNION ALL (({second}) EXCEPT ALL ({first}))"


def _array(numbers: set[int]) -> str:
    return f"ARRAY{sorted(numbers)}::int[]"


def _shared_identities(cluster: Cluster) -> list[object]:
    """Each server knows what its predecessors had logged before it parted from them."""
    deaths = cluster.session.run("SELECT instance_id, pid FROM flake.instances")
    cluster.primary.check_log()
    cluster.primary.identities.update(deaths)
    shared: list[object] = []
    for node in cluster.nodes:
        pids = defaultdict(set)
        for instance_id, pid in node.identities:
            pids[instance_id].add(pid)
        shared += [entry for entry in pids.items() if len(entry[1]) > 1]
    return shared


def find_violations(
    cluster: Cluster, workload: Workload, injector: Injector
) -> dict[str, list[object]]:
    effects = f"SELECT number, generate_series(1, size), s.instance_id, s.pid FROM {ENDED}"
    numbers = f"generate_series(0, {workload.statements - 1})"
    loads = f"SELECT * FROM generate_series(0, {workload.loads - 1}) n, "
    loads += f"generate_series(0, {LOAD_ROWS - 1}) part"
    queries = {
        "unfinished": f"SELECT number, state, error FROM {ENDED} "
        "WHERE state IS DISTINCT FROM 'succeeded'",
        "not once in flake": _difference("TABLE effects", effects),
        "not once in heap": _difference("TABLE effects_heap", effects),
        "not counted once": _difference("TABLE counters", f"SELECT n, 1 FROM {numbers} n"),
        "record not the last owner's": _difference(
            f"SELECT statement_id, s.started_at, 1, NULL FROM {ENDED}",
            "SELECT statement_id, h.started_at, h.rows, h.error "
            "FROM flake.query_history h JOIN orders USING (statement_id)",
        ),
        "commit after missed heartbeats": f"""
            SELECT pid FROM effects_heap WHERE pid = ANY ({_array(injector.must_have_no_effect)})
            UNION (SELECT unnest({_array(injector.must_die_as_owner)})
                EXCEPT SELECT pid FROM flake.instances WHERE state = 'dead')""",
        "not loaded once": f"({_difference('TABLE loads', loads)}) "
        f"UNION ALL ({_difference('TABLE loads_heap', loads)})",
        "damaged": "SELECT problem FROM flake.tables, flake.check_table(relation) problem",
    }
    found: dict[str, list[object]] = {
        name: [*cluster.session.run(sql)] for name, sql in queries.items()
    }
    found["one id for two processes"] = _shared_identities(cluster)
    return {name: cases for name, cases in found.items() if cases}
