"""Find what the settings name, before a run begins."""

from trimtab.build.demo import is_demo, prepare_demo
from trimtab.pipeline.host import Opened
from trimtab.runtime.errors import UserError
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.settings import PRETRAINED, SCRATCH, EncoderSettings, OptimizeSettings, RunOptions


def run_options(settings: OptimizeSettings | EncoderSettings) -> RunOptions:
    """The demo is downloaded if need be, and brings its own link and check."""
    return settings.pick(RunOptions, **(prepare_demo() if is_demo(settings.source) else {}))


def named_policy(start: str, options: RunOptions) -> Policy | None:
    """The policy that the `start` option names, or None to start from scratch."""
    if start == SCRATCH:
        return None
    return Policy.load(PRETRAINED_POLICY if start == PRETRAINED else options.path(start))


def require_plugin(run: Opened) -> None:
    for compiler in {compiler for compiler in run.build.compilers.values() if compiler.default_slot}:
        if cause := run.services.collector.workers.why_no_plugin(compiler):
            raise UserError(f"Opcodes come from trimtab's plugin, but {cause}.")
