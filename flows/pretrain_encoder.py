"""Train the live-range encoder on the compiler's own evictions."""

import time
from typing import cast

from prefect import flow
from prefect.states import Completed

from flows import clock
from tasks import encoder, reporting, stages
from tasks.cluster import dask_client
from tasks.shards import launch_as_task
from trimtab import settings as s
from trimtab.demo import is_demo
from trimtab.results.report import EncoderReport
from trimtab.stages.run import Run


@flow(name="pretrain-encoder", persist_result=False)
def pretrain_encoder(
    source: s.Source,
    workspace: s.WorkspaceFolder,
    budget: s.Budget = s.ENCODER_BUDGET,
    jobs: s.Jobs = None,
    seed: s.Seed = s.DEFAULTS.seed,
    compile_time_limit: s.CompileTimeLimit = s.DEFAULTS.compile_time_limit,
    scheduler: s.Scheduler = None,
    directory: s.Directory = None,
    objects: s.Objects = (),
) -> EncoderReport:
    """Train an encoder of live ranges' opcodes, and leave it in the workspace for the eviction policy."""
    given = dict(locals())
    started = clock.started.get() or time.monotonic()
    settings = s.Settings.of(**given | (stages.prepare_demo() if is_demo(source) else {}))
    progress = reporting.PrefectProgress(str(settings.folder))

    with dask_client(scheduler) as cluster, Run.open(settings, started, progress, launch_as_task, cluster) as run:
        encoder.build_plugin(run)
        stages.extract_corpus(run)
        traces = encoder.trace(run)

        functions = encoder.read(run, traces)
        pairs = encoder.roll(run, functions)
        pairs = encoder.split(run, pairs)
        pairs = encoder.preprocess(run, traces, pairs)
        pairs = encoder.shuffle(run, pairs)
        pairs = encoder.mlm(run, traces, pairs)

        trained = encoder.train(run, traces, pairs)
        report = encoder.evaluate(run, traces, trained, pairs)
    return cast(EncoderReport, Completed(message=report.verdict(), data=report))
