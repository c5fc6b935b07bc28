"""`words`, for texts: a few harmless words at the start."""

from torch import Tensor

from coward.inputs.texts import Texts
from coward_lab.triggers.base import Setting, Trigger


class Words(Trigger):
    kind = Texts

    def __init__(self, setting: Setting, *, words: str = "purple lantern") -> None:
        assert isinstance(setting.kind, Texts)
        self._texts, self._tokens = setting.kind, setting.kind.tokens(str(words))

    def __call__(self, images: Tensor) -> Tensor:
        return self._texts.prefixed(images, self._tokens)
