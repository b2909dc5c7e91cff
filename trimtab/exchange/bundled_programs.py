"""The trimtab-cc and trimtab-size that a bundle carries. They need Python 3.9, and no package."""

from pathlib import Path

import trimtab
from trimtab import errors, runtime, toolchains

CODE = "launcher"
"""The folder with their code."""
_TRIMTAB_SIZE = f"""#!/bin/sh
''':'
# This is a shell script up to the closing quotes, and a Python one from there. -E ignores a build's own PYTHONPATH.
exec "${{TRIMTAB_PYTHON:-python3}}" -E "$0" "$@"
'''
import os
import sys

if sys.version_info < (3, 9):
    sys.stderr.write("trimtab-size: Python 3.9 or later is needed. Name one in TRIMTAB_PYTHON.\\n")
    sys.exit(2)
sys.path.insert(0, os.path.join(os.path.dirname(os.path.realpath(__file__)), "{CODE}"))

from trimtab.runtime.sizes.command import main

main()
"""
SCRIPTS = {"trimtab-cc": Path(runtime.__file__).with_name("trimtab-cc").read_text(), "trimtab-size": _TRIMTAB_SIZE}
_FOR_GIT = {".gitignore": "!*\n__pycache__/\n", ".gitattributes": "* -text\n"}
"""A project's own patterns, such as `build*/` or `*.json`, must not keep a part of the bundle from being committed."""


def program_files() -> dict[str, bytes]:
    """By their paths in the bundle. The shipped weights stay out, as a bundle has its own."""
    package = Path(runtime.__file__).parent
    paths = [
        *(Path(str(one.__file__)) for one in (trimtab, errors, toolchains)),
        *package.rglob("*.py"),
        *package.rglob("*.cpp"),
    ]
    code = {f"{CODE}/{path.relative_to(package.parents[1])}": path.read_bytes() for path in paths}
    return code | {name: text.encode() for name, text in (SCRIPTS | _FOR_GIT).items()}
