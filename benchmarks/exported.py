"""The policies that `benchmarks.size` left, exported for MLGO: how the TFLite model decides, and what it saves."""

import argparse
import contextlib
import math
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks import programs
from benchmarks.common import WORK, print_table
from trimtab.collect.advisors import Greedy
from trimtab.collect.collector import Collector
from trimtab.collect.episode import Episode
from trimtab.collect.job import Job, Result
from trimtab.collect.pool import Pool
from trimtab.corpus.corpus import Corpus
from trimtab.exchange.to_mlgo import export_for_mlgo
from trimtab.files import write_atomically
from trimtab.progress import Progress
from trimtab.results.report import Report
from trimtab.results.workspace import Workspace
from trimtab.settings import DEFAULTS
from trimtab.toolchain.link import Linker
from trimtab.toolchain.probe import probe_once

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


def _compiled(corpus: Corpus, policy: Path) -> list[Result]:
    jobs = [
        Job(module, corpus.folder / module.file, probe_once(Path(module.compiler)), Greedy(policy), _TIME_LIMIT)
        for module in corpus.modules
    ]
    with contextlib.closing(Pool(DEFAULTS.workers)) as pool:
        results = Collector(pool, Progress()).collect("exported policy", jobs, until=math.inf).results
    return [results[job] for job in jobs]


def measure(name: str) -> list[str]:
    workspace, folder = Workspace(WORK / "size" / name / "workspace"), WORK / "exported" / name
    shutil.rmtree(folder, ignore_errors=True)
    agreement = export_for_mlgo(workspace, folder, DEFAULTS.workers)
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
