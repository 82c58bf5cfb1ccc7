"""The same program gets the same plan, whatever order Python's sets happen to have."""

from pathlib import Path

from tests.profiling import record
from tests.toolchain import compile_program

SOURCE = Path(__file__).with_name("nested_inlining.c")


def test_a_plan_does_not_depend_on_the_hash_seed(tmp_path):
    program = compile_program("gcc", "-O2", "-g", SOURCE)

    def cached(seed):
        cache = tmp_path / seed
        record(tmp_path, "--lines", program, env={"PYTHONHASHSEED": seed, "INSTRUMENTER_CACHE": str(cache)})
        return {file.name: file.read_bytes() for file in cache.rglob("*") if file.is_file()}

    first = cached("1")
    assert first
    assert cached("2") == first
