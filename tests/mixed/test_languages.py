"""Workers in different languages on one Redis."""

import itertools
import json

import pytest
import reapkit
from fleet import wait_for

LANGUAGES = ["Sidekiq", "Python", "Elixir"]


@pytest.mark.parametrize(("victim", "survivor"), list(itertools.permutations(LANGUAGES, 2)))
def test_a_killed_workers_job_is_recovered_and_run_by_another_language(everyone, victim, survivor):
    everyone.enqueue("default", "SlowJob", "slow", 600)
    killed = everyone.worker(victim, "default", crash_ms=500)
    killed.wait_for("started")
    killed.kill()

    assert everyone.worker(survivor, "default").wait_for("started") == ["slow"]
    assert everyone.redis.get("super_fetch:recovered:slow") == "1"
    assert everyone.redis.llen("queue:default") == 0


def test_a_kill_by_python_runs_sidekiqs_death_handlers(everyone):
    payload = json.dumps({"class": "PoisonJob", "args": [], "jid": "poison"})
    everyone.redis.lpush("private", payload)
    with reapkit.Reclaimer(everyone.url, threshold=0) as reclaimer:
        assert reclaimer.reclaim("private", "queue:default", payload).verdict == "killed"

    sidekiq = everyone.worker("Sidekiq", "other")
    wait_for("the death handler", lambda: sidekiq.said("dead"))
    assert [line.split()[0] for line in sidekiq.said("dead")] == ["poison"]
