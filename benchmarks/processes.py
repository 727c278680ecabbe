"""What the kernel says that a process uses."""

import os
import re
from pathlib import Path


def cpu_seconds(pid: int, with_ended_children: bool = False) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11 : 15 if with_ended_children else 13])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid: int, field: str) -> float:
    """`field` is one of /proc's, such as Pss, VmRSS or VmHWM."""
    text = Path(f"/proc/{pid}/{'status' if field.startswith('Vm') else 'smaps_rollup'}").read_text()
    return int(re.findall(rf"^{field}:\s+(\d+)", text, re.M)[0]) * 1024 / 1e6
