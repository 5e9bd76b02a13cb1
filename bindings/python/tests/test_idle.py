import gc
import logging
import socket
import threading
import time
import weakref
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import reapkit
from support import HOUR_MS, Connection, eventually, in_thread, join, run_python


@pytest.fixture
def idle():
    with reapkit.IdleReaper() as idle:
        yield idle


def sweep_past(idle, idle_ms=20):
    """Sweeps until `idle_ms` have passed by the reaper's own clock."""
    witness = Connection()
    idle.touch(witness, witness, idle_ms)
    eventually(lambda: idle.sweep() and witness.closes)


@dataclass(frozen=True)
class Address:
    host: str


@pytest.mark.parametrize(
    ("key", "equal"), [(1, 1.0), (None, None), (("a", 1), ("a", 1.0)), (Address("a"), Address("a"))]
)
def test_equal_keys_share_a_row(idle, key, equal):
    idle.touch(key, Connection(), HOUR_MS)
    idle.touch(key=equal, conn=Connection(), idle_ms=1)
    assert len(idle) == 1
    assert eventually(idle.sweep) == [key]


def test_unequal_keys_with_one_hash_do_not(idle):
    assert hash(-1) == hash(-2)
    idle.touch(-1, Connection(), HOUR_MS)
    idle.touch(-2, Connection(), HOUR_MS)
    assert len(idle) == 2


def test_a_keys_own_error_reaches_the_caller(idle):
    class Touchy:
        def __hash__(self):
            return 1

        def __eq__(self, _):
            raise LookupError

    idle.touch(Touchy(), Connection(), HOUR_MS)
    with pytest.raises(LookupError):
        idle.touch(Touchy(), Connection(), HOUR_MS)
    with pytest.raises(TypeError, match="unhashable"):
        idle.touch([], Connection(), HOUR_MS)


@pytest.mark.parametrize("idle_ms", [-1, -(10**30), 1.5, "1", True, None])
def test_a_bad_idle_time_is_refused_by_name(idle, idle_ms):
    with pytest.raises(ValueError, match="idle_ms"):
        idle.touch("k", Connection(), idle_ms)
    with pytest.raises(ValueError, match="idle_ms"), idle.connection("k", Connection, idle_ms):
        pass
    assert len(idle) == 0


@pytest.mark.parametrize("idle_ms", [0, 2**63 - 1, 2**64 - 1, 10**30])
def test_zero_and_huge_idle_times_never_close(idle, idle_ms):
    conn = Connection()
    idle.touch("k", conn, idle_ms)
    sweep_past(idle)
    assert conn.closes == 0


def test_a_shorter_idle_time_replaces_a_longer_and_is_never_early():
    closed_at = []
    with reapkit.IdleReaper(lambda _: closed_at.append(time.monotonic()), tick_ms=1) as idle:
        idle.touch("k", "conn", HOUR_MS)
        touched_at = time.monotonic()
        idle.touch("k", "conn", 50)
        assert eventually(lambda: closed_at)[0] - touched_at >= 0.05


def test_a_touch_after_the_time_is_up_but_before_the_take_keeps_the_connection(idle):
    conn = Connection()
    idle.touch("k", conn, 1)
    time.sleep(0.01)
    idle.touch("k", conn, HOUR_MS)
    assert (idle.sweep(), conn.closes) == ([], 0)


def test_a_late_close_leaves_the_keys_new_connection():
    closing, go_on, new = threading.Event(), threading.Event(), Connection()

    def close(conn):
        closing.set()
        go_on.wait()
        conn.close()

    with reapkit.IdleReaper(close, tick_ms=1) as idle:
        idle.touch("k", old := Connection(), 1)
        assert closing.wait(20)
        idle.touch("k", new, HOUR_MS)
        go_on.set()
        eventually(lambda: old.closes)
        assert (new.closes, len(idle)) == (0, 1)


def test_the_idle_time_starts_when_a_long_hold_ends():
    closed_at = []
    with reapkit.IdleReaper(lambda _: closed_at.append(time.monotonic()), tick_ms=1) as idle:
        with idle.connection("k", Connection, 50):
            time.sleep(0.5)
            left_at = time.monotonic()
        assert eventually(lambda: closed_at)[0] - left_at >= 0.05


def test_a_holder_that_raises_lets_go(idle):
    with pytest.raises(KeyboardInterrupt), idle.connection("k", Connection, 1) as conn:
        raise KeyboardInterrupt
    assert eventually(idle.sweep) == ["k"]
    assert conn.closes == 1


def test_callers_that_ask_together_share_one_open(idle):
    opened, held, barrier = [], [], threading.Barrier(16)

    def open_slowly():
        time.sleep(0.05)
        opened.append(Connection())
        return opened[-1]

    def use():
        barrier.wait()
        with idle.connection("k", open_slowly, HOUR_MS) as conn:
            held.append(conn)

    join(*[in_thread(use) for _ in range(16)])
    assert held == opened * 16


def test_a_failed_open_lets_the_next_caller_try(idle):
    def open_through_itself():
        with idle.connection("k", Connection, HOUR_MS) as conn:
            return conn

    for open in (open_through_itself, lambda: None):
        with pytest.raises(ValueError, match="open"), idle.connection("k", open, HOUR_MS):
            pass
    assert open_through_itself().closes == 0


def test_a_broken_log_handler_does_not_end_the_sweeps(broken_log):
    go_on, later = threading.Event(), Connection()
    hung = Connection()
    hung.close = go_on.wait
    with reapkit.IdleReaper(tick_ms=1) as idle:
        idle.touch("hung", hung, 1)
        eventually(lambda: broken_log)
        idle.touch("later", later, 1)
        eventually(lambda: later.closes)
        go_on.set()


