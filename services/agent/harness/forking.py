"""The fork server's loop. It runs outside any sandbox, and so must never hold anything of a user's.

A request is the name of a model API and some descriptors. Only the child reads from those.
"""

import errno
import os
import signal
import socket
import sys
from collections.abc import Callable

from housekey.agent.harness.enter import join


def fork_on_request(preload: Callable[[str], None]) -> None:
    """Returns only in a child, inside its sandbox."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps them
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            api, descriptors, _, _ = socket.recv_fds(requests, 32, 3)
            if not api:  # the agent service is gone
                os._exit(0)
            preload(api.decode())
            requests.send(b"1")
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
    os.dup2(1, 0)  # the requests that follow are for other sandboxes
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    line, *cgroups = descriptors
    try:
        for cgroup in cgroups:
            os.write(cgroup, b"0")
            os.close(cgroup)
        join(socket.socket(fileno=line))
    except BaseException as error:
        # With these, the sandbox has been stopped meanwhile.
        if getattr(error, "errno", 0) not in (errno.ESRCH, errno.ENODEV, errno.EPIPE, errno.ECONNRESET, errno.ENOMEM):
            print(f"A run starts slowly, since the fork server cannot enter its sandbox: {error}", file=sys.stderr)
        os._exit(1)
