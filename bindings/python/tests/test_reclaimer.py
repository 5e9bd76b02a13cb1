import gc
import pickle
import threading
import time
import weakref

import pytest
import reapkit
from support import JOB, Server, eventually, free_port

DEAD_LIST = "queue:default|web|1|0123456789ab|0"


def test_an_outcome_is_false_only_when_gone(url, db):
    db.lpush("held", JOB, "é")
    with reapkit.Reclaimer(url, threshold=0) as reclaimer:
        outcomes = [reclaimer.reclaim("held", "queue:q", payload) for payload in ("é", JOB, JOB)]
    verdicts = [(outcome.verdict, bool(outcome)) for outcome in outcomes]
    assert verdicts == [("requeued", True), ("killed", True), ("gone", False)]


def test_a_death_has_every_field_and_is_handled_on_the_calling_thread(url, db):
    calls = []
    db.lpush(DEAD_LIST, JOB)

    def on_death(death):
        calls.append((threading.current_thread(), death))

    with reapkit.Reclaimer(url, threshold=0, grace_ms=0, on_death=on_death) as reclaimer:
        assert reclaimer.sweep() == reapkit.Report(requeued=0, killed=1, waiting=0, errors=[])
    ((thread, death),) = calls
    assert thread is threading.current_thread()
    assert death == reapkit.Death(
        payload=JOB,
        jid="a",
        job_class="Mail",
        queue="default",
        count=1,
        owner="web:1:0123456789ab",
        id=death.id,
        died_at=db.zscore("dead", JOB),
    )


def test_status_has_every_field(url, db):
    db.lpush(DEAD_LIST, JOB)
    db.set("super_fetch:recovered:a", 2)
    with reapkit.Reclaimer(url) as reclaimer:
        status = reclaimer.status()
    owner = "web:1:0123456789ab"
    assert status.owners == [
        reapkit.Owner(id=owner, layout="wurk", state="missing", silent_ms=0, holds={"default": 1})
    ]
    assert status.orphans == [
        reapkit.Orphan(owner=owner, queue="default", jid="a", job_class="Mail", count=2, age_ms=0)
    ]
    assert (status.notices, status.errors) == ({"default": 0}, [])


def test_a_notice_comes_again_if_its_handler_was_interrupted(url, db):
    deaths = []

    def on_death(death):
        deaths.append(death)
        if len(deaths) == 1:
            raise KeyboardInterrupt

    db.lpush("held", JOB)
    with reapkit.Reclaimer(url, threshold=0, on_death=on_death) as reclaimer:
        with pytest.raises(KeyboardInterrupt) as kept_traceback:
            reclaimer.reclaim("held", "queue:q", JOB)
        eventually(lambda: reclaimer.sweep() and len(deaths) == 2)
    assert kept_traceback and deaths[0] == deaths[1]


def test_background_handlers_outlive_their_own_errors(url, db, caplog):
    deaths = []

    def on_death(death):
        deaths.append(death.jid)
        raise SystemExit

    db.lpush(DEAD_LIST, JOB, '{"jid":"b"}')
    with reapkit.Reclaimer(url, threshold=0, grace_ms=0, on_death=on_death) as reclaimer:
        reclaimer.start()
        eventually(lambda: reclaimer.counters()["deaths_delivered"] == 2)
    assert sorted(deaths) == ["a", "b"]
    assert "on_death raised for job 'a'" in caplog.text


def test_a_handler_may_close_its_reclaimer(url, db):
    closed = threading.Event()

    def on_recovered(_):
        reclaimer.close()
        closed.set()

    db.lpush(DEAD_LIST, JOB)
    reclaimer = reapkit.Reclaimer(url, grace_ms=0, on_recovered=on_recovered)
    reclaimer.start()
    assert closed.wait(20)


def test_close_waits_for_the_last_events(url, db):
    entered, handled = threading.Event(), []

    def on_recovered(job):
        entered.set()
        time.sleep(0.02)
        handled.append(job.payload)

    db.lpush(DEAD_LIST, "one", "two")
    with reapkit.Reclaimer(url, grace_ms=0, on_recovered=on_recovered) as reclaimer:
        reclaimer.start()
        assert entered.wait(20)
    assert sorted(handled) == [b"one", b"two"]


def test_background_threads_keep_nothing_alive(url, db):
    class App:
        def __init__(self):
            self.worker = reapkit.Worker(url, ["default"], on_death=self.handle)
            self.reclaimer = reapkit.Reclaimer(url, on_death=self.handle)
            self.reclaimer.start()

        def handle(self, _):
            pass

    before, app = set(threading.enumerate()), App()
    threads, weak = set(threading.enumerate()) - before, weakref.ref(app)
    assert len(threads) == 2
    eventually(lambda: len(db.client_list()) >= 3)
    del app
    eventually(lambda: gc.collect() >= 0 and weak() is None)
    eventually(lambda: not any(thread.is_alive() for thread in threads))
    eventually(lambda: len(db.client_list()) == 1)


def test_errors_can_be_matched_and_pickled_and_show_no_password():
    url = f"redis://me:secret@127.0.0.1:{free_port()}"
    with reapkit.Reclaimer(url, timeout_ms=50) as reclaimer:
        with pytest.raises(reapkit.UnavailableError) as raised:
            reclaimer.sweep()
        assert "secret" not in f"{raised.value!r} {reclaimer!r}"
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.kind) == (reapkit.UnavailableError, "unavailable")


def test_the_cores_warnings_reach_the_log(tmp_path, caplog):
    with Server(tmp_path, "--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru") as server:
        with reapkit.Reclaimer(server.url) as reclaimer:
            reclaimer.sweep()
        (record,) = caplog.records
    assert (record.name, record.levelname) == ("reapkit", "WARNING")
    assert "allkeys-lru" in record.message


def test_arguments_of_the_wrong_type_are_named(url):
    async def asynchronous(_):
        pass

    for handler in (7, asynchronous):
        with pytest.raises(TypeError, match="on_death"):
            reapkit.Reclaimer(url, on_death=handler)
    with pytest.raises(TypeError, match="payload"):
        reapkit.Reclaimer(url).reclaim("held", "queue:q", {"jid": "a"})
    for queues in ("default", {"a", "b"}, [1], None):
        with pytest.raises(TypeError, match="queues"):
            reapkit.Worker(url, queues)
    with pytest.raises(ValueError, match="weight"):
        reapkit.Worker(url, {"default": 0.5})
