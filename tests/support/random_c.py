"""Seeded random C functions of x and w, with branches, loops and jumps in every position."""

import random

VARIABLES = ["x", "w", "a", "b"]
# Each is bounded and smooth. The guarded ones are NaN in the branch that is not taken.
UNARY = ["sinf(@)", "tanhf(@)", "(0.5f * @)", "-(@)", "fminf(@, 0.7f)"]
GUARDED = ["(@ > 0.2f ? logf(@) : @)", "(@ < 0.1f ? 0.3f : sqrtf(@))"]


class Writer:
    def __init__(self, seed):
        self.rng, self.loops = random.Random(seed), 0

    def value(self, depth):
        pick = self.rng.random()
        if depth == 0 or pick < 0.15:
            counters = [f"(0.1f * i{n})" for n in range(self.loops)]
            return self.rng.choice(VARIABLES + counters)
        if pick < 0.3:
            return self.rng.choice(GUARDED).replace("@", self.rng.choice(VARIABLES))
        if pick < 0.55:
            return self.rng.choice(UNARY).replace("@", self.value(depth - 1))
        if pick < 0.7:
            return f"({self.condition()} ? {self.value(depth - 1)} : {self.value(depth - 1)})"
        return (
            f"(0.6f * ({self.value(depth - 1)} {self.rng.choice('+-*')} {self.value(depth - 1)}))"
        )

    def condition(self):
        pick = self.rng.random()
        if pick < 0.2:
            return f"({self.condition()} {self.rng.choice(['&&', '||'])} !{self.condition()})"
        if pick < 0.35 and self.loops:
            return f"(i{self.loops - 1} == 1)"
        return f"({self.value(1)} {self.rng.choice('<>')} {self.rng.uniform(-1, 1):.5f}f)"

    def block(self, depth):
        return " ".join(self.statement(depth) for _ in range(self.rng.randint(1, 3)))

    def statement(self, depth):
        pick = self.rng.random()
        if depth == 0 or pick < 0.35:
            return f"{self.rng.choice(VARIABLES)} = tanhf({self.value(2)}) + {self.value(0)} / 2;"
        if pick < 0.55:
            jumps = [f"return {self.value(2)};", *(["break;", "continue;"] if self.loops else [])]
            return f"if {self.condition()} {{ {self.block(0)} {self.rng.choice(jumps)} }}"
        if pick < 0.8:
            then, otherwise = self.block(depth - 1), self.block(depth - 1)
            return f"if {self.condition()} {{ {then} }} else {{ {otherwise} }}"
        counter = f"i{self.loops}"
        self.loops += 1
        body = self.block(depth - 1)
        self.loops -= 1
        return f"for (int {counter} = 0; {counter} < 3; {counter}++) {{ {body} }}"


def random_function(name, seed):
    body = Writer(seed).block(2)
    start = "float a = x * w, b = 0.25f;"
    return f"float {name}(float x, float w) {{ {start} {body} return x + w * a - b; }}\n"
