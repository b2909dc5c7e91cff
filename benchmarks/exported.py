"""The policies that were left, exported for MLGO: how the TFLite model decides, and what it saves."""

import argparse
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks import programs
from benchmarks.common import WORK, compile_all, local_collector, print_table, stored_units
from trimtab.build.corpus import Corpus
from trimtab.build.link import Linker
from trimtab.collect.compiled import Compiled
from trimtab.collect.episode import Episode
from trimtab.collect.requests import Compile
from trimtab.exchange.to_mlgo import export_for_mlgo
from trimtab.report.models import Report
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Greedy
from trimtab.runtime.files import write_atomically
from trimtab.settings.models import cores
from trimtab.workspace.folder import Workspace

_TIME_LIMIT = 600.0


def interpreted(model: Path, episodes: Iterable[Episode]) -> Iterator[int]:
    """The TFLite model's answer to each of their questions."""
    interpreter = tf.lite.Interpreter(str(model))
    interpreter.allocate_tensors()
    inputs, (output,) = interpreter.get_input_details(), interpreter.get_output_details()
    for episode in episodes:
        for row in episode.observations:
            values = {f"action_{name}:0": value for name, value in zip(episode.features, row, strict=True)}
            for given in inputs:
                interpreter.set_tensor(given["index"], np.array([values.get(given["name"], 0)], given["dtype"]))
            interpreter.invoke()
            yield int(interpreter.get_tensor(output["index"])[0])


def _compiled(corpus: Corpus, policy: Path) -> list[Compiled]:
    advice = Advice(inlining=Greedy(policy))
    with local_collector() as collector:
        return compile_all(collector, [Compile(unit, advice, traced=False) for unit in stored_units(corpus)])


def measure(name: str) -> list[str]:
    workspace, folder = Workspace(WORK / "source-size" / name / "workspace"), WORK / "exported" / name
    shutil.rmtree(folder, ignore_errors=True)
    agreement = export_for_mlgo(workspace, folder, cores())
    results = _compiled(Corpus.load(workspace.corpus), folder / "policy" / "policy.npz")
    episodes = [result.episode for result in results]
    decided = np.fromiter(interpreted(folder / "policy" / "model.tflite", episodes), int)
    differing = np.count_nonzero(decided != np.concatenate([episode.actions for episode in episodes]))

    given, objects = programs.prepare(name), [folder / f"{index}.o" for index in range(len(results))]
    for path, result in zip(objects, results, strict=True):
        write_atomically(path, result.object_code)
    linker = Linker(given["link"], given["check"], Path.cwd())
    size = linker.link(objects, folder / "program", _TIME_LIMIT)
    linker.check(objects, folder / "program", _TIME_LIMIT)
    report = Report.model_validate_json((workspace.folder / "report.json").read_bytes())
    changes = (f"{n / report.baseline_bytes - 1:+.1%}" if n else "not measured" for n in (report.policy_bytes, size))
    return [name, f"{len(decided):,}", f"{differing:,}", f"{agreement:.1%}", *changes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=programs.NAMES, default=programs.NAMES)
    header = ["program", "decisions", "TFLite differs from its twin", "agreement", "workspace's policy", "exported"]
    print_table(header, [measure(name) for name in parser.parse_args().only])


if __name__ == "__main__":
    main()
