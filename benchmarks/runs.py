"""The cost of doing runs. It needs Linux, and for `speed` and `rate` an idle machine.

python benchmarks/runs.py [speed] [memory] [rate]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import recgym
from recgym.agents.recipes import agent_settings
from recgym.experiments.protocol import Protocol
from recgym.experiments.runner import Runner
from recgym.experiments.trial import Trial


def speed():
    """The whole command, with its start-up and its report, on 1 worker and on 2."""
    seconds, results = [], []
    for workers in ("1", "2"):
        with tempfile.TemporaryDirectory() as out:
            line = ["run", "quickstart", "--seeds", "10", "--workers", workers, "--out", out]
            started = time.perf_counter()
            subprocess.run([sys.executable, "-m", "recgym", *line], check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
            results.append(Path(out, "results.csv").read_bytes())
    print(f"1 worker: {seconds[0]:.0f} s; 2: {seconds[1]:.0f} s, {seconds[0] / seconds[1]:.2f}x")
    print("results.csv is", "identical" if results[0] == results[1] else "DIFFERENT")


def memory():
    """Resident memory over 200 runs in one process: ten worlds, and a learner in half the runs."""
    scenario = {
        "simulator": {"extends": "demo", "timeline": "3d", "log": "6h"},
        "sweep": {"simulator.seed": list(range(10))},
        "env": {"readers": 300},
        "warm_up": "0h",
        "duration": "2h",
        "agents": ["trending", {"extends": "fm", "memory": 500}],
    }

    def note(stage, share=None):
        if share and round(200 * share) % 20 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            print(f"{stage}: {pages * 4096 / 1e6:.0f} MB")

    runner = Runner(None, (), None, note)
    runner.carry_out(runner.plan(scenario, {}, seeds=10, workers=1))


def rate():
    """Requests per second under `trending`, with 20,000 readers and every metric measured."""
    protocol = Protocol(env={"readers": 20_000}, duration="2d", warm_up="0h")
    for _ in range(3):
        trial = Trial.begin(recgym.load_simulator(), protocol, [agent_settings("trending")], 0)
        started = time.perf_counter()
        metrics = trial.run().outcome().metrics
        requests = metrics["requests_per_reader"] * len(trial.site.activeness())
        print(f"{requests / (time.perf_counter() - started):,.0f} requests per second")


if __name__ == "__main__":
    for part in (speed, memory, rate):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
