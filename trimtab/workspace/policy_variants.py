"""A policy's features depend on its encoder, so each encoder, and none, has training data of its own."""

from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.inference.policy import Policy
from trimtab.workspace.problem_files import Note, ProblemFiles


def _name(encoder: Encoder | None) -> str:
    return f"with-encoder-{encoder.identity}" if encoder else "without-encoder"


def switch_to_encoder(files: ProblemFiles, encoder: Encoder | None, note: Note) -> None:
    """Put away what was trained with another encoder, and bring back what was trained with this one."""
    parts, variants = (files.lessons, files.episodes, files.training), files.folder / "variants"
    if files.has_policy(note):
        in_use = _name(Policy.load(files.best_policy).encoder)
        if in_use == _name(encoder):
            return
        (variants / in_use).mkdir(parents=True, exist_ok=True)
        for part in (part for part in parts if part.exists()):
            part.replace(variants / in_use / part.name)
        note(f"The policy that was trained on other features waits in {variants / in_use} for a run that has them.")
    for part in parts:
        if (waiting := variants / _name(encoder) / part.name).exists() and not part.exists():
            waiting.replace(part)
