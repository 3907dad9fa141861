"""Two machines on a private cable: network namespaces, so that discovery reaches nothing real."""

import collections
import contextlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from xml.etree import ElementTree

import ros_wheels
from virtual_audio import wait_until

ROBOT, LAPTOP = "192.0.2.1", "192.0.2.2"
_TIED = "setpriv", "--pdeathsig", "KILL"


def launched(path, **given):
    """A launch file's node, and the arguments that `ros2 launch` gives it. That is in no wheel."""
    launch = ElementTree.parse(path).getroot()
    values = {argument.get("name"): argument.get("default") for argument in launch.iter("arg")}
    assert given.keys() <= values.keys()

    def expand(text):
        text = re.sub(r"\$\(var (\w+)\)", lambda match: (values | given)[match[1]], text)
        return text.replace("$(dirname)", str(path.parent))

    node, remap = launch.find("node"), launch.find("node/remap")
    words = [*shlex.split(expand(node.get("args"))), "--ros-args"]
    words += ["-r", f"__ns:=/{expand(node.get('namespace'))}"]
    words += ["--params-file", expand(node.find("param").get("from"))]
    return node, [*words, "-r", f"{remap.get('from')}:={expand(remap.get('to'))}"]


class Program:
    """A process whose standard error is kept."""

    def __init__(self, command, variables):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self.process = subprocess.Popen(command, env=variables, text=True, **pipes)

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def until(self, condition):
        def met():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_until(met, 180)  # time for a cold compile

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.log, file=sys.stderr)
        self._log.close()


class Probe(Program):
    """probe.py, from the test's side. `heard[topic]` is a list of messages as dicts."""

    def __init__(self, command, variables):
        super().__init__(command, variables)
        self.heard = collections.defaultdict(list)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        with self.process.stdin, self.process.stdout as lines:
            for line in lines:
                with contextlib.suppress(ValueError):  # the last line, cut short by the kill
                    name, time, fields = json.loads(line)
                    self.heard[name].append({"received": time, **(fields or {})})

    def _order(self, *words):
        print(json.dumps(words), file=self.process.stdin, flush=True)

    def subscribe(self, kind, topic, qos="reliable"):
        self._order("subscribe", kind, topic, qos)

    def next(self, name, condition=lambda _: True, after=None):
        """The first message from now, or from index `after`, that meets a condition."""
        after = len(self.heard[name]) if after is None else after
        return self.until(lambda: next(filter(condition, self.heard[name][after:]), None))

    def _ask(self, verb, kind, name, *rest):
        count = len(self.heard[name])
        self._order(verb, kind, name, *rest)
        return self.next(name, after=count)

    def publish(self, kind, topic, fields, qos="reliable"):
        self._ask("publish", kind, topic, qos, fields)

    def call(self, kind, service, **fields):
        return self._ask("call", kind, service, fields)


class Machine:
    def __init__(self, stack, *unshare):
        command = *unshare, "--net", *_TIED, "sh", "-c", "ip link set lo up && echo up && exec cat"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen(command, **pipes))
        assert holder.stdout.readline() == b"up\n", "these tests need user and network namespaces"
        self.pid = str(holder.pid)
        self.enter = "nsenter", "--target", self.pid, "--user", "--net", "--preserve-credentials"
        self._home = stack.enter_context(tempfile.TemporaryDirectory())

    def ip(self, *lines):
        subprocess.run(
            [*self.enter, "ip", "-batch", "-"], input="\n".join(lines).encode(), check=True
        )

    def run(self, *command, kind=Program, audio_package=None, **variables):
        variables = ros_wheels.variables(audio_package) | {"ROS_HOME": self._home} | variables
        return kind([*self.enter, *_TIED, *map(str, command)], variables)

    def node(self, *arguments, **variables):
        return self.run(sys.executable, "-m", "robaudio.ros", *arguments, **variables)

    def probe(self, namespace="/", audio_package=None, **variables):
        script = Path(__file__).with_name("probe.py")
        command = sys.executable, script, namespace
        return self.run(*command, kind=Probe, audio_package=audio_package, **variables)


@contextlib.contextmanager
def robot_and_laptop():
    with contextlib.ExitStack() as stack:
        robot = Machine(stack, "unshare", "--user", "--map-root-user")
        laptop = Machine(stack, *robot.enter, "unshare")
        robot.ip(f"link add cable type veth peer name cable netns {laptop.pid}")
        for machine, address in (robot, ROBOT), (laptop, LAPTOP):
            machine.ip(
                f"address add {address}/24 dev cable",
                "link set cable up",
                "route add default dev cable",
            )
        yield robot, laptop
