"""A run's kernels: the main one, and one for each sub-question, within one memory budget."""

from collections.abc import Callable
from contextlib import ExitStack

from rca_agents.sandbox.kernel import Kernel
from rca_agents.schema.cell import CellResult


class Kernels:
    def __init__(self, main: Kernel, launch: Callable[[], Kernel]) -> None:
        self._kernels = {0: main}
        self._launch = launch
        self._extra = ExitStack()

    def run(self, number: int, code: str) -> CellResult:
        if number not in self._kernels:
            self._kernels[number] = self._extra.enter_context(self._launch())
        return self._kernels[number].run(code)

    def release(self) -> None:
        """Give the sub-questions' memory back to the main kernel."""
        self._kernels = {0: self._kernels[0]}
        self._extra.close()
