"""Stand-ins for two helper programs that the Mesos agent runs and the egg lacks."""

import base64
import contextlib
import http.client
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import uuid
from typing import Any

Message = dict[str, Any]
RECOVERY_SECONDS = 120


def variables(holder: Message) -> dict[str, str]:
    return {v["name"]: v["value"] for v in holder.get("environment", {}).get("variables", [])}


def command_line(command: Message) -> tuple[str, list[str]]:
    """(program, argv) for a CommandInfo. Without a shell, arguments include argv[0]."""
    if command.get("shell", True):
        return "/bin/sh", ["sh", "-c", command["value"]]
    return command["value"], command.get("arguments") or [command["value"]]


def containerizer() -> None:
    """`mesos-containerizer launch`: wait for the agent's go-ahead, then exec."""
    info = json.loads(os.environ["MESOS_CONTAINERIZER_LAUNCH_INFO"])
    gate = int(os.environ["MESOS_CONTAINERIZER_PIPE_READ"])
    os.close(int(os.environ["MESOS_CONTAINERIZER_PIPE_WRITE"]))
    if not os.read(gate, 1):
        sys.exit("the agent abandoned the launch")
    os.close(gate)
    os.chdir(info["working_directory"])
    for fd, name in ((1, "stdout"), (2, "stderr")):  # local mode leaves these on the agent's log
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), fd)
    os.execvpe(*command_line(info["command"]), variables(info))


class Executor:
    """`mesos-executor`: run one command task, over the v1 executor HTTP API."""

    def __init__(self) -> None:
        agent, _, self.address = os.environ["MESOS_SLAVE_PID"].partition("@")
        self.path = f"/{agent}/api/v1/executor"
        self.inbox: queue.Queue[Message] = queue.Queue()
        self.task: Message = {}
        self.child: subprocess.Popen[bytes] | None = None
        self.last_update: str | None = None
        self.killed = False

    def post(self, kind: str, body: Message) -> http.client.HTTPResponse:
        call = {
            "type": kind,
            kind.lower(): body,
            "framework_id": {"value": os.environ["MESOS_FRAMEWORK_ID"]},
            "executor_id": {"value": os.environ["MESOS_EXECUTOR_ID"]},
        }
        connection = http.client.HTTPConnection(self.address)
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        connection.request("POST", self.path, json.dumps(call), headers)
        response = connection.getresponse()
        if response.status not in (200, 202):
            raise OSError(f"{kind}: {response.status} {response.read()!r}")
        return response

    def listen(self) -> None:
        """Pass on the agent's events. Only if the framework checkpoints, await its restart."""
        patience = RECOVERY_SECONDS if os.environ.get("MESOS_CHECKPOINT") == "1" else 0
        heard = time.monotonic()
        while True:
            try:
                stream = self.post("SUBSCRIBE", {})
                try:
                    while size := stream.readline():
                        self.inbox.put(json.loads(stream.read(int(size))))
                finally:
                    heard = time.monotonic()
            except (OSError, ValueError, http.client.HTTPException) as error:
                print(f"lost the agent: {error!r}", file=sys.stderr)
            if time.monotonic() >= heard + patience:
                self.inbox.put({"type": "DISCONNECTED"})
                return
            time.sleep(0.2)

    def update(self, state: str, **extra: str) -> str:
        token = base64.b64encode(uuid.uuid4().bytes).decode()
        status = {
            "task_id": self.task["task_id"],
            "state": state,
            "source": "SOURCE_EXECUTOR",
            "uuid": token,
        }
        self.post("UPDATE", {"status": {**status, **extra}}).close()
        return token

    def signal(self, number: int) -> None:
        if self.child and not self.last_update:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, number)

    def launch(self, task: Message) -> None:
        self.task = task
        self.update("TASK_STARTING")
        program, argv = command_line(task["command"])
        try:
            self.child = child = subprocess.Popen(
                argv,
                executable=program,
                env={**os.environ, **variables(task["command"])},
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            self.last_update = self.update("TASK_FAILED", message=str(error))
            return
        self.update("TASK_RUNNING")
        threading.Thread(
            target=lambda: self.inbox.put({"type": "EXITED", "code": child.wait()}), daemon=True
        ).start()

    def kill(self, request: Message, capabilities: list[Message]) -> None:
        if not self.killed and {"type": "TASK_KILLING_STATE"} in capabilities:
            self.update("TASK_KILLING")
        self.killed = True
        policy = request.get("kill_policy") or self.task.get("kill_policy") or {}
        grace = int(policy.get("grace_period", {}).get("nanoseconds", 3e9)) / 1e9
        self.signal(signal.SIGTERM)
        timer = threading.Timer(grace, self.signal, [signal.SIGKILL])
        timer.daemon = True
        timer.start()

    def exited(self, code: int) -> None:
        self.signal(signal.SIGKILL)  # whatever the command left behind
        state = "TASK_KILLED" if self.killed else "TASK_FAILED" if code else "TASK_FINISHED"
        self.last_update = self.update(state, message=f"stand-in executor: return code {code}")

    def run(self) -> None:
        threading.Thread(target=self.listen, daemon=True).start()
        capabilities = []
        try:
            while True:
                event = self.inbox.get()
                kind = event["type"]
                if kind == "SUBSCRIBED":
                    capabilities = event["subscribed"]["framework_info"].get("capabilities", [])
                elif kind == "LAUNCH":
                    self.launch(event["launch"]["task"])
                elif kind == "EXITED":
                    self.exited(event["code"])
                elif kind in ("KILL", "SHUTDOWN") and self.child and not self.last_update:
                    self.kill(event.get("kill", {}), capabilities)
                elif kind == "ACKNOWLEDGED":
                    if event["acknowledged"]["uuid"] == self.last_update:
                        return
                elif kind in ("SHUTDOWN", "ERROR", "DISCONNECTED"):
                    return
        finally:
            self.signal(signal.SIGKILL)


if __name__ == "__main__":
    containerizer() if sys.argv[1] == "containerizer" else Executor().run()
