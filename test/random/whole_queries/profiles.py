"""The settings under which flake runs a case."""

from dice import Dice
from statements import MOST_PARALLEL_RESCANS, Case

Settings = dict[str, str]

ALONE = {"max_parallel_workers_per_gather": "0"}
WORKERS = {"parallel_setup_cost": "0", "parallel_tuple_cost": "0"}
TINY_BATCHES = {"flake.debug_batch_rows": "3"}
SPILLING = {"flake.query_memory": "64kB"}
COLLISIONS = {"flake.debug_colliding_hashes": "on"}
SKEW_HANDLING = "flake.skew_handling"
BALANCING = {SKEW_HANDLING: "force"}

PROFILES = [
    ALONE,
    ALONE | TINY_BATCHES,
    ALONE | SPILLING,
    ALONE | COLLISIONS,
    WORKERS | {"max_parallel_workers_per_gather": "1"},
    WORKERS | {"max_parallel_workers_per_gather": "3"} | TINY_BATCHES | SPILLING,
    WORKERS | {"max_parallel_workers_per_gather": "2"} | TINY_BATCHES | BALANCING,
]

# Each with its chance. Most lead to other plans.
VARIATIONS = [
    (TINY_BATCHES, 0.25),
    ({"flake.debug_batch_rows": "1"}, 0.05),
    ({"flake.debug_batch_rows": "65"}, 0.1),
    (SPILLING, 0.3),
    (COLLISIONS, 0.12),
    ({"flake.enable_avx2": "off"}, 0.1),
    ({"flake.skew_model": "row_percentage"}, 0.3),
    ({"parallel_leader_participation": "off"}, 0.15),
    ({"enable_hashagg": "off"}, 0.05),
    ({"enable_hashjoin": "off"}, 0.03),
    ({"enable_nestloop": "off"}, 0.2),
    ({"enable_sort": "off"}, 0.05),
    ({"join_collapse_limit": "1"}, 0.1),
    ({"enable_partitionwise_join": "on", "enable_partitionwise_aggregate": "on"}, 0.1),
]


def mixed_settings(dice: Dice, skew_handling: str | None) -> Settings:
    """Workers are rare, because starting one takes longer than most cases. At PostgreSQL's own
    costs, only a costly expression gets any."""
    settings = ALONE
    if dice.chance(0.5 if skew_handling == "force" else 0.15):
        settings = {"max_parallel_workers_per_gather": dice.pick("11123")}
        settings |= {} if dice.chance(0.2) else WORKERS
    settings = settings | {SKEW_HANDLING: dice.pick(["auto", "off", "force", "force"])}
    for variation, chance in VARIATIONS:
        if dice.chance(chance):
            settings = settings | variation
    return settings


def affordable(settings: Settings, case: Case) -> Settings:
    """Colliding hashes take time with the square of the rows, and each rescan starts workers."""
    if case.is_large:
        settings = {name: value for name, value in settings.items() if name not in COLLISIONS}
    return settings | ALONE if case.rescans > MOST_PARALLEL_RESCANS else settings
