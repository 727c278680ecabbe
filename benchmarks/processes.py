"""What the kernel says that a process uses."""

import os
import re
from pathlib import Path


def cpu_seconds(pid: int, with_ended_children: bool = False) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11 : 15 if with_ended_children else 13])) / os.sysconf("SC_CLK_TCK")


def family_of(pid: int) -> list[int]:
    children = " ".join(each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(each for child in children.split() for each in family_of(int(child)))]


def others_cpu_seconds() -> float:
    """Of the whole machine but this process, since what a killed sandbox used is counted nowhere else."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - cpu_seconds(os.getpid())


def megabytes(pid: int, field: str) -> float:
    """`field` is one of /proc's, such as Pss, VmRSS or VmHWM."""
    text = Path(f"/proc/{pid}/{'status' if field.startswith('Vm') else 'smaps_rollup'}").read_text()
    return int(re.findall(rf"^{field}:\s+(\d+)", text, re.M)[0]) * 1024 / 1e6
