"""What the form refuses, and what a restart of `trimtab serve` makes of the values that it saved."""

import concurrent.futures
import json
import random
import uuid

import httpx
import pytest
from prefect.utilities.schema_tools import validate

from flows.optimize import optimize
from tasks.form import rules_between_fields
from trimtab.cli.saved_options import merge
from trimtab.errors import UserError
from trimtab.settings.choices import Agent, Problem
from trimtab.settings.optimize import OptimizeSettings

SCHEMA = optimize.parameters.model_dump_for_openapi() | rules_between_fields(OptimizeSettings)
FIELDS = SCHEMA["properties"]
GIVEN = {"build": "make -B", "workspace": "size"}
UNTOUCHED = {name: field["default"] for name, field in FIELDS.items() if "default" in field}


def is_sound(values):
    try:
        OptimizeSettings.of(**values)
    except UserError:
        return False
    return True


@pytest.mark.parametrize(
    "edit",
    [
        *({"budget": text} for text in ("90s", " 1 Hour 30 MIN ", "1.5h", "soon", "20", "0s", "1 month", "1:30", "")),
        *({"build": "", "source": ".", "link": text} for text in ("", "cc *.o", "cc -o {output}\\\n {objects}")),
        *({"try_flags": [text]} for text in ("-DNDEBUG", "NDEBUG", "'-DA=b c'")),
        *({"source": source} for source in ("", None, "demo")),
        *({"build": "", "source": "."} | more for more in ({}, {"program": ["a"]}, {"max_stack_growth": 0})),
        *({"max_slowdown": 3, "benchmark": command} for command in ("./bench", "", None)),
        *({"build": blank} for blank in ("", " ", None)),
        *(
            {"build": "", "source": "."} | more
            for more in ({"check": "true"}, {"allow": ["pie"]}, {"allow": ["timing"]})
        ),
        *({"allow": ["pie", "ram"], "deny": [group]} for group in ("pie", "lto")),
        {"workspace": ""},
        {"jobs": 0},
    ],
    ids=str,
)
def test_the_form_refuses_what_a_run_would(edit):
    for values in (GIVEN | edit, UNTOUCHED | GIVEN | edit):
        for is_being_saved in (False, True):
            assert (not validate(values, SCHEMA, ignore_required=is_being_saved)) == is_sound(values)


def test_the_form_and_a_run_agree_on_options_that_do_not_go_together():
    choices = {
        "problem": [None, *map(str, Problem)],
        "agent": list(map(str, Agent)),
        "objective": ["size", "score"],
        "encoder": [False, True],
        "benchmark": ["", "./bench"],
        "allow": [[], ["slowdown"], ["timing"]],
        "deny": [[], ["code-generation"], ["timing"]],
    }
    draw, verdicts = random.Random(0), []
    for _ in range(150):
        values = draw.choice([GIVEN, {"source": ".", "workspace": "size"}])
        values = values | {name: draw.choice(choices[name]) for name in draw.sample(sorted(choices), 3)}
        verdicts.append(is_sound(values))
        assert (not validate(values, SCHEMA, ignore_required=True)) == verdicts[-1], values
    assert 30 < sum(verdicts) < 120


@pytest.mark.parametrize(
    ("values", "field", "words"),
    [
        (GIVEN | {"budget": "soon"}, ["budget"], "'A time such as 90s, 20m or 1h30m' was expected"),
        (GIVEN | {"max_slowdown": 3}, ["max_slowdown"], 'it needs "benchmark"'),
        ({"workspace": "size", "build": ""}, ["build"], 'Give "build"'),
        ({"workspace": "size"}, [], 'Give "build"'),
    ],
)
def test_a_refusal_stands_at_its_field_in_the_forms_words(values, field, words):
    (error,) = validate(values, SCHEMA)
    assert (list(error.path), words in error.message) == (field, True)


def test_the_form_leads_with_what_most_people_need_and_names_no_flag():
    order = sorted(FIELDS, key=lambda name: FIELDS[name]["position"])
    assert order[:4] == ["build", "check", "workspace", "budget"]
    for name in order[: len(OptimizeSettings.FIRST_IN_THE_FORM)]:
        meaning, _, example = FIELDS[name]["description"].partition("For example: ")
        assert example or "such as" in meaning
    assert not [name for name in order if "--" in FIELDS[name]["description"].partition("For example: ")[0]]


def test_the_form_shows_choices_as_the_manual_spells_them():
    assert "fold-all" in SCHEMA["definitions"]["Group"]["enum"]
    assert "FOLD_ALL" not in json.dumps(SCHEMA)


def test_a_form_that_was_saved_untouched_has_no_edits():
    assert merge(GIVEN, GIVEN, UNTOUCHED | GIVEN).sentences == []


def test_an_edit_holds_until_the_command_line_changes_that_option():
    last, saved = GIVEN | {"check": "a", "jobs": 2}, GIVEN | {"budget": "2h", "keep": ["aes.c"], "jobs": 8}
    merged = merge(last | {"seed": 1}, last, saved)
    assert merged.settings == OptimizeSettings.of(**saved, seed=1)
    assert len([line for line in merged.sentences if line.startswith("Kept")]) == 4

    merged = merge(GIVEN | {"check": "b", "budget": "20m"}, last, saved)
    assert merged.settings == OptimizeSettings.of(**GIVEN, check="b", keep=["aes.c"], jobs=8)
    assert 'The command line replaces budget = "2h"' in merged.sentences


def test_a_workspace_that_the_form_omits_is_no_edit():
    merged = merge(GIVEN, GIVEN, {"build": GIVEN["build"]})
    assert (merged.settings.workspace, merged.sentences) == ("size", [])


def test_an_edit_that_the_new_command_line_rules_out_is_named():
    merged = merge({"source": ".", "workspace": "size"}, GIVEN, GIVEN | {"program": ["app"], "budget": "2h"})
    assert (merged.settings.program, merged.settings.budget) == ((), "2h")
    assert merged.sentences[-1].startswith('Dropped program = ["app"]')


def test_edits_that_are_sound_only_together_outlast_a_bad_one():
    given = {"source": ".", "workspace": "size"}
    merged = merge(given, given, GIVEN | {"source": "", "budget": "400h"})
    assert merged.settings == OptimizeSettings.of(**GIVEN)


def test_writers_at_the_same_time_wait_for_each_other(server):
    """An update of a deployment reads before it writes."""
    with httpx.Client(base_url=server["PREFECT_API_URL"], timeout=60) as api:
        flow = api.post("/flows/", json={"name": uuid.uuid4().hex}).json()
        deployment = api.post("/deployments/", json={"name": "busy", "flow_id": flow["id"]}).json()

        def update(number):
            return api.patch(f"/deployments/{deployment['id']}", json={"description": str(number)}).status_code

        with concurrent.futures.ThreadPoolExecutor(8) as threads:
            assert set(threads.map(update, range(32))) == {204}
