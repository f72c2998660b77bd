import pkgutil
import re

from rca_agents.cli import commands


def test_the_help_lists_every_command_and_begins_where_a_newcomer_does(rca):
    listed = re.findall(r"^│ ([a-z]+) ", rca("--help").stdout, re.MULTILINE)

    assert listed[:2] == ["investigate", "demo"]
    assert sorted(listed) == [module.name for module in pkgutil.iter_modules(commands.__path__)]
