"""The functions that `test_fork_server.py` runs in child processes."""

import os

state = []


def preload():
    state.append("preloaded")


def serve_commands(connection):
    while True:
        match connection.recv():
            case "get_pid":
                connection.send(os.getpid())
            case "mutate_state":
                state.append("mutated")
                connection.send(state)
            case "hold_gil":
                connection.send(os.getpid())
                sum(range(10**15))
