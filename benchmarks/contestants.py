"""The contestants on the CPU: how each is installed, and how its worker process is asked."""

import contextlib
import functools
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
AVX2 = "x86-64-v3"
_AVX2_VARIABLES = {"OFFRAMP_CPU": AVX2, "NUMBA_CPU_NAME": AVX2, "NUMBA_CPU_FEATURES": "+avx2,+fma"}


class Contestant(NamedTuple):
    name: str
    python: str | Path | None  # None if it is absent
    compiler: tuple  # as worker.py knows it
    environment: dict
    is_rough: bool = False  # it uses fast math

    @contextlib.contextmanager
    def worker(self):
        """Gives a function that takes the name of one of `worker.Requests`, and its arguments."""

        def ask(request, *arguments):
            pickle.dump((request, arguments), process.stdin)
            process.stdin.flush()
            if not process.stdout.peek(1):
                sys.exit(f"{self.name}'s worker ended with status {process.wait()}, at: {request} {arguments}")
            return pickle.load(process.stdout)

        with self.start("worker.py", *self.compiler) as process:
            yield ask

    def start(self, script, *arguments, **variables):
        command, pipe = [self.python, HERE / script, *arguments], subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self.environment | variables)


def _output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Field:
    """Installs each peer when it is first needed. `versions` says what was found, or why not."""

    def __init__(self, folder, scratch):
        self.versions = {}
        self._folder, self._scratch = folder, scratch
        self._python = functools.cache(self._install)
        self._library = functools.cache(self._build)

    def enter(self, *names, avx2=False):
        path = os.pathsep.join(filter(None, [str(self._scratch), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "OFFRAMP_DEVICE": "cpu", "PYTHONPATH": path, **(_AVX2_VARIABLES if avx2 else {})}
        return [self._contestant(name, environment, AVX2 if avx2 else "native") for name in names]

    def _contestant(self, name, environment, architecture):
        match name:
            case "offramp" | "Python":
                return Contestant(name, sys.executable, (name.lower(),), environment)
            case "fastmath":
                return Contestant(name, self._python("numba"), ("numba", name), environment, is_rough=True)
            case "gcc":
                library = self._library(architecture)
                return Contestant(name, library and sys.executable, ("c", library), environment, is_rough=True)
        return Contestant(name, self._python(name.lower()), (name.lower(),), environment, is_rough=name == "Taichi")

    def _install(self, package):
        python = self._folder / package / "bin" / "python"
        query = f"from importlib.metadata import version; print(version({package!r}))"
        with self._or_absent(package):
            if not shutil.which(python) or subprocess.run([python, "-c", query], capture_output=True).returncode:
                print(f"Installing {package} in {python.parents[1]}", file=sys.stderr)
                _output(sys.executable, "-m", "venv", python.parents[1])
                _output(python, "-m", "pip", "install", "--disable-pip-version-check", "--only-binary=:all:", package)
            self.versions[package] = _output(python, "-c", query)
            return python
        return None

    def _build(self, architecture):
        library = self._scratch / f"{architecture}.so"
        flags = ["-O3", f"-march={architecture}", "-ffast-math", "-fopenmp", "-shared", "-fPIC"]
        with self._or_absent("gcc"):
            _output("gcc", *flags, HERE / "c_kernels.c", "-o", library, "-lm")
            self.versions["gcc"] = _output("gcc", "-dumpfullversion")
            return library
        return None

    @contextlib.contextmanager
    def _or_absent(self, peer):
        try:
            yield
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            reason = (getattr(error, "stderr", "").strip() or str(error)).splitlines()[-1]
            self.versions[peer] = f"absent ({reason})"
