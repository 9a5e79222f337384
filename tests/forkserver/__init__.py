"""Runs the workflow's jobs in forks of a process that has imported the large libraries.

On a tiny cohort, a job spends most of its time importing torch and timm. Snakemake still starts
each job with its usual command, and `sitecustomize.py` hands that command to `server.py`. Each job
has a process of its own, and imports acnegrade anew.
"""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent


def environment(**variables):
    """Return the environment variables under which jobs are forked. Further `variables` get a
    server of their own, since a library may read them as it is imported."""
    search_path = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(HERE)]))
    return variables | {"PYTHONPATH": search_path, "FORKSERVER_ADDRESS": start_server(**variables)}


@cache
def start_server(**variables):
    folder = tempfile.mkdtemp()  # pytest's paths can be too long for a socket
    atexit.register(shutil.rmtree, folder)
    with socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", HERE / "server.py", str(listener.fileno())],
            pass_fds=[listener.fileno()],
            env=os.environ | variables | {"OMP_NUM_THREADS": "1"},  # threads cannot be forked
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        atexit.register(server.communicate)
        return listener.getsockname()
