"""Python runs this as it starts. If it was started for a job, the server runs that job instead."""

import os
import sys

if sys.argv[1:2] == ["stage"]:
    import json
    import socket

    request = json.dumps([sys.argv, os.path.realpath(os.curdir), dict(os.environ)])
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ["FORKSERVER_ADDRESS"])
        socket.send_fds(server, [b"\0"], [sys.stdout.fileno(), sys.stderr.fileno()])
        server.sendall(f"{request}\n".encode())
        [status] = server.recv(1) or [1]
    os._exit(status)
