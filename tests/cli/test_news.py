"""What a run says first, for each thing that can become of the published result."""

import re

from command_line import trimtab
from nights import Nights

from trimtab.report.build_models import BuildReport


def test_each_night_leads_with_what_it_changed(tmp_path):
    nights = Nights(tmp_path)

    def night(*options):
        done = trimtab("optimize", *nights.options, "--json", *options, cwd=nights.folder)
        return BuildReport.model_validate_json(done.stdout)

    first = night()
    saved = first.baseline_bytes - first.optimized_bytes
    standing = f"Result {first.result} is in force, and saves {saved:,} bytes in all"
    assert first.verdict().startswith(f"This run saved {saved:,} bytes. {standing}")

    unchecked = night("--check", "")
    assert re.match(f"Nothing new.*{standing}.*This run had no check.*Give --check", unchecked.verdict())
    assert "Rebuild" not in unchecked.verdict()

    smaller = first.model_copy(update={"previous_bytes": first.optimized_bytes + 10})
    assert smaller.news() == ("10 bytes more", "This run saved 10 bytes more.")
    revised = unchecked.model_copy(update={"result": first.result + 1})
    assert re.match(f"This run found no gain, but revised result {first.result} .*export again", revised.verdict())

    denied = night("--deny", "sections")
    assert re.match(f"Result {first.result} is dropped, as it uses sections.*bundle", denied.verdict())
