"""pipeline.py gelab|pbslab DIRECTORY TASKS SEED [FARM_OPTION...]

Runs a seeded pipeline of MPI, GPU and small tasks on blocks, in alice's DIRECTORY on a running lab
that has made-up GPUs. One block is deleted, and the farm is killed and resumed. It checks every
result and every start, and prints what it counted as JSON. LAB_SLOTS is that of the lab.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parent
MODULUS = 1_000_003
SILENCE_MAX = 180  # seconds in which no task starts or ends

# Each rank runs it. A gate's first attempt tells its block, and then waits to be lost. A GPU task
# locks its devices, and a failure to do so stays on record.
TASK = r"""#!/bin/bash
set -eu
name=$1 kind=$2 value=$3 gpus=$4
shift 4
echo "start $name $EPOCHREALTIME" >>events
for parent; do
    read -r result <"results/$parent"
    value=$(((value * 31 + result) % MODULUS))
done
IFS=, read -ra devices <<<"${CUDA_VISIBLE_DEVICES-}"
((${#devices[@]} == gpus)) || echo "$name has the GPUs '${devices[*]}'" >>faults
for device in "${devices[@]}"; do
    exec {lock}>"locks/$HOSTNAME.$device"
    flock -n $lock || echo "$name shares GPU $device of $HOSTNAME" >>faults
done
case $kind in
gate) ! mkdir "$name.held" 2>&- || { echo "${PBS_JOBID-$JOB_ID}" >"$name.block" && sleep 3600; } ;;
gpu) sleep 0.1 ;;
mpi)
    said=$(OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 ./allreduce)
    [[ -n $said ]] || exit 0
    echo "$name ${said#* on }" >>spread
    said=${said#sum }
    value=$((value + ${said%% *}))
    ;;
esac
echo $value >"results/$name.$HOSTNAME.$$"
mv "results/$name.$HOSTNAME.$$" "results/$name"
echo "end $name $EPOCHREALTIME" >>events
""".replace("MODULUS", str(MODULUS))


@dataclass
class Task:
    name: str
    kind: str
    seed: int
    after: list[str]
    needs: dict[str, Any] = field(default_factory=dict)

    def line(self) -> str:
        words = [self.name, self.kind, str(self.seed), str(self.needs.get("gpus", 0)), *self.after]
        task = {"name": self.name, "command": ["./task", *words], "after": self.after}
        return json.dumps(task | self.needs) + "\n"


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"pipeline: {message}")


def draw(chance: random.Random, number: int, slots: int) -> tuple[str, dict[str, Any]]:
    """Every MPI task has more slots than a host."""
    if number % 14 == 3:
        cpus = chance.choice([1, 1, 2])
        return "mpi", {"ranks": slots // cpus + 1, "cpus": cpus}
    if number % 8 == 2:
        return "gpu", chance.choice([{"gpus": 1}, {"gpus": 1}, {"gpus": 1}, {"gpus": 2, "cpus": 2}])
    return "small", chance.choice([{}, {}, {}, {"cpus": 2}, {"memory": "100M"}, {"time": "5m"}])


def make_tasks(count: int, seed: int, slots: int) -> list[Task]:
    chance = random.Random(seed)
    gates = (count // 4 // 2 * 2, count * 5 // 9 // 2 * 2)
    tasks: list[Task] = []
    for number in range(count):
        recent = tasks[-max(count // 10, 10):]
        after = [t.name for t in chance.sample(recent, min(len(recent), chance.randint(1, 3)))]
        kind, needs = ("gate", {}) if number in gates else draw(chance, number, slots)
        if number == gates[1]:
            after = list(dict.fromkeys([*after, f"t{gates[0]}"]))
        tasks.append(Task(f"t{number}", kind, chance.randrange(MODULUS), after, needs))
    return tasks


class Run:
    def __init__(self, tool: str, directory: Path, options: list[str]) -> None:
        self.directory = directory
        self.alice = [str(TOOLS / tool), "on", "head", "-u", "alice", "env", "-C", str(directory)]
        self.options = options

    def call(self, *command: str) -> str:
        return subprocess.run(
            [*self.alice, *command], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def start(self) -> "subprocess.Popen[bytes]":
        farm = ["qtether", "farm", "--submit", "--journal", "journal", "--resume", *self.options]
        with open(self.directory / "err", "ab") as err:
            return subprocess.Popen([*self.alice, *farm, "tasks.jsonl"], stdout=err, stderr=err)

    def lines(self, name: str) -> list[str]:
        path = self.directory / name
        return path.read_text().split("\n")[:-1] if path.exists() else []

    def records(self, event: str) -> list[dict[str, Any]]:
        whole = [line for line in self.lines("journal") if line.endswith("}")]
        return [record for record in map(json.loads, whole) if record["event"] == event]

    def expect(self, condition: object, fault: str) -> None:
        require(condition, "\n".join([fault, *self.lines("err")[-20:]]))

    def wait(self, condition: Callable[[], object]) -> None:
        while not condition():
            silence = time.time() - (self.directory / "events").stat().st_mtime
            self.expect(silence < SILENCE_MAX, "the pipeline has stalled")
            time.sleep(0.2)

    def block_at(self, gate: Task, farm: "subprocess.Popen[bytes]") -> str:
        self.wait(lambda: self.lines(f"{gate.name}.block") or farm.poll() is not None)
        self.expect(farm.poll() is None, "the farm ended early")
        return self.lines(f"{gate.name}.block")[0]

    def successes(self) -> list[str]:
        return [task["name"] for task in self.records("task") if task["outcome"] == "succeeded"]

    def go(self, tasks: list[Task]) -> int:
        """Returns how many tasks had succeeded when the farm was killed."""
        first, second = (task for task in tasks if task.kind == "gate")
        farm = self.start()
        self.call("qdel", self.block_at(first, farm))
        self.block_at(second, farm)
        self.call("sh", "-c", f"kill -KILL {self.records('start')[0]['pid']}")
        farm.wait()
        before = len(self.successes())
        resumed = self.start()
        self.wait(lambda: resumed.poll() is not None)
        self.expect(resumed.returncode == 0, f"the farm exited {resumed.returncode}")
        return before


def check_results(run: Run, tasks: list[Task]) -> None:
    right: dict[str, int] = {}
    for task in tasks:
        value = task.seed
        for parent in task.after:
            value = (value * 31 + right[parent]) % MODULUS
        right[task.name] = value + sum(range(task.needs.get("ranks", 0) + 1))
        found = run.lines(f"results/{task.name}")
        require(found == [str(right[task.name])], f"{task.name} has the wrong result {found}")
    require(not run.lines("faults"), "\n".join(run.lines("faults")))


def check_order(run: Run, tasks: list[Task]) -> int:
    """By the tasks' own clock and by the journal. Returns how many starts it has checked."""
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for what, name, at in map(str.split, run.lines("events")):
        times[what, name].append(float(at))
    recorded = run.successes()
    require(sorted(recorded) == sorted(t.name for t in tasks), "not one success for each task")
    place = {name: index for index, name in enumerate(recorded)}
    for task in tasks:
        for parent in task.after:
            in_order = min(times["end", parent]) < min(times["start", task.name])
            require(in_order, f"{task.name} started before {parent} had ended")
            require(place[parent] < place[task.name], f"{task.name} is on record before {parent}")
    return sum(len(times["start", task.name]) for task in tasks)


def check_spread(run: Run, tasks: list[Task]) -> None:
    hosts = {name: set(rest) for name, *rest in map(str.split, run.lines("spread"))}
    for task in tasks:
        require(task.kind != "mpi" or len(hosts[task.name]) > 1, f"{task.name} had one host")


def main(tool: str, directory: str, count: str, seed: str, *options: str) -> None:
    run = Run(tool, Path(directory), list(options))
    tasks = make_tasks(int(count), int(seed), int(os.environ.get("LAB_SLOTS", "4")))
    run.call("mkdir", "results", "locks")
    run.call("touch", "events")
    sources = [TOOLS.parent / "mpi" / name for name in ("allreduce.c", "term.c")]
    subprocess.run(["mpicc.openmpi", "-o", run.directory / "allreduce", *sources], check=True)
    (run.directory / "allreduce").chmod(0o755)
    (run.directory / "tasks.jsonl").write_text("".join(task.line() for task in tasks))
    (run.directory / "task").write_text(TASK)
    (run.directory / "task").chmod(0o755)

    began = time.monotonic()
    before = run.go(tasks)
    seconds = time.monotonic() - began
    check_results(run, tasks)
    check_spread(run, tasks)
    outcomes = Counter(task["outcome"] for task in run.records("task"))
    require(set(outcomes) == {"succeeded", "lost"}, f"the attempts ended as {outcomes}")
    kinds = Counter(task.kind for task in tasks)
    print(json.dumps({
        "right results": len(tasks),
        "MPI tasks across hosts": kinds["mpi"],
        "GPU tasks": kinds["gpu"],
        "dependencies kept": sum(len(task.after) for task in tasks),
        "starts of ranks checked": check_order(run, tasks),
        "blocks submitted": sum(" asks for " in note["text"] for note in run.records("note")),
        "attempts lost": outcomes["lost"],
        "succeeded before the kill": before,
        "seconds": round(seconds),
    }))


if __name__ == "__main__":
    main(*sys.argv[1:])
