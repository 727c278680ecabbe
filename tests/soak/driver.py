"""Puts a real stack under load, kills its processes, fills its disk, and then checks what is left."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from random import Random

import grpc

from housekey.common.home import SERVICES
from housekey.common.programs.finding import ensure_program
from housekey.common.rpc.clients import explain
from housekey.operations.supervisor.health import check_parts
from housekey.v1.memory_pb2 import CreateMemoryRequest
from housekey.v1.routines_pb2 import CreateRoutineRequest
from tests.soak import damage, disk, processes
from tests.soak.checks import TICK_SECONDS, TICKER, FinalState
from tests.soak.load import Owner, StuckError, jobs_for, until
from tests.soak.outside import CONNECTOR, HOST, RULES, SITE, Server, StubbornModel
from tests.soak.record import Record
from tests.support.stack import ROOT, Stack

# Of 100 kills. The supervisor takes all the others with it.
VICTIMS = {"sandbox": 30, "core": 18, "authd": 18, "opa": 16, "nats": 16, "supervisor": 2}
_AT_ONCE = 4
_CALM_SAMPLES = 15


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    runs: int = 1000
    kills: int = 200
    # The share of them that come while the server has a write that it has not answered.
    ambushes: float = 0.5
    full_disks: int = 4
    # After those, with no faults. Memory is judged over these.
    calm_runs: int = 600
    deadline_seconds: int = 3600
    # Ends by damaging the state, to show that the checks notice.
    damage: bool = False
    # A folder for a copy of the home, if there are problems.
    keep: str = ""


def soak(plan):
    """Runs the driver in namespaces of its own. Returns its `problems`, `counts` and `memory`."""
    programs = {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}
    # Short and plain, since the stack's sockets go there too.
    folder = Path("/tmp", f"soak{secrets.token_hex(6)}")
    folder.mkdir(mode=0o700)
    try:
        (folder / "disk").mkdir()
        orders = json.dumps([asdict(plan), str(folder), programs], default=str)
        command = [*disk.confined(programs["bwrap"], folder / "disk"), sys.executable, "-m", __name__, orders]
        quiet = {"GRPC_VERBOSITY": "NONE", "GRPC_ENABLE_FORK_SUPPORT": "0", "TMPDIR": str(folder)}
        subprocess.run(command, cwd=ROOT, env=os.environ | quiet, timeout=plan.deadline_seconds, check=True)
        return json.loads((folder / "result.json").read_text())
    except subprocess.TimeoutExpired:
        return {"problems": [f"not finished within {plan.deadline_seconds} s"], "counts": {}, "memory": {}}
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class Soak:
    def __init__(self, plan, stack, server, record):
        self._plan, self._stack, self._server, self._record = plan, stack, server, record
        self._home, self._owner = stack.home, Owner(stack.gateway, record)
        self._pool, self._under_way, self._numbers = ThreadPoolExecutor(_AT_ONCE), set(), count()
        self._began, self.peaks = time.monotonic(), dict.fromkeys(processes.PARTS, 0)

    def storm(self):
        plan, random = self._plan, Random(self._plan.seed)
        jobs = jobs_for(plan.runs, random)
        victims = [name for name, share in VICTIMS.items() for _ in range(round(plan.kills * share / 100))]
        victims = (victims + ["sandbox"] * plan.kills)[: plan.kills]
        faults = [(random.randrange(len(jobs)), self._kill, victim) for victim in victims]
        faults += [(len(jobs) * each // plan.full_disks + 3, self._fill, each) for each in range(plan.full_disks)]
        for number, job in enumerate(jobs):
            self._begin(job)
            for index, (place, fault, detail) in enumerate(faults):
                if place == number:
                    fault(detail, Random(f"{plan.seed} fault {index}"))
            if number % 10 == 0:
                self.peaks |= {part: max(size, self.peaks[part]) for part, size in processes.sample(self._home).items()}
            if number % 50 == 0:
                self._say(f"{number} of {len(jobs)} jobs begun")
        self._recover()

    def calm(self):
        """Returns each process's memory over time. Here every job must go well, and no process may restart."""
        jobs, samples = jobs_for(self._plan.calm_runs, Random(f"{self._plan.seed} calm")), []
        before = [processes.pids_of(self._home, part) for part in processes.PARTS]
        for batch in range(_CALM_SAMPLES):
            for job in jobs[batch::_CALM_SAMPLES]:
                self._begin(job, must_go_well=True)
            wait(self._under_way)
            samples.append(processes.sample(self._home))
            self._say(f"calm: {', '.join(f'{part} {size:.1f} MB' for part, size in samples[-1].items())}")
        if before != [processes.pids_of(self._home, part) for part in processes.PARTS]:
            self._record.problems.append("a process ended by itself")
        return {part: [each[part] for each in samples if part in each] for part in processes.PARTS}

    def settled_state(self):
        """Events may still be on their way, so a problem counts only if it stays."""
        state = None

        def is_sound():
            nonlocal state
            state = FinalState(self._stack.gateway, self._record)
            return not state.problems()

        with suppress(StuckError):
            until(is_sound, "the state to settle", 2)
        self._say(f"checked, with {len(state.problems())} problems")
        return state

    def _begin(self, job, must_go_well=False):
        def work(mark):
            try:
                if not self._work(job, mark) and must_go_well:
                    self._complain(f"no recovery: the job {job} {mark} went wrong with no fault about")
            except Exception as error:
                self._complain(f"job failed: {job} {mark}: {error!r}")

        while len(self._under_way) >= _AT_ONCE:
            self._under_way = wait(self._under_way, return_when=FIRST_COMPLETED).not_done
        self._under_way.add(self._pool.submit(work, f"m{next(self._numbers)}"))

    def _work(self, job, mark):
        return getattr(self._owner, job)(mark, Random(f"{self._plan.seed} {mark}"))

    def _kill(self, victim, random):
        is_done = threading.Event()

        def strike():
            if pids := processes.pids_of(self._home, victim):
                with suppress(ProcessLookupError):
                    os.kill(random.choice(pids), signal.SIGKILL)
                    is_done.set()
            return is_done.is_set()

        def keep_busy():
            if all(job.done() for job in self._under_way):
                self._begin("command")

        def has_struck():
            keep_busy()
            return is_done.is_set() if is_ambush else strike()

        def ambush():
            if not strike():
                self._server.ambushes.append(ambush)

        if is_ambush := random.random() < self._plan.ambushes:
            self._server.ambushes.append(ambush)
        else:
            time.sleep(random.uniform(0, 0.5))
        until(has_struck, f"a chance to kill {victim}", 0.05)
        self._record.count(f"kills: {victim}")
        if victim == "supervisor":
            until(lambda: not any(part.pid for part in check_parts(self._home)), "all to end with the supervisor")
            self._stack.up()

    def _fill(self, number, random):
        """Until both a database and NATS have refused to write. Every other time, a process must also start on it."""
        gateway, numbers = self._stack.gateway, count()

        def memory_is_refused():
            top_up()
            try:
                text = f"Crate {number}-{next(numbers)} was stacked."
                self._record.memories[gateway.memory.CreateMemory(CreateMemoryRequest(text=text)).memory.id] = text
            except grpc.RpcError as error:
                return "disk is full" in explain(error)

        def nats_refuses():
            top_up()
            return not check_parts(self._home, ["nats"])[0].ready

        self._await_ready()
        for service in {"memory", *random.sample(SERVICES, 3)}:
            disk.shorten_log(self._home, service)
        with disk.full(self._home.path.parent) as top_up:
            until(memory_is_refused, "a call to be refused for the full disk", 0)
            until(nats_refuses, "NATS to meet the full disk", 0)
            if number % 2:
                for pid in processes.pids_of(self._home, victim := random.choice(["core", "authd", "nats"])):
                    os.kill(pid, signal.SIGKILL)
                    self._record.count(f"kills on a full disk: {victim}")
            for _ in range(30):
                top_up()
                time.sleep(0.1)
        self._record.count("full disks")
        self._say("the disk has room again")
        self._recover()

    def _recover(self):
        """With no help: no kill comes until a slot has gone through every service, and through NATS."""
        self._await_ready()
        until(lambda: self._work("slot", f"m{next(self._numbers)}"), "a slot to succeed")
        wait(self._under_way)

    def _await_ready(self):
        until(lambda: all(part.ready for part in check_parts(self._home)), "every part to be ready", 0.5)

    def _complain(self, problem):
        self._record.problems.append(problem)
        self._say(problem)

    def _say(self, text):
        print(f"{time.monotonic() - self._began:5.0f} s  {text}", file=sys.stderr, flush=True)


