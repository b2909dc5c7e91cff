"""Train the live-range encoder. TensorFlow loads in this process, once the traces are there."""

import dataclasses
import functools
import random
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from trimtab.build.corpus import held_out
from trimtab.build.units import Unit
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.episode import write_episodes
from trimtab.collect.functions import Recording
from trimtab.collect.progress import Artifact, Stage
from trimtab.collect.requests import Allocate
from trimtab.errors import UserError
from trimtab.learning.quiet import logged_to
from trimtab.learning.traces import TraceSurvey
from trimtab.pipeline.host import Host, opened
from trimtab.pipeline.inputs import require_plugin, run_options
from trimtab.pipeline.modules.plain import extract_corpus
from trimtab.pipeline.services import Runner, Services
from trimtab.pipeline.source.summary import skipped_modules
from trimtab.report.models import EncoderReport
from trimtab.report.sections import ReportSection
from trimtab.runtime.advice import Advice
from trimtab.runtime.allocator import Plan
from trimtab.runtime.files import write_json
from trimtab.runtime.questions.eviction import Eviction
from trimtab.settings.models import EncoderSettings

if TYPE_CHECKING:
    from trimtab.learning.pretraining import Pretraining

_TRACING_SHARE = 0.5
_CLOSING_SECONDS = 15
"""For measuring on the held-out modules."""
_TRACED_AT_ONCE = 100
"""Units whose traces are in memory together."""


@dataclasses.dataclass(frozen=True, eq=False)
class Traces:
    training: list[Path]
    held_out: list[Path]
    survey: TraceSurvey


class DatasetFolders(NamedTuple):
    """Each stage's output."""

    functions: Path
    rolled: Path
    split: Path
    states: Path
    shuffled: Path
    masks: Path


def trace_evictions(collector: Collector, units: Sequence[Unit], folder: Path, budget: Budget) -> dict[str, Path]:
    """The file of each unit that finished in time and has a function with two decisions or more."""
    advice, recording = Advice(allocation={Eviction.NAME: Plan()}), Recording(problem=Eviction.NAME, opcodes=True)
    files = {}
    for start in range(0, len(units), _TRACED_AT_ONCE):
        requests = [
            Allocate(unit, advice, recording) for unit in units[start : start + _TRACED_AT_ONCE] if budget.left > 0
        ]
        for request, functions in collector.collect("eviction traces", requests, budget).answers.items():
            episodes = [function.episode for function in functions.values() if function.episode]
            if any(len(episode) > 1 for episode in episodes):
                files[request.unit.name] = folder / f"{request.unit.identity}.parquet"
                write_episodes(files[request.unit.name], episodes)
    return dict(sorted(files.items()))


def _trace(units: Mapping[str, Unit], services: Services, seed: int, budget: Budget) -> Traces:
    """In a corpus too large for the budget, a random part of the units."""
    shuffled, for_tracing = random.Random(seed).sample(list(units.values()), len(units)), budget.share(_TRACING_SHARE)
    files = trace_evictions(services.collector, shuffled, services.scratch / "traces", for_tracing)
    if len(files) < 2:
        if for_tracing.left <= 0:
            raise budget.too_short("tracing evictions")
        raise UserError(
            "The encoder needs two modules that run short of registers, one to learn from and one to be measured on,"
            f" and this build has {len(files)}. Give it more code."
        )
    held = held_out(files) or {min(files, key=lambda name: files[name].stat().st_size)}
    training = [path for name, path in files.items() if name not in held]
    return Traces(training, [files[name] for name in sorted(held)], TraceSurvey.of(training))


def make_dataset(
    traces: Sequence[Path], survey: TraceSurvey, seed: int, folder: Path, runner: Runner, *, for_training: bool
) -> DatasetFolders:
    from trimtab.learning import dataset_files as stages

    stage = functools.partial(runner.dataset_stage, detail="" if for_training else "(held out)")
    functions = stage("read", stages.read, traces, survey, seed, folder)
    rolled = stage("roll", stages.roll, functions)
    split = stage("split", stages.split, rolled)
    states = stage("preprocess", stages.preprocess, split, survey)
    shuffled = stage("shuffle", stages.shuffle, states, seed)
    masks = stage("MLM", functools.partial(stages.mlm, for_training=for_training), shuffled, survey, seed)
    return DatasetFolders(functions, rolled, split, states, shuffled, masks)


def _train(
    dataset: DatasetFolders, survey: TraceSurvey, seed: int, services: Services, budget: Budget
) -> "Pretraining":
    from trimtab.learning.dataset_files import endless_examples
    from trimtab.learning.pretraining import Pretraining

    pretraining = Pretraining(survey, seed)
    for metrics in pretraining.train(endless_examples(dataset.shuffled, dataset.masks, seed), lambda: budget.left):
        services.board.write(pretraining.steps, {"encoder training": metrics})
        services.progress.say(f"Step {pretraining.steps}: {metrics['mlm_accuracy']:.1%} of hidden opcodes right")
    if not pretraining.steps:
        raise budget.too_short("getting ready to train")
    return pretraining


def pretrain_encoder(settings: EncoderSettings, host: Host) -> EncoderReport:
    options, seed = run_options(settings), settings.seed
    budget = host.budget(options)
    with opened(options, host) as run:
        services, workspace, stage = run.services, run.workspace, host.runner.stage
        stage("build plugin", lambda: require_plugin(run))
        corpus = stage("extract corpus", lambda: extract_corpus(run, options, budget))
        traces = stage("trace evictions", lambda: _trace(run.build.units(corpus), services, seed, budget))
        workspace.accept()
        corpus.save()
        with logged_to(workspace.training_log):
            from trimtab.learning import dataset_files

            dataset_files.start_tensorflow()

        services.progress.enter(Stage.SEARCH, "for weights")
        survey, folder = traces.survey, workspace.datasets
        training = make_dataset(traces.training, survey, seed, folder, host.runner, for_training=True)
        held = make_dataset(traces.held_out, survey, seed, folder, host.runner, for_training=False)
        for outdated in set(folder.iterdir()) - {*training, *held}:
            shutil.rmtree(outdated)
        trained = stage(
            "train encoder", lambda: _train(training, survey, seed, services, budget.less(_CLOSING_SECONDS))
        )
        services.progress.enter(Stage.CHECK)
        metrics = stage("evaluate encoder", lambda: trained.measure(dataset_files.examples(held.shuffled, held.masks)))

        services.board.write(trained.steps, {"encoder held out": metrics})
        skipped = skipped_modules(corpus, services.collector.set_aside)
        report = EncoderReport(
            modules=len(corpus.modules) - len(skipped),
            skipped=skipped,
            trained_modules=len(traces.training),
            held_out_modules=len(traces.held_out),
            pairs=survey.pairs,
            opcodes=len(survey.vocabulary.names),
            steps=trained.steps,
            encoder=str(workspace.encoder),
            seconds=budget.elapsed,
            **metrics,
        )
        trained.model.export().save(workspace.encoder)
        write_json(workspace.encoder.with_suffix(".json"), report.model_dump())
        section = ReportSection("The encoder", [report.verdict()], report.HEADER, report.rows())
        services.progress.show([Artifact("encoder", section.title, section.markdown())])
        return report
