import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from app.runtime import fork_server
from app.runtime.fork_server import ForkServer
from tests.app.runtime.child_functions import preload, serve_commands
from tests.servers import REPOSITORY_ROOT, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux uses the fork server")

SERVER = ForkServer(serve_commands, preload)
# It has no `__main__` guard, and no temporary directory, as in a read-only container.
HOST_SCRIPT = """
import signal, sys, tempfile
from app.runtime.fork_server import ForkServer
from tests.app.runtime.child_functions import preload, serve_commands

tempfile.tempdir = "/nonexistent"
signal.signal(signal.SIGTERM, lambda *_: None)
print("started", flush=True)
server = ForkServer(serve_commands, preload)
child = server.create_child()
for line in sys.stdin:
    child.connection.send(line.strip())
    print(child.connection.recv(), flush=True)
"""


def send_command(child, command):
    child.connection.send(command)
    return child.connection.recv()


def send_host_command(host, command):
    print(command, file=host.stdin, flush=True)
    return host.stdout.readline().strip()


def has_exited(process):
    """An orphan stays a zombie in a container whose first process reaps none."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def host(tmp_path):
    """Yield a running `HOST_SCRIPT`, in its own process group."""
    (script := tmp_path / "host.py").write_text(HOST_SCRIPT)
    with subprocess.Popen(
        [sys.executable, script],
        env=os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            assert process.stdout.readline() == "started\n"
            yield process
        finally:
            process.kill()


def test_children_inherit_preloaded_state_but_not_each_others():
    for _ in range(2):
        with closing(SERVER.create_child()) as child:
            assert send_command(child, "mutate_state") == ["preloaded", "mutated"]


def test_child_inherits_no_socket_but_its_own_connection():
    with closing(SERVER.create_child()), closing(SERVER.create_child()) as child:
        descriptors = Path(f"/proc/{send_command(child, 'get_pid')}/fd").iterdir()
        assert sum(str(path.readlink()).startswith("socket:") for path in descriptors) == 1


def test_concurrent_callers_get_distinct_children():
    def get_child_pid(_):
        with closing(SERVER.create_child()) as child:
            return send_command(child, "get_pid")

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(get_child_pid, range(64)))) == 64


def test_kill_stops_a_busy_child_without_affecting_others():
    with closing(SERVER.create_child()) as busy_child, closing(SERVER.create_child()) as sibling:
        process = psutil.Process(send_command(busy_child, "hold_gil"))
        server_pid = process.ppid()
        busy_child.kill()
        with pytest.raises(EOFError):
            busy_child.connection.recv()
        wait_until(lambda: not process.is_running(), 10)  # not even a zombie remains
        assert psutil.Process(send_command(sibling, "get_pid")).ppid() == server_pid


def test_dead_fork_server_is_restarted_and_its_children_continue():
    with closing(SERVER.create_child()) as old_child:
        server_process = psutil.Process(send_command(old_child, "get_pid")).parent()
        server_process.kill()
        wait_until(lambda: has_exited(server_process), 10)
        with closing(SERVER.create_child()) as new_child:
            for child in (old_child, new_child):
                assert send_command(child, "mutate_state") == ["preloaded", "mutated"]


def test_failed_preload_raises_os_error():
    with pytest.raises(OSError):
        ForkServer(serve_commands, sys.exit).create_child()


def test_host_script_needs_no_main_guard_or_temporary_directory(host):
    output, _ = host.communicate("mutate_state\n", timeout=60)
    assert (host.returncode, output) == (0, "['preloaded', 'mutated']\n")


def test_signal_to_the_host_process_group_does_not_reach_children(host):
    child_pid = send_host_command(host, "get_pid")
    os.killpg(host.pid, signal.SIGTERM)
    assert send_host_command(host, "get_pid") == child_pid


def test_sigkill_of_the_host_kills_the_fork_server_and_a_busy_child(host):
    child_process = psutil.Process(int(send_host_command(host, "hold_gil")))
    server_process = child_process.parent()
    host.kill()
    wait_until(lambda: has_exited(child_process) and has_exited(server_process), 10)


def test_platform_without_fork_spawns_an_interpreter(monkeypatch):
    monkeypatch.setattr(fork_server, "_IS_FORK_SAFE", False)
    with closing(ForkServer(serve_commands, preload).create_child()) as child:
        assert send_command(child, "mutate_state") == ["mutated"]
        process = psutil.Process(send_command(child, "hold_gil"))
    wait_until(lambda: has_exited(process), 10)
