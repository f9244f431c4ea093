"""Run a real Mesos master and agents on 127.0.0.1 until SIGTERM or Ctrl-C.

Prints "READY <url>" once every agent has registered. SIGUSR1 kills and restarts the master
and the agents, but not their tasks. Master, allocator, agents and their HTTP APIs are Apache's own
binary; standins.py replaces the two helper programs that its package lacks.
Resources are accounted for but not enforced, and all agents offer the same ports. Without
authentication, any local user can run commands as you through the port.
"""

import argparse
import contextlib
import ctypes
import http.client
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
prctl = ctypes.CDLL(None).prctl


def environment(args: argparse.Namespace, prefix: Path, work: Path) -> dict[str, str]:
    helpers = work / "libexec"
    helpers.mkdir(exist_ok=True)
    for name in ("containerizer", "executor"):
        script = helpers / f"mesos-{name}"
        command = shlex.join([sys.executable, "-I", str(HERE / "standins.py"), name])
        script.write_text(f"#!/bin/sh\nexec {command}\n")
        script.chmod(0o755)
    flags = {
        "work_dir": work,
        "num_slaves": args.agents,
        "resources": args.resources,
        "hostname": "127.0.0.1",
        "hostname_lookup": "false",
        "registry": "in_memory",
        "allocation_interval": "200ms",
        "launcher": "posix",
        "launcher_dir": helpers,
        "isolation": "posix/cpu,posix/mem",
        "containerizers": "mesos",
        "systemd_enable_support": "false",
        "switch_user": "false",
        "gc_disk_headroom": "0",
        **dict(flag.split("=", 1) for flag in args.flag),
    }
    return {
        **{f"MESOS_{name.upper()}": str(value) for name, value in flags.items()},
        "LIBPROCESS_IP": "127.0.0.1",
        "LIBPROCESS_PORT": str(args.port),
        "LIBPROCESS_NUM_WORKER_THREADS": "8",
        "LD_LIBRARY_PATH": str(prefix / "stubs"),
        "PATH": os.environ.get("PATH", os.defpath),
        "TMPDIR": str(work),
    }


def registered_agents(port: int, work: Path) -> int:
    """Active agents of the master on this port; 0 unless it is the one using `work`."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", "/state")
        state = json.load(connection.getresponse())
        return (
            state["activated_slaves"] if state["flags"]["work_dir"] == str(work / "master") else 0
        )
    except (OSError, ValueError, KeyError, http.client.HTTPException):
        return 0
    finally:
        connection.close()


def stop_descendants() -> None:
    """A subreaper inherits every orphan, so killing children until none is left gets them all."""
    while True:
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                    os.kill(int(stat.parent.name), signal.SIGKILL)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True, help="as given to install.py")
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--agents", type=int, default=1)
    parser.add_argument(
        "--resources", default="cpus:2;mem:2048;disk:1024;ports:[31000-31099]", help="of each agent"
    )
    parser.add_argument(
        "--flag", action="append", default=[], metavar="NAME=VALUE", help="a master or agent flag"
    )
    args = parser.parse_args()
    if args.agents < 1 or not 0 < args.port < 65536 or not all("=" in flag for flag in args.flag):
        parser.error("need at least one agent, a port from 1 to 65535, and flags as NAME=VALUE")
    prefix, work = args.prefix.resolve(), args.work_dir.resolve()
    if not (prefix / "python2.txt").exists():
        parser.error(f"run install.py {prefix} first")
    work.mkdir(parents=True, exist_ok=True)
    log = work / "mesos.log"

    stop = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.append(True))
    restart = []
    signal.signal(signal.SIGUSR1, lambda *_: restart.append(True))
    prctl(PR_SET_CHILD_SUBREAPER, 1)

    def start() -> subprocess.Popen[bytes]:
        with log.open("ab") as out:
            return subprocess.Popen(
                [(prefix / "python2.txt").read_text(), "-B", HERE / "host_py2.py", prefix],
                env=environment(args, prefix, work),
                cwd=work,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                start_new_session=True,
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
            )

    host = start()
    ready, deadline = False, time.monotonic() + 60
    try:
        while not stop:
            time.sleep(0.1)
            if restart:
                restart.clear()
                host.kill()
                host.wait()
                host = start()
                ready, deadline = False, time.monotonic() + 60
            if os.waitpid(-1, os.WNOHANG)[0] == host.pid or (
                not ready and time.monotonic() > deadline
            ):
                tail = "\n".join(log.read_text(errors="replace").splitlines()[-15:])
                fate = "exited" if ready else "did not start"
                sys.exit(f"Mesos {fate}; the end of {log}:\n{tail}")
            # Ask only once our own process says it holds the port.
            if (
                not ready
                and listening(host.pid, args.port)
                and registered_agents(args.port, work) >= args.agents
            ):
                ready = True
                print(f"READY http://127.0.0.1:{args.port}", flush=True)
    finally:
        stop_descendants()


def listening(pid: int, port: int) -> bool:
    try:
        sockets = {os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()}
    except OSError:
        return False
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return any(row[1] == f"0100007F:{port:04X}" and f"socket:[{row[9]}]" in sockets for row in rows)


if __name__ == "__main__":
    main()
