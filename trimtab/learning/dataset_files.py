"""The stages of the live-range dataset, each from one folder to another, so that memory stays flat.

A folder is named by all that went into it, so a stage whose output is there already has nothing to do.
"""

import contextlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow as tf

from trimtab.errors import UserError
from trimtab.learning import live_ranges
from trimtab.learning.pretraining import MOST_PASSES
from trimtab.learning.traces import TraceSurvey
from trimtab.runtime.files import digest, read_json, write_json

_COMPRESSION = "GZIP"
_CONTENTS = "contents.json"
_MOST_MASKS = 200_000
"""Past this many, training meets the same hidden opcodes again."""


def _contents(folder: Path) -> dict[str, int]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != _CONTENTS)
    return {str(path.relative_to(folder)): path.stat().st_size for path in files}


def _load(folder: Path) -> tf.data.Dataset:
    return tf.data.Dataset.load(str(folder), compression=_COMPRESSION)


def _write(folder: Path, make: Callable[[], tf.data.Dataset]) -> Path:
    with contextlib.suppress(UserError):
        if read_json(folder / _CONTENTS) == _contents(folder):
            return folder
    shutil.rmtree(folder, ignore_errors=True)
    make().save(str(folder), compression=_COMPRESSION)
    write_json(folder / _CONTENTS, _contents(folder))
    return folder


def _next(stage: str, source: Path, transform: Callable[[tf.data.Dataset], tf.data.Dataset]) -> Path:
    return _write(source.with_name(f"{stage}-{source.name.partition('-')[2]}"), lambda: transform(_load(source)))


def read(traces: Sequence[Path], survey: TraceSurvey, seed: int, datasets: Path) -> Path:
    """The traces' names must tell their content. The seed counts for the later stages too."""
    recipe = digest(*(path.name for path in traces), *survey.vocabulary.names, survey.edges.tobytes(), str(seed))
    return _write(
        datasets / f"read-{recipe}", lambda: live_ranges.read(traces, survey.features, survey.vocabulary, seed)
    )


def roll(functions: Path) -> Path:
    return _next("roll", functions, live_ranges.roll)


def split(pairs: Path) -> Path:
    return _next("split", pairs, live_ranges.split)


def preprocess(pairs: Path, survey: TraceSurvey) -> Path:
    return _next("preprocess", pairs, lambda given: live_ranges.preprocess(given, survey.features, survey.edges))


def shuffle(pairs: Path, seed: int) -> Path:
    return _next("shuffle", pairs, lambda given: live_ranges.shuffle(given, seed))


def mlm(pairs: Path, survey: TraceSurvey, seed: int, *, for_training: bool) -> Path:
    """Only the hidden opcodes and their places are written: anew for each pass of training."""
    passes = max(min(MOST_PASSES, _MOST_MASKS // survey.pairs), 1) if for_training else 1

    def masks(given: tf.data.Dataset) -> tf.data.Dataset:
        hidden = live_ranges.mlm(given.repeat(passes), len(survey.vocabulary), seed=seed)
        return hidden.map(lambda inputs, _, weights: (inputs["opcodes"], weights["mlm"] > 0))

    return _next("mlm", pairs, masks)


def examples(pairs: Path, masks: Path) -> tf.data.Dataset:
    """The outputs of `shuffle` and `mlm`, joined."""
    joined = tf.data.Dataset.zip(_load(pairs).repeat(), _load(masks))
    return joined.map(lambda pair, mask: live_ranges.example(pair, mask[0], tf.cast(mask[1], tf.float32)))


def endless_examples(pairs: Path, masks: Path, seed: int) -> tf.data.Dataset:
    """For training, in a new order on each pass."""
    return examples(pairs, masks).repeat().shuffle(live_ranges.SHUFFLED, seed)


def start_tensorflow() -> None:
    """It prints notices when it is first used, which a caller may want to send elsewhere."""
    tf.constant(0)
