"""Which faults a seed stands for."""

from dataclasses import dataclass
from random import Random

OWNER_STEPS = ["started", "confirming", "confirmed", "finalizing", "finalized", "flushing"]
VOLUNTARY_STEPS = ["draining", "moving", "moved"]
INVOLUNTARY_STEPS = ["recording_death", "death_recorded", "claiming", "claimed"]
STEPS = OWNER_STEPS + VOLUNTARY_STEPS + INVOLUNTARY_STEPS

# With their weights. A long stop outlasts the heartbeat timeout.
AT_STEPS = {"error": 2, "terminate": 4, "short stop": 2, "long stop": 3, "crash": 1}
AT_PROCESSES = {"terminate": 4, "short stop": 3, "long stop": 3, "crash": 1}
PROCESSES = {"statement": 6, "supervisor": 3, "launcher": 1}

FAULTS_PER_FAILOVER = 50


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str  # a step, a kind of process, or the server


# The former owner is held up until its successor has finished.
LATE_FLUSH = Fault("late flush", "moved")

# These are what only the guard makes harmless.
GUARDED = [LATE_FLUSH, Fault("long stop", "confirmed")]

LEAST_FAULTS = len(GUARDED) + len(STEPS) + 1


def _pick(random: Random, weights: dict[str, int]) -> str:
    return random.choices(list(weights), list(weights.values()))[0]


def _draw(random: Random, has_launcher: bool) -> Fault:
    chance = random.random()
    if chance < 0.02:
        return Fault(random.choice(["fast restart", "immediate restart"]), "server")
    if chance < 0.04:
        return LATE_FLUSH
    if chance < 0.55:
        return Fault(_pick(random, AT_STEPS), random.choice(STEPS))
    processes = PROCESSES if has_launcher else PROCESSES | {"launcher": 0}
    return Fault(_pick(random, AT_PROCESSES), _pick(random, processes))


def plan_faults(seed: int, count: int, has_launcher: bool) -> list[Fault]:
    random = Random(f"{seed} plan")
    faults = GUARDED + [Fault(_pick(random, AT_STEPS), step) for step in STEPS]
    failovers = max(count // FAULTS_PER_FAILOVER, 1)
    faults += [
        Fault("lossy failover" if n % 2 == 0 else "failover", "server") for n in range(failovers)
    ]
    faults += [_draw(random, has_launcher) for _ in range(count - len(faults))]
    random.shuffle(faults)
    return faults
