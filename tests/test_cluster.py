"""On a real Ray, which this process starts on loopback."""

import os
import signal
import socket
import threading

import pytest

import recgym
from recgym import RecgymError
from recgym.experiments import keys
from recgym.experiments.cluster import Actor, connect
from recgym.experiments.jobs import Worker
from scenarios import SMALL

ray = pytest.importorskip("ray")


def test_an_address_where_nothing_listens_is_refused_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RecgymError, match="Cannot reach a Ray cluster"):
            recgym.run(SMALL, ray=f"127.0.0.1:{unused.getsockname()[1]}")


@pytest.fixture(scope="module")
def cluster():
    with connect("local", 2) as cores:
        yield cores


def test_the_cluster_is_on_loopback_with_no_statistics_and_no_api_server(cluster):
    assert cluster == 2
    assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
    assert ray.get(ray.remote(lambda: os.environ["RAY_USAGE_STATS_ENABLED"]).remote()) == "0"
    assert "dashboard" not in ray._private.worker._global_node.all_processes


def test_a_killed_worker_changes_no_byte(cluster, tmp_path, monkeypatch):
    recgym.run(SMALL, out=tmp_path / "here")
    run, once, killed = Actor.run, threading.Lock(), []

    def kill_once_and_run(actor, *given):
        if once.acquire(blocking=False):
            killed.append(ray.get(actor._actor.__ray_call__.remote(lambda _: os.getpid())))
            os.kill(killed[0], signal.SIGKILL)
        return run(actor, *given)

    monkeypatch.setattr(Actor, "run", kill_once_and_run)
    monkeypatch.setattr(Worker, "run", None)  # so that nothing can run in this process
    recgym.run(SMALL, out=tmp_path / "there", ray="auto", workers=2)
    assert len(killed) == 1
    here, there = ((tmp_path / name / "results.csv").read_bytes() for name in ("here", "there"))
    assert here == there


def test_a_worker_with_other_code_is_refused(cluster, monkeypatch):
    monkeypatch.setitem(keys.versions(), "source", "edited")
    with pytest.raises(RecgymError, match="another version of source"):
        recgym.run(SMALL, ray="auto")
