"""The jobs of a round, as Sidekiq's client would write them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from random import Random

from .limits import QUEUES

SLOW_SHARE = 0.02
SLOW_FACTOR = 15
"""A slow job is likely to be its neighbour's victim more than once, and so to get a last run."""


@dataclass(frozen=True)
class Job:
    jid: str
    queue: str
    sleep_ms: int
    poisonous: bool

    @property
    def payload(self) -> str:
        fields = {"class": "ChaosJob", "jid": self.jid, "queue": self.queue, "retry": False}
        return json.dumps(fields | {"args": [self.sleep_ms, self.poisonous]})


def make_jobs(random: Random, count: int, poisonous: int, total_seconds: float) -> list[Job]:
    """Their sleeps add up to `total_seconds`, so that a fast machine cannot outrun the faults."""
    weights = [
        SLOW_FACTOR if random.random() < SLOW_SHARE else random.random() for _ in range(count)
    ]
    ms_per_weight = total_seconds * 1000 / sum(weights)
    poisoned = set(random.sample(range(count * 3 // 4), poisonous))
    return [
        Job(
            f"{number:024x}",
            random.choice(QUEUES),
            round(weight * ms_per_weight),
            number in poisoned,
        )
        for number, weight in enumerate(weights)
    ]
