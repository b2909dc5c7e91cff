"""Tell the commands that can be run twice from those that read or write a stream."""

import os
import re
from pathlib import Path

from trimtab.runtime.commands.command import Command, words_of

_STREAM = re.compile(r"(?<![\w.-])/(dev/(?!null$|shm/)|proc/)")


def can_be_repeated(command: Command) -> bool:
    """Whether it reads and writes only ordinary files. A word that is no file may be an unknown option's value."""
    return all(Path(name).is_file() for name in command.inputs) and not uses_stream(command)


def uses_stream(command: Command) -> bool:
    files = [os.path.realpath(name) for name in command.inputs if Path(name).is_file()]
    words = [*command.inputs, *files, command.output or "", *words_of(command.options)]
    return any(word == "-" or _STREAM.search(word) for word in words) or command.output == os.devnull
