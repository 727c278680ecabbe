"""What the kernel says that a process uses."""

import os
import re
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid: int, field: str) -> float:
    """`field` is one of /proc's, such as Pss, VmRSS or VmHWM."""
    text = Path(f"/proc/{pid}/{'status' if field.startswith('Vm') else 'smaps_rollup'}").read_text()
    return int(re.findall(rf"^{field}:\s+(\d+)", text, re.M)[0]) * 1024 / 1e6