def test_nothing_is_closed_under_a_holder(idle):
    with idle.connection("a", Connection, 0) as a, idle.connection("b", Connection, 0) as b:
        assert [idle.discard("a", b), idle.discard("a", a)] == [False, True]
        idle.close()
        assert (a.closes, b.closes) == (0, 0)
    eventually(lambda: (a.closes, b.closes) == (1, 1))


def test_closes_that_hang_raise_or_touch_hold_up_nothing(caplog):
    unhang, closed = threading.Event(), []

    def close(number):
        if number == 0:
            unhang.wait()
        elif number == 1:
            raise SystemExit("no")
        elif number == 2:
            idle.touch("again", 100, 1)
        closed.append(number)

    with reapkit.IdleReaper(close, tick_ms=5) as idle:
        for number in range(100):
            idle.touch(number, number, 1)
        eventually(lambda: sorted(closed) == list(range(2, 101)))
        eventually(lambda: "connection 0 is taking long" in caplog.text)
        assert "connection 1 raised SystemExit: no" in caplog.text
        unhang.set()


def test_a_close_that_would_have_to_be_awaited_is_reported(idle, caplog):
    class Asynchronous:
        async def close(self):
            pass

    idle.touch("k", Asynchronous(), 1)
    eventually(idle.sweep)
    eventually(lambda: "asynchronous" in caplog.text)


def test_logs_hide_passwords(caplog):
    def close(conn):
        if conn == "bad":
            raise OSError("lost amqp://me:secret@two")

    with caplog.at_level(logging.INFO, "reapkit"), reapkit.IdleReaper(close, 1) as idle:
        idle.touch(("amqp://me:secret@one", 1), "good", 1)
        idle.touch("amqp://me:secret@two\n\ud800", "bad", 1)
        eventually(lambda: len(caplog.records) == 2)
    assert "amqp://***@one" in caplog.text
    assert "secret" not in caplog.text


def test_a_wall_clock_jump_changes_nothing(tmp_path, monkeypatch):
    offset = tmp_path / "offset"
    offset.write_text("+0\n")
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("FAKETIME_TIMESTAMP_FILE", str(offset))
    monkeypatch.setenv("FAKETIME_NO_CACHE", "1")
    monkeypatch.setenv("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    script = """
        import io, pathlib, reapkit, sys, time
        idle, began = reapkit.IdleReaper(), time.time()
        idle.touch("k", io.BytesIO(), 3_600_000)
        pathlib.Path(sys.argv[1]).write_text("+2d\\n")
        print(time.time() - began > 86_400, idle.sweep())
    """
    assert run_python(script, offset) == "True []"


def test_a_reaper_in_a_cycle_with_its_connection_is_collected():
    idle, conn = reapkit.IdleReaper(), Connection()
    conn.reaper = idle
    idle.touch("k", conn, HOUR_MS)
    gc.collect()
    assert conn.reaper is idle
    weak = weakref.ref(conn)
    del idle, conn
    eventually(lambda: gc.collect() >= 0 and weak() is None)


def test_one_off_keys_and_reapers_leave_nothing_behind():
    script = """
        import os, reapkit, sys, time

        def use(keys, reapers):
            with reapkit.IdleReaper(lambda conn: None) as idle:
                for key in range(keys):
                    idle.touch(key, [key], 1)
                    if key % 5_000 == 0:
                        idle.sweep()
                while len(idle):
                    idle.sweep()
            for _ in range(reapers):
                reapkit.IdleReaper().touch("k", [], 3_600_000)
            while len(os.listdir("/proc/self/task")) > 1:
                time.sleep(0.01)
            with open("/proc/self/statm") as statm:
                resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            return len(os.listdir("/proc/self/fd")), sys.getallocatedblocks(), resident

        before, after = use(20_000, 20), use(int(sys.argv[1]), 1_000)
        assert after[0] == before[0], (before, after)
        assert after[1] - before[1] < 500, (before, after)
        assert after[2] - before[2] < 16_000_000, (before, after)
    """
    run_python(script, 1_000_000)


def test_held_broker_connections_never_fail_and_all_close(url, db):
    opened, published, stop = [], [], threading.Event()

    def open_connection():
        # Unlike a redis-py client, a socket does not hide a close by reconnecting.
        conn = socket.create_connection(("127.0.0.1", urlsplit(url).port))
        conn.sendall(b"CLIENT SETNAME publisher\r\n")
        assert conn.recv(64) == b"+OK\r\n"
        opened.append(conn)
        return conn

    def publish(key, turn):
        for number in range(100):
            with idle.connection(key, open_connection, 1) as conn, turn:
                conn.sendall(b"LPUSH published message\r\n")
                published.append(conn.recv(64)[:1])
            time.sleep(number % 4 / 1_000)

    def sweep():
        while not stop.is_set():
            idle.sweep()
            time.sleep(0)

    def publishers():
        return [client for client in db.client_list() if client["name"] == "publisher"]

    with reapkit.IdleReaper(tick_ms=1) as idle:
        with idle.connection("seen", open_connection, 1):
            assert len(publishers()) == 1
        sweeper, turns = in_thread(sweep), [threading.Lock() for _ in range(4)]
        try:
            join(*[in_thread(publish, n % 4, turns[n % 4]) for n in range(8)])
        finally:
            stop.set()
            join(sweeper)
        eventually(lambda: not publishers())
    assert (published, db.llen("published")) == ([b":"] * 800, 800)
    assert len(opened) > 5, "no connection was closed and reopened meanwhile"
