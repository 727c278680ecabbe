"""Process 1 of every sandbox. It finishes the confinement, passes its streams out, and then runs the command.

It is run by path, with the standard library alone, and imports little so that a sandbox starts quickly.
"""

import array
import contextlib
import ctypes
import fcntl
import json
import os
import resource
import select
import signal
import socket
import sys
import termios
import time

CONTROL_SOCKET = "/run/housekey/enter.sock"
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 1, 4, 22, 24, 38
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522
# Not every build of Python has these calls in `os`.
_PIDFD_OPEN = 434
# Of mounts, cgroups, the host's name, IPC, processes and the network; and of users.
_NAMESPACES, _USER_NAMESPACE = 0x6E020000, 0x10000000
# Memory is measured again before a program that takes it at this speed could reach the limit.
_BYTES_A_SECOND, _LEAST_PAUSE_SECONDS, _PAUSE_FACTOR = 4 << 30, 0.02, 10
_libc = ctypes.CDLL(None, use_errno=True)


class _Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _prctl(option: int, first: int, second: int = 0) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))):
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")


def _give_up_privileges(uid: int, gid: int) -> None:
    """Started by root, bubblewrap leaves us just the capabilities that this takes."""
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in range(int(last.read()) + 1):
            _prctl(_PR_CAPBSET_DROP, capability)
    if os.getuid() == 0:
        os.setgroups([])
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)
    if _libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()):
        raise OSError(ctypes.get_errno(), "capset failed")


