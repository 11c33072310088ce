"""On a real Ray, which this process starts on loopback."""

import os
import signal
import socket

import pytest

import recgym
from recgym import RecgymError
from recgym.experiments import keys
from recgym.experiments.cluster import Actor, connect
from recgym.experiments.jobs import Worker
from scenarios import SMALL, write_own_agent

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


def test_a_killed_worker_changes_no_byte_and_no_disk_is_shared(cluster, tmp_path, monkeypatch):
    code, hidden = tmp_path / "code", tmp_path / "hidden"
    code.mkdir()
    scenario = SMALL | {"agents": ["random", write_own_agent(code, "ray_helper")]}
    recgym.run(scenario, out=tmp_path / "here", export="log")
    call, killed = Actor.call, []

    def kill_once_and_call(actor, method, *given):
        if method == "run_with" and not killed:
            killed.append(ray.get(actor._actor.__ray_call__.remote(lambda _: os.getpid())))
            os.kill(killed[0], signal.SIGKILL)
        code.rename(hidden)
        try:
            return call(actor, method, *given)
        finally:
            hidden.rename(code)

    monkeypatch.setattr(Actor, "call", kill_once_and_call)
    monkeypatch.setattr(Worker, "run", None)  # so that nothing can run in this process
    recgym.run(scenario, out=tmp_path / "there", export="log", ray="auto", workers=1)
    assert len(killed) == 1
    names = [path.relative_to(tmp_path / "here") for path in tmp_path.glob("here/exports/*/*/*")]
    assert len(names) >= 4
    for name in ("results.csv", *names):
        assert (tmp_path / "here" / name).read_bytes() == (tmp_path / "there" / name).read_bytes()


def test_a_worker_with_other_code_is_refused(cluster, monkeypatch):
    monkeypatch.setitem(keys.versions(), "source", "edited")
    with pytest.raises(RecgymError, match="another version of source"):
        recgym.run(SMALL, ray="auto")
