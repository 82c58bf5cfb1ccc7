"""A change that a program makes at a hooked entry takes effect. Any change to hooked code is reported."""

import pytest

from tests.hazards.catalogue import Hazard
from tests.hazards.targets import TARGETS
from tests.profiling import execute, record

on_each_system = pytest.mark.parametrize(
    "target",
    [target for target in TARGETS if target.name in ("gcc", "gcc32", "mingw64", "mingw32")],
    ids=lambda target: target.name,
)


def profiled(folder, target, change, *options):
    program = target.build(Hazard("changed_code.c"), "2")
    options = "--exclude-function", "unhooked_*", *options
    return record(folder, *options, program, change, env=target.environment())


@on_each_system
def test_a_hook_that_calls_the_original(tmp_path, target):
    outcome = profiled(tmp_path, target, "trampoline")
    command = *target.runner, target.build(Hazard("changed_code.c"), "2"), "trampoline"
    assert outcome.stdout == execute(tmp_path, *command, env=target.environment()).stdout
    assert outcome.stdout.startswith("43 ")
    assert outcome.profile.parents("hookable") == {"wrapper"}
    assert "patched the entry of hookable." in outcome.stderr
    assert "changed the code" not in outcome.stderr


@on_each_system
@pytest.mark.parametrize("clock", ["tsc", "none"])
def test_a_hot_patch_that_calls_the_original(tmp_path, target, clock):
    outcome = profiled(tmp_path, target, "hot", "--clock", clock)
    assert outcome.stdout.startswith("42 43 ")
    assert outcome.profile.calls()["hot_patchable"] == 1


@pytest.mark.parametrize(
    "target",
    [target for target in TARGETS if target.name in ("gcc", "mingw64")],
    ids=lambda target: target.name,
)
@pytest.mark.parametrize("clock", ["tsc", "none"])
def test_a_long_patch_leaves_the_rest_of_the_function_able_to_run(tmp_path, target, clock):
    program = target.build(Hazard("changed_code.c"), "0")
    options = "--exclude-function", "unhooked_*", "--clock", clock
    outcome = record(tmp_path, *options, program, "long", env=target.environment())
    assert outcome.stdout.startswith("7 42 43 ")
    assert outcome.profile.calls()["branching"] == outcome.profile.calls()["mocked_meanwhile"] == 1


@on_each_system
def test_a_change_within_a_function_is_reported(tmp_path, target):
    assert "changed the code of stock." in profiled(tmp_path, target, "constant").stderr


@pytest.mark.parametrize(
    "target",
    [target for target in TARGETS if target.name in ("gcc", "gcc32")],
    ids=lambda target: target.name,
)
def test_changes_in_forked_children_are_reported(tmp_path, target):
    notices = profiled(tmp_path, target, "children").stderr
    assert "patched the entry of hookable." in notices
    assert "changed the code of stock." in notices


@on_each_system
def test_no_change_is_reported_without_one(tmp_path, target):
    notices = profiled(tmp_path, target, "nothing").stderr
    assert "changed the code" not in notices
    assert "patched" not in notices
