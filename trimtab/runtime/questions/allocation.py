"""What the register allocator's problems share."""

import abc
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from trimtab.runtime.channel import Header
from trimtab.runtime.questions.layout import Action, Layout

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from trimtab.runtime.inference.encoder import Encoder
    from trimtab.runtime.inference.policy import Policy


class AllocationLayout(Layout):
    """An observation is what the channel sent and then, if the plugin is loaded, its note on the question."""

    NAME: ClassVar[str]
    ACTION: ClassVar[str]
    OUTPUTS: ClassVar[int]
    """Of its policy's network."""

    def __init__(self, header: Header) -> None:
        self.header = header

    @staticmethod
    @abc.abstractmethod
    def channel_flags(base: Path) -> list[str]: ...

    def checksum(self, observation: bytes) -> int:
        return zlib.crc32(observation[: self.header.observation_bytes])

    def note(self, observation: bytes) -> bytes:
        return observation[self.header.observation_bytes :]

    @abc.abstractmethod
    def begin(self) -> None:
        """A function starts."""

    @abc.abstractmethod
    def make_legal(self, observation: bytes, action: Action) -> Action:
        """The action itself if clang can take it, or else one that it can. Every answer passes through here."""

    @abc.abstractmethod
    def advice(self, action: Action) -> bytes: ...

    @abc.abstractmethod
    def table(self, observations: Sequence[bytes], encoder: "Encoder | None") -> tuple[tuple[str, ...], "NDArray[Any]"]:
        """The features that a policy may read, and their values [step, feature, ...]."""

    @abc.abstractmethod
    def distribution(self, policy: "Policy", features: Sequence[str], table: "NDArray[Any]") -> dict[str, Any]:
        """The parameters of what `sampled` draws from, at each step."""

    @staticmethod
    def rows(features: Sequence[str], table: "NDArray[Any]") -> "NDArray[Any]":
        """The rows [row, feature] that a policy's network is run on."""
        return table

    @staticmethod
    def teach(actions: "NDArray[Any]") -> "NDArray[Any]":
        """Actions with the same effect as one function's, in the form that is easiest to learn."""
        return actions

    def columns(self, observations: Sequence[bytes]) -> "NDArray[Any]":
        """The channel's tensors as a structured array."""
        import numpy as np

        fields = [(tensor.name, tensor.code, (tensor.length,)) for tensor in self.header.tensors]
        return np.frombuffer(b"".join(one[: self.header.observation_bytes] for one in observations), fields)
