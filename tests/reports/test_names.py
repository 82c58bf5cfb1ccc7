"""Short names, and telling namesakes apart."""

import random
import shlex

import pytest
from rich.cells import cell_len

from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.short_names import ShortNames
from instrumenter.reports import summary
from tests.reports.asking import ask, ask_json, row_of
from tests.store.profiles import MS, Node, write

pytestmark = pytest.mark.quick

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
ROW = f"std::tuple<{STRING}, std::vector<long, std::allocator<long> >, double>"


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("max<int>", "max<int>"),
        (f"{STRING}::append", "std::string::append"),
        ("std::basic_ostream<wchar_t,struct std::char_traits<wchar_t> >::put", "std::wostream::put"),
        (f"std::vector<{STRING}, std::allocator<{STRING} > >::size", "std::vector<std::string>::size"),
        (f"db::Cache<{STRING}, {ROW} >::lookup", "db::Cache<…>::lookup"),
        (f"operator<< <{ROW}, {ROW} >", "operator<< <…>"),
        (f"Less<{ROW}, {ROW} >::operator<", "Less<…>::operator<"),
        (f"Call<{ROW}, {ROW} >::operator()<int>", "Call<…>::operator()<…>"),
        ("(anonymous namespace)::run::{lambda(int, void (*)(int))#2}::operator()", "run::{lambda#2}"),
        ("main::<lambda_1>::operator()", "main::<lambda_1>"),
        ("Grid<3>::operator()", "Grid<3>::operator()"),
        (
            "<alloc::vec::Vec<u8, alloc::alloc::Global> as core::iter::traits::collect::Extend<u8>>::extend",
            "<Vec<…> as Extend<…>>::extend",
        ),
        ("apply<fn(u32, u32, u64, u64) -> core::option::Option<u32>>", "apply<…>"),
        ("broken<" + "x" * 50, "broken<" + "x" * 50),
    ],
)
def test_a_name_is_shortened_by_its_structure(name, short):
    assert ShortNames([name])(name) == short


def test_instances_keep_only_what_tells_them_apart():
    names = [f"Cache<{ROW}, std::map<{key}, {ROW} >, 7>::get" for key in ("int", STRING)]
    assert [*map(ShortNames(names), names)] == [
        f"Cache<…, std::map<{key}, …>, …>::get" for key in ("int", "std::string")
    ]


def test_different_names_never_read_alike():
    generator = random.Random(18)

    def kind(depth):
        plain = generator.choice(["int", "a::Node", "b::Node", "std::less<int>", "void (*)(int)", STRING])
        arguments = [kind(depth - 1) for _ in range(generator.randint(1, 3))] if depth else []
        return (
            f"{generator.choice('AB')}<{', '.join(arguments)}>"
            if arguments and generator.random() < 0.7
            else plain
        )

    for _ in range(40):
        names = {f"Table<{kind(3)}, {kind(2)}>::find" for _ in range(25)}
        shortened = {*map(ShortNames(names), names)}
        assert len(shortened) == len(names)
        assert all(name.startswith("Table<") and name.endswith(">::find") for name in shortened)
    assert ShortNames([deep := "a<" * 3000 + ">" * 3000])(deep) == deep


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "main.c").write_text("int x;\n" * 9)
    nodes = [
        Node(
            f"store::detail::Cache<{ROW * 20}, {last}>::lookup".replace(">std", ">, std"),
            ms * MS,
            lines={2: (1, MS)},
        )
        for last, ms in (("std::deque<int>", 40), ("std::list<int>", 30))
    ]
    nodes += [Node("init", ms * MS, file=f"/src/{name}/util.c") for name, ms in (("a", 9), ("b", 8))]
    nodes += [Node("draw", 2 * MS, signature=f"draw({kind})") for kind in ("int", f"{STRING} const&")]
    write(tmp_path / "profile.db", [Node("main", MS, nodes)], lines=True)
    return tmp_path


def test_tables_have_short_names_and_json_the_whole_ones(folder):
    for question in (["report"], ["tree"], ["callers", "main"], ["slowest"], ["diff", "profile.db"]):
        output = ask(folder, *question, columns=None)
        for label in ("Cache<…, std::deque<…>>::lookup", "init [a/util.c]", "draw(std::string const&)"):
            assert row_of(output, label)
    assert row_of(ask(folder, "report"), "init [b/").endswith(" b/util.c:1")
    assert len(ask_json(folder, "report")[0]["name"]) > 2700


@pytest.mark.parametrize("columns", [60, 80])
def test_a_narrow_terminal_keeps_the_figures_the_method_and_the_instance(folder, columns):
    for question in ("report", "tree"):
        output = ask(folder, question, columns=columns)
        assert max(map(cell_len, output.splitlines())) <= columns
        assert "lookup" in row_of(output, "40.0 ms") and " 43.5% " in row_of(output, "40.0 ms")
        assert "deq" in output and "lis" in output


@pytest.mark.parametrize(
    "typed",
    [
        "store::detail::Cache<…, std::list<…>>::lookup",
        "Cache<..., list<...>>::lookup",
        "Cache<…, lis…::lookup (inlined)",
        "init [b/util.c]",
        "init...b/util.c]",
    ],
)
def test_a_name_as_shown_can_be_typed(folder, typed):
    assert [row["total_ns"] for row in ask_json(folder, "tree", typed)] == [
        8 * MS if "init" in typed else 30 * MS
    ]


def test_the_next_step_names_one_of_two_files(tmp_path):
    nodes = [Node(name, ms * MS, file=f"/src/{name}/util.c") for name, ms in (("a", 1), ("b", 8))]
    write(tmp_path / "profile.db", nodes)
    with FrozenProfile(tmp_path / "profile.db") as profile:
        assert summary.page(profile)[-1].text.endswith(" --only b/util.c")


def test_the_next_step_has_a_short_name_that_works(folder):
    with FrozenProfile(folder / "profile.db") as profile:
        words = shlex.split(summary.page(profile)[-1].text)[2:]
    assert len(words[-1]) < 60 and "std::deque<…>>::lookup" in ask(folder, *words)


def test_a_listing_s_heading_tells_instances_whose_signatures_spell_a_lambda_otherwise(tmp_path):
    (tmp_path / "main.c").write_text("int x;\n" * 9)
    name = "store::detail::Cache<{}, std::vector<int> >::lookup<serve{}::{{lambda()#1}}>".format
    nodes = [
        Node(name(key, ""), MS, signature=name(key, "(int)") + "(int)", lines={2: (1, MS)})
        for key in ("char", "long")
    ]
    write(tmp_path / "profile.db", [Node("main", MS, nodes)], lines=True)
    output = ask(tmp_path, "lines")
    assert "Cache<char, …>::lookup" in output and "Cache<long, …>::lookup" in output
