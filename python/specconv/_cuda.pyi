from specconv._plans import Layouts, Options, Problem

class Plan:
    """For the current CUDA device. Raises ValueError for a problem that it cannot take."""

    def __init__(
        self,
        problem: Problem,
        dtype: int,
        layouts: Layouts,
        passes: int,
        options: Options,
        allows_tf32: bool,
        /,
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    def describe(self, one_pass: int, /) -> tuple[str, tuple[int, ...], float]:
        """The algorithm, the tile and the estimated cycles."""

    def run_at(self, workspace: int, stream: int, **addresses: int) -> None:
        """Takes tensors by their names in sc_conv_tensors, unchecked."""
