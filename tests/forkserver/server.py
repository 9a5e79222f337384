"""Imports the large libraries, and then forks for each job until its standard input is closed."""

import atexit
import gc
import json
import multiprocessing
import os
import runpy
import select
import socket
import sys
from importlib import import_module

FORK = multiprocessing.get_context("fork")
# Not Polars or Ultralytics: a job configures those before it imports them.
LIBRARIES = "cv2 matplotlib.figure pandas pyarrow.parquet sklearn.ensemble timm torch._dynamo zarr"


def serve(listener):
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            FORK.Process(target=answer, args=[connection]).start()


def answer(connection):
    """Run the client's command, and send back its exit status."""
    _, streams, _, _ = socket.recv_fds(connection, 1, 2)
    job = FORK.Process(
        target=run_job, args=[streams, *json.loads(connection.makefile().readline())]
    )
    job.start()
    job.join()
    connection.send(bytes([job.exitcode % 256]))


def run_job(streams, arguments, folder, environment):
    for number, stream in enumerate(streams, start=1):
        os.dup2(stream, number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = arguments
    # Or else a job that forgot its seed would give the same numbers every time.
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()
    try:
        runpy.run_path(arguments[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # multiprocessing skips them


if __name__ == "__main__":
    gc.disable()
    for library in LIBRARIES.split():
        import_module(library)
    gc.freeze()
    gc.enable()
    serve(socket.socket(fileno=int(sys.argv[1])))
