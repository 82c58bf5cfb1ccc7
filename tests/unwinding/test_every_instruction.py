"""At every instruction that a program runs, the unwound stack is the one that its calls built."""

import sys
from itertools import islice, pairwise
from pathlib import Path

import pytest

from instrumenter.architecture import X86, X86_64
from instrumenter.symbols.loading import open_image
from instrumenter.unwinding.code_map import CodeMap, Region
from instrumenter.unwinding.memory import StackMemory
from instrumenter.unwinding.stacks import Frame, StackEnd
from instrumenter.unwinding.tables import code_of
from instrumenter.unwinding.unwinder import Origin, Unwinder
from tests.toolchain import compile_program, require

if sys.platform != "linux":
    pytest.skip("steps programs with ptrace", allow_module_level=True)

from instrumenter.sampler.linux.address_spaces import AddressSpace
from instrumenter.sampler.linux.mapped_files import MappedFiles
from tests.unwinding.stepping import at_breakpoint, steps

PROGRAMS = Path(__file__).parent / "programs"
MSVC = "--target=x86_64-pc-windows-msvc -fuse-ld=lld -nostdlib -Wl,/entry:tour,/subsystem:console"


def linux_program(build):
    compiler, *flags = build.split()
    if "-m32" in flags:
        require("/usr/lib32/libc.so", "gcc-multilib")
    return compile_program(compiler, *flags, "-Wl,-z,lazy", PROGRAMS / "tour.c", PROGRAMS / "linux_main.c")


def windows_program(build, *sources):
    compiler, *flags = build.split()
    require("lld-link", "lld")
    return compile_program(compiler, *flags, *(PROGRAMS / source for source in sources), output="tour.exe")


def mapped(image):
    base = image.link_base
    return CodeMap([Region(base, base + image.size, base, code_of(lambda: image), None)])


def calls_of(stack):
    """Return addresses with their slots. The pc that a signal interrupted is none."""
    frames = stack.frames()
    return [(outer.pc, inner.return_slot) for inner, outer in pairwise(frames) if not outer.interrupted]


def space_of(pid):
    space = AddressSpace(MappedFiles(), None)
    space.refresh(pid)
    return space


@pytest.mark.parametrize(
    "build",
    [
        "gcc -O0",
        "gcc -O2 -fcf-protection",
        "gcc -O2 -no-pie -g -fno-asynchronous-unwind-tables",
        "gcc -O2 -static",
        "gcc -O2 -m32",
        "clang -O2 -fno-omit-frame-pointer -fuse-ld=lld",
        "clang -O2 -g -gdwarf64 -fno-asynchronous-unwind-tables",
    ],
)
def test_linux(build):
    modules, signal_frames, cut, count = set(), 0, 0, 0
    with at_breakpoint(linux_program(build)) as pid:
        space = space_of(pid)
        for step in steps(pid, space.arch):
            stack = space.unwind(step.registers, step.memory)
            region = space.code_map.find(stack.sites[0])
            count += 1
            where = f"{region.owner.path}+{stack.sites[0] - region.base:#x}"
            if stack.cut:  # a linker's stub has no entry, and that of i386 glibc's memcpy is wrong
                assert not any(map(space.code_map.find, stack.sites[1:])), where
                assert not region.owner.is_program or not region.code.table.entry(
                    stack.sites[0] - region.base
                )
                cut += 1
                continue
            # Beyond those: main's caller, the C library's start, and _start.
            assert calls_of(stack)[:-3] == step.calls, where
            modules.add(region.owner.path.name)
            signal_frames += len(stack.interrupted) > 1
    assert signal_frames > 5
    assert cut < count / 50
    assert "static" in build or {"[vdso]", "libc.so.6", "program"} < modules


@pytest.mark.parametrize(
    "build", ["gcc -O0", "gcc -O2 -fno-omit-frame-pointer", "clang -O2 -fno-omit-frame-pointer"]
)
def test_without_rbp_a_stack_is_right_or_cut(build):
    endings = []
    with at_breakpoint(linux_program(build)) as pid:
        space = space_of(pid)
        for step in steps(pid, X86_64):
            whole = space.unwind(step.registers, step.memory)
            few = X86_64.registers(sp=step.registers[X86_64.sp], ip=step.registers[X86_64.pc])
            stack = space.unwind(few, step.memory)
            assert stack.sites == whole.sites[: len(stack.sites) if stack.cut else None]
            if space.code_map.find(stack.sites[0]).owner.is_program:
                endings.append(stack.ending)
    assert endings.count(StackEnd.COMPLETE) > 0.6 * len(endings)
    assert StackEnd.NO_REGISTER in endings


@pytest.mark.parametrize(
    ("build", "sources"),
    [
        (f"clang -O0 {MSVC}", ("tour.c", "probe.c")),
        (f"clang -O2 {MSVC}", ("tour.c", "probe.c")),
        (f"clang {MSVC}", ("msvc_shapes.s",)),
        ("x86_64-w64-mingw32-gcc -O0 -nostdlib -etour", ("tour.c", "probe.c")),
        ("x86_64-w64-mingw32-gcc -O2 -nostdlib -etour", ("tour.c", "probe.c")),
        ("i686-w64-mingw32-gcc -O2 -nostdlib -e_tour", ("tour.c", "probe.c")),
        (f"clang -O0 -mno-stack-arg-probe {MSVC.replace('x86_64', 'i686')}", ("tour.c",)),
    ],
)
def test_windows(build, sources):
    program = windows_program(build, *sources)
    image = open_image(program)
    arch = image.arch
    if arch is X86:
        require("/usr/lib32/libc.so", "gcc-multilib")
    host = compile_program("gcc", "-m64" if arch is X86_64 else "-m32", PROGRAMS / "pe_host.c")
    code_map = mapped(image)
    unwinder, depths = Unwinder(code_map, arch), set()
    with at_breakpoint(host, program) as pid:
        for step in steps(pid, arch):
            if code_map.find(pc := step.registers[arch.pc]):
                assert calls_of(unwinder.unwind(step.registers, step.memory)) == step.calls, hex(pc)
                depths.add(len(step.calls))
    assert depths >= {1, 2, 3}


def test_a_machine_frame_leads_to_the_interrupted_instruction():
    image = open_image(windows_program(f"clang {MSVC},/export:trap", "msvc_shapes.s"))
    trap, tour = (image.link_base + address for address in (image.export("trap"), image.entry))
    # rbp, an error code, then rip, cs, the flags, rsp and ss; at that rsp, the end of the stack.
    words = (7, 14, tour, 0x33, 0x202, 0x1040, 0x2B, 1, 0)
    memory = StackMemory(0x1000, b"".join(word.to_bytes(8, "little") for word in words))
    stack = Unwinder(mapped(image), X86_64).unwind(X86_64.registers(ip=trap + 1, sp=0x1000), memory)
    assert stack.frames() == [Frame(trap + 1, True, 0x1010), Frame(tour, True, None)]
    assert not stack.cut


def test_rewritten_addresses_are_mapped_back_and_probes_are_dropped():
    clone, probe = 1 << 60, 1 << 61

    def translate(pc):
        return None if pc == probe else Origin(pc % clone)

    with at_breakpoint(linux_program("gcc -O0")) as pid:
        space = space_of(pid)
        unwinder = Unwinder(space.code_map, X86_64, translate)
        for step in islice(steps(pid, X86_64), 200):
            *others, pc = step.registers
            assert unwinder.unwind([*others, pc + clone], step.memory) == space.unwind(
                step.registers, step.memory
            )
            assert unwinder.unwind([*others, probe], step.memory) is None
