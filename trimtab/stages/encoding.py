"""The stages that train the live-range encoder. TensorFlow loads in this process, once the traces are there."""

import dataclasses
import importlib
import random
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from trimtab.collect.traces import Survey, trace_evictions
from trimtab.corpus.corpus import held_out
from trimtab.errors import UserError
from trimtab.files import write_json
from trimtab.learning.quiet import logged_to
from trimtab.policy.encoder import Encoder
from trimtab.results.report import EncoderReport, Skipped
from trimtab.stages.run import Run

_TRACING_SHARE = 0.5
_CLOSING_SECONDS = 15
"""For measuring on the held-out modules."""


@dataclasses.dataclass(frozen=True, eq=False)
class Traces:
    training: list[Path]
    held_out: list[Path]
    survey: Survey


def require_plugin(run: Run) -> None:
    for compiler in {compiler for compiler in run.build.compilers.values() if compiler.default_slot}:
        if cause := run.collector.workers.why_no_plugin(compiler):
            raise UserError(f"Opcodes come from trimtab's plugin, but {cause}.")


def require_encoder(run: Run) -> None:
    Encoder.load(run.workspace.encoder)
    require_plugin(run)


def trace(run: Run) -> Traces:
    """In a corpus too large for the budget, a random part of the modules."""
    names = [module.name for module in run.corpus.usable]
    random.Random(run.settings.seed).shuffle(names)
    until = time.monotonic() + _TRACING_SHARE * run.left
    files = trace_evictions(
        run.collector, [run.job(n, None, traced=False) for n in names], run.scratch / "traces", until
    )
    if len(files) < 2:
        if time.monotonic() >= until:
            raise run.too_short("tracing evictions")
        raise UserError(
            "The encoder needs two modules that run short of registers, one to learn from and one to be measured on,"
            f" and this build has {len(files)}. Give it more code."
        )
    held = held_out([run.modules[name] for name in files]) or {min(files, key=lambda n: files[n].stat().st_size)}
    training = [path for name, path in files.items() if name not in held]
    return Traces(training, [files[name] for name in sorted(held)], Survey.of(training))


def learning(run: Run, name: str) -> ModuleType:
    """A module of `trimtab.learning`. What TensorFlow prints while it loads goes to the training log."""
    with logged_to(run.workspace.training_log):
        importlib.import_module("trimtab.learning.live_ranges").tf.constant(0)
        return importlib.import_module(f"trimtab.learning.{name}")


def train(run: Run, traces: Traces, pairs: Any) -> Any:
    pretraining = learning(run, "pretraining").Pretraining(traces.survey, run.settings.seed)
    for metrics in pretraining.train(pairs, run.ends - _CLOSING_SECONDS):
        run.board.write(pretraining.steps, {"encoder training": metrics})
        run.progress.say(f"Step {pretraining.steps}: {metrics['mlm_accuracy']:.1%} of hidden opcodes right")
    if not pretraining.steps:
        raise run.too_short("getting ready to train")
    return pretraining


def evaluate(run: Run, traces: Traces, pretraining: Any, pairs: Any) -> EncoderReport:
    """Measure the encoder on the held-out modules, and keep it."""
    metrics = pretraining.measure(pairs)
    run.board.write(pretraining.steps, {"encoder held out": metrics})
    reasons = run.skipped
    report = EncoderReport(
        modules=len(run.corpus.modules) - len(reasons),
        skipped=[Skipped(module=name, reason=reason) for name, reason in reasons.items()],
        trained_modules=len(traces.training),
        held_out_modules=len(traces.held_out),
        pairs=traces.survey.pairs,
        opcodes=len(traces.survey.vocabulary.names),
        steps=pretraining.steps,
        encoder=str(run.workspace.encoder),
        seconds=time.monotonic() - run.started,
        **metrics,
    )
    run.workspace.accept()
    run.corpus.save()
    pretraining.model.export().save(run.workspace.encoder)
    write_json(run.workspace.encoder.with_suffix(".json"), report.model_dump())
    return report
