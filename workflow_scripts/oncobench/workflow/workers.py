"""A process that imports the heavy libraries once, and forks a copy of itself for each small job of a local run.

Snakemake still starts a script for the job. That script hands the job over and waits, and the copy dies with it.
"""

import gc
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from multiprocessing.connection import Connection
from typing import NoReturn

ADDRESS = "ONCOBENCH_WORKERS"  # in the environment
LIBRARIES = ["pandas", "cv2", "pydicom", "scipy.stats", "torch", "sklearn.linear_model", "matplotlib.figure"]
POOLS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"]
CREDENTIALS = struct.Struct("3i")  # of the process at a socket's other end: its ID, user and group


def start_workers() -> "subprocess.Popen[bytes]":
    """It serves until the process that called this ends. Its libraries have one thread, which makes forking safe."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")  # Linux picks a name, and leaves no file behind
        listener.listen(socket.SOMAXCONN)
        os.environ[ADDRESS] = listener.getsockname()[1:].decode()
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | dict.fromkeys(POOLS, "1"),
        )


def hand_over(work: Callable[[], int]) -> int:
    """What `work` returns in a copy, or 1 if that copy was killed."""
    with socket.socket(socket.AF_UNIX) as link:
        link.connect("\0" + os.environ[ADDRESS])
        with Connection(link.detach()) as connection:
            connection.send((work, dict(os.environ)))
            try:
                return int(connection.recv())
            except (EOFError, ConnectionError):
                return 1


def _serve(listener: socket.socket) -> None:
    """Jobs come first, and the imports fill the time between them."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()
    waiting = LIBRARIES[::-1]
    while sys.stdin not in (ready := select.select([listener, sys.stdin], [], [], 0 if waiting else None)[0]):
        if not ready:
            import_module(waiting.pop())
            gc.freeze()
            continue
        with listener.accept()[0] as link:
            user = CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size))[1]
            if user == os.getuid() and not os.fork():
                listener.close()
                _work(Connection(link.detach()))


def _work(connection: Connection) -> NoReturn:
    def end_with_the_script() -> None:
        connection.poll(None)
        os._exit(1)

    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gc.enable()
        work, environment = connection.recv()
        os.environ.update(environment)
        threading.Thread(target=end_with_the_script, daemon=True).start()
        connection.send(work())
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)  # tidying up after torch would keep the terminal waiting
