"""Train the shipped policy for modules from scratch, on projects that the size benchmark does not use."""

import argparse
import shutil

from benchmarks.common import WORK, trimtab
from benchmarks.training_projects import PROJECTS
from trimtab.build.survey import usable_clang
from trimtab.runtime.inference import PRETRAINED_POLICY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="15m")
    budget, clang, workspace = parser.parse_args().budget, usable_clang(), WORK / "pretrain"
    shutil.rmtree(workspace, ignore_errors=True)
    sources = [project.write_database(WORK / "training" / project.name, clang) for project in PROJECTS]
    trimtab("train", *sources, "--workspace", workspace, "--budget", budget, "--start", "scratch")
    shutil.copy(workspace / "training" / "latest.npz", PRETRAINED_POLICY)


if __name__ == "__main__":
    main()
