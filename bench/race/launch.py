"""Runs one launch of a racer, and outlives one that hangs."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass, field
from typing import IO

GRACE_SECONDS = 2


@dataclass
class Outcome:
    timings: list[tuple[float, float]] = field(default_factory=list)  # median and p99, in order
    memory: list[tuple[int, int]] = field(default_factory=list)  # own and resident, by member
    seconds: float = 0
    problem: str = ""


def signal_group(process: "subprocess.Popen[str]", number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def collect(lines: IO[str], outcome: Outcome, heard: list[float]) -> None:
    for line in lines:
        words = line.split()
        with contextlib.suppress(ValueError):
            if len(words) == 4 and words[0] == "timed":
                outcome.timings.append((float(words[2]), float(words[3])))
                heard.append(time.monotonic())
            elif len(words) == 3 and words[0] == "done":
                outcome.memory.append((int(words[1]), int(words[2])))


def launch(command: list[str], patience: float) -> Outcome:
    """Gives up on it once it has reported no figure for `patience` seconds."""
    outcome = Outcome()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("CONVENE_")}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        heard = [time.monotonic()]
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**environment, "TMPDIR": folder},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        reader = threading.Thread(
            target=collect, args=(process.stdout, outcome, heard), daemon=True
        )
        reader.start()
        try:
            while reader.is_alive() and time.monotonic() < heard[-1] + patience:
                reader.join(heard[-1] + patience - time.monotonic())
            outcome.seconds = time.monotonic() - heard[0]
        finally:
            if reader.is_alive():
                outcome.problem = f"silent for {patience:g} s"
                signal_group(process, signal.SIGTERM)  # a launcher then ends its members
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            signal_group(process, signal.SIGKILL)
            process.wait()
            reader.join(GRACE_SECONDS)
        if process.returncode != 0 and not outcome.problem:
            errors.seek(0)
            said = errors.readline(400).decode(errors="replace").strip()
            outcome.problem = f"status {process.returncode}: {said}"
    return outcome
