"""podwire's processes, started again whenever they end, as a kubelet would."""

import collections
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_RESTART_SECONDS = 1


class Replica:
    """One process at a time. It runs while `wanted`."""

    def __init__(self, role, number, arguments, directory, environment):
        self.role, self.name = role, f"{role}-{number}"
        self.log = directory / f"{self.name}.log"
        self.arguments, self.environment = arguments, environment
        self.wanted = True
        self.popen = None
        self.exits = collections.Counter()  # Of its own accord.
        self._lock = threading.Lock()
        self._start_at = 0
        self._told_to_end = False

    def send(self, number):
        """Whether there was a process to take it."""
        with self._lock:
            if not self.popen or self.popen.poll() is not None:
                return False
            self._told_to_end |= number in (signal.SIGTERM, signal.SIGKILL)
            self.popen.send_signal(number)
            return True

    def end(self, number):
        """SIGKILL follows after the 30 s that a pod gets."""
        popen = self.popen
        if not self.send(number):
            return False
        try:
            popen.wait(30)
        except subprocess.TimeoutExpired:
            self.exits["slow to stop"] += 1
            popen.kill()
            popen.wait()
        return True

    @contextlib.contextmanager
    def stopped(self, number=signal.SIGTERM):
        with self._lock:
            was_wanted, self.wanted = self.wanted, False
        try:
            yield self.end(number)
        finally:
            self.wanted = was_wanted

    def supervise(self):
        with self._lock:
            if self.popen and (code := self.popen.poll()) is not None:
                if not self._told_to_end and code != -signal.SIGKILL:
                    self.exits[code] += 1
                self._note(f"ended with {code}")
                self.popen.stdin.close()
                self.popen, self._start_at = None, time.monotonic() + _RESTART_SECONDS
            if not self.popen and self.wanted and time.monotonic() >= self._start_at:
                self._start()

    def _start(self):
        self._note("starting")
        self._told_to_end = False
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PODWIRE_")}
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                [sys.executable, "-m", "tests.chaos.patched", *map(str, self.arguments)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=_ROOT,
                env=inherited | self.environment,
                start_new_session=True,  # Ctrl-C is for the harness.
            )

    def _note(self, text):
        with self.log.open("a") as log:
            print(f"--- {time.strftime('%X')} {text}", file=log)


class Roles:
    def __init__(self, directory, breakage=""):
        self._directory, self._breakage = directory, breakage
        self._traps = directory / "traps"
        self._traps.mkdir()
        self.replicas = []
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def add(self, role, arguments, wanted):
        environment = {"CHAOS_TRAPS": str(self._traps / role), "CHAOS_BREAK": self._breakage}
        replica = Replica(role, len(self.of(role)), arguments, self._directory, environment)
        replica.wanted = wanted
        self.replicas.append(replica)

    def of(self, role):
        return [replica for replica in self.replicas if replica.role == role]

    def trap(self, role, step, action, patience=45):
        """The replica that reached the step and did `action`: a signal, or seconds to sleep."""
        trap, draft = self._traps / f"{role}.{step}", self._traps / f"draft.{role}"
        draft.write_text(str(action))
        draft.rename(trap)
        deadline, by_pid = time.monotonic() + patience, {}
        while True:
            by_pid |= {popen.pid: one for one in self.of(role) if (popen := one.popen)}
            for sprung in self._traps.glob(f"{trap.name}.by.*"):
                sprung.unlink()
                return by_pid.get(int(sprung.suffix[1:]))
            if time.monotonic() > deadline:
                with contextlib.suppress(FileNotFoundError):
                    return trap.unlink()
            time.sleep(0.05)

    def has_ticked_since(self, instant):
        mark = self._traps / "watcher-ticked"
        return mark.exists() and mark.stat().st_mtime > instant

    def stop(self, replicas):
        for replica in replicas:
            replica.wanted = False
        for thread in [_started(replica.end, signal.SIGTERM) for replica in replicas]:
            thread.join()

    def close(self):
        self._closed.set()
        self._thread.join()
        for replica in self.replicas:
            replica.wanted = False
            replica.end(signal.SIGKILL)
            replica.supervise()

    def _supervise(self):
        while not self._closed.wait(0.1):
            for replica in list(self.replicas):
                replica.supervise()


def _started(work, *arguments):
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    return thread
