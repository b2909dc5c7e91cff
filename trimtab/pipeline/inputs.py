"""Find what the settings name, before a run begins."""

from trimtab.build.demo import is_demo, prepare_demo, prepare_demo_build
from trimtab.errors import UserError
from trimtab.pipeline.host import Opened
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.settings.choices import Problem
from trimtab.settings.fields import PRETRAINED, SCRATCH
from trimtab.settings.models import EncoderSettings, RunOptions
from trimtab.settings.optimize import OptimizeSettings
from trimtab.workspace.results import sound_current


def run_options(settings: OptimizeSettings | EncoderSettings) -> RunOptions:
    """The demo is downloaded if need be, and brings its own link and check."""
    with_gcc = isinstance(settings, OptimizeSettings) and Problem.FLAGS in settings.problems
    return settings.pick(RunOptions, with_gcc=with_gcc, **(prepare_demo() if is_demo(settings.source) else {}))


def with_demo_build(settings: OptimizeSettings) -> OptimizeSettings:
    """In a workspace that `trimtab demo` has used, the source `demo` goes on as that did, with --build."""
    folder = settings.pick(RunOptions).folder
    if is_demo(settings.source) and (result := sound_current(folder)) and result.is_of_build:
        return settings.model_copy(update={"source": None, **prepare_demo_build(folder)})
    return settings


def named_policy(start: str, options: RunOptions) -> Policy | None:
    """The policy that the `start` option names, or None to start from scratch."""
    if start == SCRATCH:
        return None
    return Policy.load(PRETRAINED_POLICY if start == PRETRAINED else options.path(start))


def require_plugin(run: Opened) -> None:
    for compiler in {compiler for compiler in run.build.compilers.values() if compiler.default_slot}:
        if cause := run.services.collector.workers.why_no_plugin(compiler):
            raise UserError(f"Opcodes come from trimtab's plugin, but {cause}.")
