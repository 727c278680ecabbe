"""Runs under random kills and a full disk. Fails if anything acknowledged is lost. Run: python -m benchmarks.soak"""

import argparse
import time

from tests.soak.driver import Plan, soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("seed", "runs", "kills", "full_disks", "calm_runs", "deadline_seconds"):
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=getattr(Plan, name), metavar="N")
    parser.add_argument("--keep", default="", metavar="FOLDER", help="where to copy the home if there are problems")
    began = time.monotonic()
    result = soak(Plan(**vars(parser.parse_args())))
    for name, number in result["counts"].items():
        print(f"{number:7,} {name}")
    for part, (peak, *thirds) in result["memory"].items():
        print(f"{part}: up to {peak:.1f} MB among the kills, then {', '.join(f'{each:.1f}' for each in thirds)} MB")
    print(*result["problems"], f"{len(result['problems'])} problems in {time.monotonic() - began:.0f} s", sep="\n")
    raise SystemExit(bool(result["problems"]))


if __name__ == "__main__":
    main()
