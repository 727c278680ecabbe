"""The chart's check before a rollout: reads the new settings and policy as the services will."""

import sys
from pathlib import Path

from housekey.common.errors import HousekeyError
from housekey.common.home import Home
from housekey.common.settings import load_settings
from housekey.formats.policy_files import read_policy_files
from housekey.sentinel.policy.compiler import compile_policy


def problems_in(home: Home) -> list[str]:
    problems = [str(each) for each in compile_policy(read_policy_files(home.path), None).problems]
    try:
        load_settings(home)
    except HousekeyError as error:
        problems.append(str(error))
    return problems


if __name__ == "__main__":
    sys.exit("\n".join(problems_in(Home(Path(sys.argv[1])))) or None)
