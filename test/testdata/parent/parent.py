"""See main.go."""
import os
import signal
import socket
import subprocess
import sys

mode, *command = sys.argv[1:]


def handle_signal(number, _frame):
    os.write(3, b"launcher received %d\n" % number)
    if mode == "forward" and number in (signal.SIGTERM, signal.SIGINT):
        os.kill(child.pid, number)


if mode != "default":
    for handled in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGTERM):
        signal.signal(handled, handle_signal)
if mode == "listen":
    listener = socket.create_server(("127.0.0.1", 0))
child = subprocess.Popen(command, pass_fds=[3])
os.write(3, b"launcher ready\n")
child.wait()
