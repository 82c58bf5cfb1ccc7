"""Writes C programs with heavy control flow from a seed. They always end, and do nothing undefined."""

import random
from dataclasses import dataclass

FUNCTIONS = 8
DEEPEST = 3


@dataclass(frozen=True)
class Program:
    text: str
    marked_lines: frozenset[int]  # the program counts these itself
    statement_lines: frozenset[int]  # whole statements and conditions, which gcov can judge


def generate(seed, computed_gotos=True):
    return _Writer(seed, computed_gotos).program()


class _Writer:
    def __init__(self, seed, computed_gotos):
        self.computed_gotos = computed_gotos
        self.chance = random.Random(seed)
        self.lines = []
        self.marked = set()
        self.statements = set()
        self.labels = 0
        self.current = 0

    def program(self):
        self.emit(f"#define FUNCTIONS {FUNCTIONS}", "#define MARKS", '#include "prelude.h"')
        self.emit("static function " + ", ".join(f"f{index}" for index in range(FUNCTIONS)) + ";")
        for self.current in range(FUNCTIONS):
            self.function()
        self.emit("int main(void) {", *(f"table[{n}] = f{n};" for n in range(FUNCTIONS)), "run();", "}")
        self.lines[1] += f" {len(self.lines)}"
        return Program("\n".join(self.lines) + "\n", frozenset(self.marked), frozenset(self.statements))

    def emit(self, *lines):
        self.lines += lines

    def statement(self, *lines):
        for line in lines:
            self.emit(line)
            self.statements.add(len(self.lines))

    def label(self):
        self.labels += 1
        return f"label{self.labels}"

    def value(self):
        x, y = self.chance.sample("ab", 2)
        constant, shift = self.chance.getrandbits(32) | 1, self.chance.randint(1, 19)
        forms = [
            f"{x} * {constant}u + {y}",
            f"({x} >> {shift}) ^ {y}",
            f"{x} + {y} % {shift + 2}",
            f"~{x} - {y}",
        ]
        return f"({self.chance.choice(forms)})"

    def below(self, limit):
        return f"(({self.value()} * 2654435761u >> 12) % {limit})"

    def one_in(self, odds):
        return f"{self.below(odds)} == 0"

    def function(self):
        counters = ", ".join(f"n{depth} = 0" for depth in range(DEEPEST + 1))
        self.emit(f"KEEP static unsigned f{self.current}(unsigned a, unsigned b) {{")
        self.emit(f"unsigned t, {counters}; unsigned __int128 wide; double real = a; long double extended;")
        self.statement(f"calls[{self.current}]++;", "if (--fuel < 0)", "return a + 1;")
        for _ in range(self.chance.randint(3, 5)):
            self.block(0)
        self.statement("return a ^ b ^ (unsigned)real;")
        self.emit("}")

    def block(self, depth):
        simple = [self.arithmetic, self.floats, self.carries, self.call, self.leave, self.one_line]
        nested = [self.branch, self.switch, self.loop, self.goto_loop] + [
            self.computed_goto
        ] * self.computed_gotos
        self.marked.add(line := len(self.lines) + 1)
        self.statement(f"MARK({line});", f"FENCE({line});")
        for _ in range(self.chance.randint(1, 2)):
            if depth < DEEPEST and self.chance.random() < 0.6 / (depth + 1):
                self.chance.choice(nested)(depth)
            else:
                self.chance.choice(simple)(depth)

    def arithmetic(self, depth):
        self.statement(f"{self.chance.choice('ab')} += {self.value()};")

    def floats(self, depth):
        self.statement(
            "extended = (long double)(a % 1000) / (b % 100 + 1);",
            "real = real / 4 + (double)extended;",
            "if (real > extended * 2)",
            "b += (unsigned)real;",
        )

    def carries(self, depth):
        self.statement(
            "wide = ((unsigned __int128)a << 64) - b;",
            "wide += (unsigned __int128)(a * 0x9e3779b97f4a7c15ull) * (b | 1);",
            "t = __builtin_add_overflow(a, (unsigned)wide, &a);",
            "b += t + (unsigned)(wide >> 64);",
        )

    def call(self, depth):
        arguments = f"{self.value()}, {self.value()}"
        callee = self.chance.choice(
            [
                f"f{self.current}(",
                f"f{self.chance.randrange(FUNCTIONS)}(",
                "table[a % FUNCTIONS](",
                "guarded(b, ",
            ]
        )
        self.statement(f"a ^= {callee}{arguments}); BARRIER();")

    def leave(self, depth):
        # Never the function itself: the compiler would turn that call into a loop.
        other = (self.current + self.chance.randrange(1, FUNCTIONS)) % FUNCTIONS
        ways = [
            (3, f"return f{other}(b, {self.value()});"),
            (3, f"return table[b % FUNCTIONS]({self.value()}, a);"),
            (7, f"return {self.value()};"),
            (11, "longjmp(*escape, 1);"),
            (5, "b += rarely(a);"),
        ]
        odds, way = self.chance.choice(ways)
        self.statement(f"if ({self.one_in(odds)})", way)

    def one_line(self, depth):
        n, step = f"n{depth}", f"a += {self.value()};"
        forms = [
            f"for ({n} = {self.below(5)}; {n} > 0; {n}--) {step}",
            f"{n} = {self.below(4)}; do {{ {step} }} while ({n}--);",
            f"{n} = {self.below(6)}; while ({n}--) if (a & 8) b++; else {step}",
            f"b += {self.one_in(2)} && ({self.one_in(3)} || {self.one_in(2)}) ? a : {self.value()};",
        ]
        self.statement(self.chance.choice(forms))

    def branch(self, depth):
        self.statement(f"if ({self.one_in(2)}) {{")
        self.block(depth + 1)
        self.emit("} else {")
        self.block(depth + 1)
        self.emit("}")

    def switch(self, depth):
        cases = self.chance.randint(5, 8)
        self.statement(f"switch ({self.below(cases + 1)}) {{")
        for case in range(cases):
            self.emit(f"case {case}:")
            self.block(min(depth + 2, DEEPEST))
            if self.chance.random() < 0.7:
                self.emit("break;")
        self.emit("}")

    def loop(self, depth):
        self.statement(f"for (n{depth} = {self.below(5)}; n{depth} > 0; n{depth}--) {{")
        self.block(depth + 1)
        self.statement(f"if ({self.one_in(3)})")
        self.emit(self.chance.choice(["break;", "continue;"]))
        self.block(depth + 1)
        self.emit("}")

    def goto_loop(self, depth):
        """A loop with two ways in."""
        top, middle = self.label(), self.label()
        self.statement(f"n{depth} = {self.below(4)};", f"if ({self.one_in(2)})")
        self.emit(f"goto {middle};", f"{top}:")
        self.block(depth + 1)
        self.emit(f"{middle}:")
        self.block(depth + 1)
        self.statement(f"if (n{depth}--)")
        self.emit(f"goto {top};")

    def computed_goto(self, depth):
        targets = [self.label() for _ in range(3)]
        addresses = ", ".join(f"&&{target}" for target in targets)
        self.emit(f"{{ static void *const to[] = {{{addresses}}}; goto *to[{self.below(3)}]; }}")
        for target in targets:
            self.emit(f"{target}:")
            self.block(depth + 1)