def _confine(seccomp: bytes, process_limit: int) -> None:
    if process_limit:
        resource.setrlimit(resource.RLIMIT_NPROC, (process_limit, process_limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _prctl(_PR_SET_DUMPABLE, 0)  # so that the command cannot trace us, and keep the sandbox alive
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    program = _Filter(len(seccomp) // 8, seccomp)
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program))
    os.umask(0o022)


def _open_streams(terminal: list[int] | None) -> tuple[list[int], list[int]]:
    """Returns the command's three descriptors, and their other ends."""
    if terminal:
        outer, inner = os.openpty()
        termios.tcsetwinsize(outer, (terminal[0], terminal[1]))
        return [inner] * 3, [outer]
    stdin, stdout, stderr = os.pipe(), os.pipe(), os.pipe()
    return [stdin[0], stdout[1], stderr[1]], [stdin[1], stdout[0], stderr[0]]


def _take(streams: list[int]) -> None:
    os.setsid()
    if os.isatty(streams[0]):
        fcntl.ioctl(streams[0], termios.TIOCSCTTY, 0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.closerange(3, 1024)


def _become(command: list[str], environment: dict[str, str], streams: list[int]) -> None:
    _take(streams)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except FileNotFoundError:
        os.write(2, f"housekey: {command[0]} is not in the sandbox; --mount shares a program.\n".encode())
        os._exit(127)
    except OSError as error:
        os.write(2, f"housekey: {command[0]} cannot be run ({error.strerror}).\n".encode())


def _invite(line: socket.socket, orders: bytes, streams: list[int]) -> bool:
    """Leaves on the line what `join` needs. Says whether this kernel allows that."""
    if (own := _libc.syscall(_PIDFD_OPEN, os.getpid(), 0)) < 0:
        return False
    socket.send_fds(line, [orders], [own, *streams])
    os.close(own)
    return True


def join(line: socket.socket) -> None:
    """For a child of the fork server. It returns in a process of the sandbox, confined as a command of it would be."""
    orders, (first_process, *streams), _, _ = socket.recv_fds(line, 1 << 17, 4)
    launch = json.loads(orders)
    if _libc.setns(first_process, _NAMESPACES | (_USER_NAMESPACE if os.getuid() else 0)):
        raise OSError(ctypes.get_errno(), "setns failed")
    _give_up_privileges(launch["uid"], launch["gid"])
    _confine(bytes.fromhex(launch["seccomp"]), launch["process_limit"])
    os.chdir(launch["directory"])
    # Only a child enters the namespace of processes, and only an orphan becomes the child of its process 1.
    if child := os.fork():
        os.waitpid(child, 0)
        os._exit(0)
    if os.fork():
        os._exit(0)
    _prctl(_PR_SET_DUMPABLE, 1)  # as after an exec, so that its memory can be measured
    os.environ.clear()
    os.environ.update(launch["environment"])
    line.send(str(os.getpid()).encode())
    line.close()
    _take(streams)


def _bytes_in(file: str, names: tuple[bytes, ...]) -> int:
    with open(file, "rb") as lines:
        return sum(int(line.split()[1]) << 10 for line in lines if line.startswith(names))


def _live_thread(pid: int) -> str:
    """Its folder in /proc. Once the first thread has ended, the process's own folder shows no memory."""
    for thread in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if _bytes_in(f"/proc/{pid}/task/{thread}/status", (b"VmSize:",)):
                return f"/proc/{pid}/task/{thread}"
    raise ProcessLookupError


def _memory_by_process(is_exact: bool) -> dict[int, int]:
    """Unless it is exact, which is slow, a page counts for each process that shares it."""
    found, files = {}, set()
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            folder = _live_thread(pid)
            found[pid] = _bytes_in(f"{folder}/status", (b"RssAnon:", b"RssShmem:", b"VmSwap:"))
            if is_exact:
                found[pid] = (
                    _bytes_in(f"{folder}/smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")) or found[pid]
                )
            for entry in list(os.scandir(f"{folder}/fd")):
                with contextlib.suppress(FileNotFoundError):
                    if os.readlink(entry).startswith("/memfd:") and (status := entry.stat()).st_ino not in files:
                        files.add(status.st_ino)
                        found[pid] += status.st_blocks * 512
    return found


def _enforce(memory_limit: int) -> float:
    """Kills the largest process, as a cgroup would. Returns the seconds until the next look.

    A resource limit would hold for each process alone, and would count what runtimes reserve and never use.
    """
    began = time.process_time()
    room = memory_limit - sum(_memory_by_process(is_exact=False).values())
    # Twice, since a shared page counts again if one of its processes ends during a count.
    counts = (_memory_by_process(is_exact=True) for _ in range(2))
    if room < 0 and all(sum((used := each).values()) > memory_limit for each in counts):
        with contextlib.suppress(ProcessLookupError):
            os.kill(max(used, key=used.__getitem__), signal.SIGKILL)
        return _LEAST_PAUSE_SECONDS
    return max(room / _BYTES_A_SECOND, _LEAST_PAUSE_SECONDS, (time.process_time() - began) * _PAUSE_FACTOR)


def _supervise(child: int, control: socket.socket, memory_limit: int) -> None:
    """When process 1 returns, the kernel ends the whole sandbox."""
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    next_look = 0.0
    while True:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                control.sendall(bytes([code if code >= 0 else 128 - code]))
                return
        if memory_limit and time.monotonic() >= next_look:
            next_look = _enforce(memory_limit) + time.monotonic()
        pause = max(next_look - time.monotonic(), 0) if memory_limit else None
        if not (ready := select.select([control.fileno(), woken], [], [], pause)[0]):
            continue
        if control.fileno() not in ready:
            os.read(woken, 4096)
        elif number := control.recv(1):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, number[0])
        else:
            return  # the agent service is gone


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    control = socket.socket(socket.AF_UNIX)
    control.connect(CONTROL_SOCKET)
    launch = json.loads(orders := control.makefile("rb").readline())
    if os.getuid() == 0:
        _give_up_privileges(launch["uid"], launch["gid"])
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # changing user cleared it
    _confine(bytes.fromhex(launch["seccomp"]), launch["process_limit"])
    for path, inode in launch["inodes"].items():
        if os.stat(path).st_ino != inode:
            sys.exit(f"{path} was replaced after it was checked")
    os.chdir(launch["directory"])

    inner, outer = _open_streams(launch["terminal"])
    line, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if launch["is_forked"] and _invite(line, orders, inner):
        outer += [far_end.detach(), os.open(sys.executable, os.O_RDONLY)]
    far_end.close()
    with socket.create_server(("127.0.0.1", launch["proxy_port"]), backlog=512) as listener:
        control.sendmsg([b"1"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [listener.fileno(), *outer]))])
    for descriptor in outer:
        os.close(descriptor)
    child = 0
    with line, contextlib.suppress(ConnectionResetError):
        child = int(line.recv(16) or 0)
        line.recv(1)  # the line ends after that process's parent, so it is our child by then
    # If no process has joined, the command starts the slow way.
    if not child and (child := os.fork()) == 0:
        try:
            _become(launch["command"], launch["environment"], inner)
        finally:
            os._exit(126)
    for descriptor in set(inner):
        os.close(descriptor)
    _supervise(child, control, launch["memory_limit"])


if __name__ == "__main__":
    main()
    os._exit(0)