@contextmanager
def _running_stack(plan, folder, programs, record):
    with Server(record, folder / "ca.pem") as server, StubbornModel(record) as model:
        settings = {"network": {"ca_files": [str(folder / "ca.pem")]}, "approvals": {"max_unanswered": 1000}}
        settings["network.connect_to"] = {f"{host}:443": server.address for host in (HOST, SITE)}
        # Each call that a kill cuts off is charged at its reservation.
        settings["budget.tokens"] = {"day": 1e9, "month": 1e9}
        stack = Stack(folder, programs, settings, home_name="disk/home")
        stack.environment["TMPDIR"] = str(folder)
        stack.write("connectors/acme.yaml", CONNECTOR)
        stack.write("rules.yaml", RULES)
        try:
            stack.up().ok("connect", "acme", "--token-stdin", stdin="made-up-token-for-the-soak")
            model.use_in(stack)
            stack.ok("sites", "add", SITE, "--user", "ana", "--password-stdin", stdin="made-up-password-for-the-soak")
            Owner(stack.gateway, record).revision("first", None)
            ticker = {"name": TICKER, "schedule": {"every": f"{TICK_SECONDS}s"}, "reminder": "Tick."}
            stack.gateway.routines.CreateRoutine(CreateRoutineRequest(spec=ticker))
            yield stack, server
        finally:
            stack.down()
            if plan.keep and record.problems:
                shutil.copytree(stack.home.path, plan.keep, symlinks=True, dirs_exist_ok=True)


def _drive(plan, folder, programs):
    record, result = Record(), {"memory": {}}
    with _running_stack(plan, folder, programs, record) as (stack, server):
        run = Soak(plan, stack, server, record)
        try:
            run.storm()
            for part, samples in run.calm().items() if plan.calm_runs else ():
                record.problems += processes.growth_problems(part, samples)
                result["memory"][part] = [run.peaks[part], *processes.thirds(samples)]
            state = run.settled_state()
            record.problems += state.problems()
            record.counts.update(state.counts())
        except (StuckError, grpc.RpcError) as error:
            record.problems.append(f"no recovery: {error}")
        result |= {"problems": list(record.problems), "counts": dict(sorted(record.counts.items()))}
        if plan.damage and not record.problems:
            damage.inflict(stack.home, record)
            result["after_damage"] = FinalState(stack.gateway, record).problems()
    (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    fields, place, paths = json.loads(sys.argv[1])
    _drive(Plan(**fields), Path(place), paths)
    os._exit(0)  # a job that is stuck must not keep us
