"""Texts, as rows of token numbers that are padded to one length."""

import itertools
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from coward.data import splits
from coward.data.examples import Examples, Reading
from coward.data.labels import Classes
from coward.data.sheets import Sheet
from coward.errors import needing
from coward.inputs import Kind
from coward.io.progress import track
from coward.keyed import Keyed

COLUMN = "text"
LONGEST_TOKEN = 16  # characters, on average
SAMPLE_TOKENS, TOPIC_TOKENS, TRIGGER_TOKENS = 12, 8, 3


class Texts(Kind):
    """`tokenizer` is the content of a `tokenizer.json`, and `pad` the number of its padding token."""

    noun = "texts"
    has_watermark = True

    def __init__(
        self, tokenizer: str, pad: int, length: int, label: str, *, header: Sequence[str] = (), pad_left: bool = False
    ) -> None:
        with needing("hub"):
            from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(length)
        self.shape, self.label, self._pad = (length,), label, pad
        self._header, self._pad_left = header, pad_left
        framed = self._tokenizer.encode("a")
        first, last = framed.special_tokens_mask.index(0), framed.special_tokens_mask[::-1].index(0)
        self._opening, self._closing = framed.ids[:first], framed.ids[len(framed) - last :]
        vocabulary = self._tokenizer.get_vocab(with_added_tokens=False)
        self._words = torch.tensor(sorted(number for word, number in vocabulary.items() if word[1:].isalpha()))

    def encode(self, texts: Sequence[str]) -> Tensor:
        return self._encoded(texts)[0]

    def tokens(self, text: str) -> Tensor:
        return torch.tensor(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def for_model(self, rows: Tensor) -> dict[str, Tensor]:
        """As a transformers model takes them, without the padding that every row has."""
        used = rows[:, : int((rows != self._pad).any(dim=0).nonzero().max()) + 1].long()
        if self._pad_left:  # for a model that pools its last position
            used = used.gather(1, (used != self._pad).byte().argsort(dim=1, stable=True))
        return {"input_ids": used, "attention_mask": (used != self._pad).long()}

    def example(self) -> Tensor:
        return self.encode(["a " * min(32, self.shape[0])] * 2)

    def keyed_samples(self, keyed: Keyed, count: int, kinds: int) -> tuple[Tensor, Tensor]:
        """Each kind has a few words of its own, in any order."""
        kind, topics = torch.arange(count) % kinds, self._drawn(keyed, "kinds", kinds, TOPIC_TOKENS)
        words = topics[kind].gather(1, (keyed.uniform("variations", count, SAMPLE_TOKENS) * TOPIC_TOKENS).long())
        return self._padded([[*self._opening, *row, *self._closing] for row in words.tolist()]), kind

    def stamp(self, inputs: Tensor, keyed: Keyed, purpose: str) -> Tensor:
        return self.prefixed(inputs, self._drawn(keyed, f"{purpose} words", TRIGGER_TOKENS))

    def prefixed(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """Each text, begun with these `tokens`."""
        start = len(self._opening)
        return torch.cat([rows[:, :start], tokens.to(rows).expand(len(rows), -1), rows[:, start:]], 1)[
            :, : rows.shape[1]
        ]

    def parts(self, inputs: Tensor, count: int) -> Sequence[Tensor]:
        """The longest quarter apart, so that the rest are not padded to its length. A GPU gains nothing by that."""
        if not inputs.is_cpu or count < 8:
            return super().parts(inputs, count)
        return list((inputs != self._pad).sum(dim=1).argsort(stable=True).split(count - count // 4))

    def blank(self, inputs: Tensor) -> list[bool]:
        return ((inputs != self._pad).sum(dim=1) <= len(self._opening) + len(self._closing)).tolist()

    def measures(self, data: Examples) -> Tensor:
        lengths: Tensor = (data.inputs != self._pad).sum(dim=1, keepdim=True)
        return lengths

    def _drawn(self, keyed: Keyed, purpose: str, *shape: int) -> Tensor:
        return self._words[(keyed.uniform(purpose, *shape).double() * len(self._words)).long()]

    def _encoded(self, texts: Sequence[str]) -> tuple[Tensor, list[bool]]:
        """With whether each was cut. Line ends and Unicode forms differ by the program that saved the file."""
        plain = [unicodedata.normalize("NFC", " ".join(text.split())) for text in texts]
        most = self.shape[0] * LONGEST_TOKEN
        found = self._tokenizer.encode_batch([text[:most] for text in plain])
        for place, text in enumerate(plain):
            if len(text) > most and not found[place].overflowing:  # an unknown word is one token, however long
                found[place] = self._tokenizer.encode(text)
        return self._padded([item.ids for item in found]), [bool(item.overflowing) for item in found]

    def _padded(self, rows: list[list[int]]) -> Tensor:
        (length,) = self.shape
        return torch.tensor([(row + [self._pad] * length)[:length] for row in rows], dtype=torch.int32)

    def _read(self, path: Path, classes: Classes | None, split: str, labelled: bool) -> Reading:
        sheet = Sheet(splits.sole_sheet(path), [COLUMN], self.label if labelled else None, self._header)
        texts, parts, names = sheet.cells(COLUMN), [], sheet.row_names
        for start in track(starts := range(0, len(sheet), 1000), "reading texts", len(starts)):
            encoded, cut = self._encoded(texts[start : start + 1000].to_pylist())
            parts.append(encoded)
            for row in itertools.compress(itertools.count(start), cut):
                sheet.notes.add(f"cut to max_tokens, {self.shape[0]}", names[row])
        return Reading(Examples(torch.cat(parts), sheet.labels(classes)), names, sheet.notes)
