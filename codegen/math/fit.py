"""Fits the polynomials of the maths functions: `python fit.py > coefficients.h`, then clang-format. Needs mpmath."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.dps = 60
Function = Callable[[mp.mpf], mp.mpf]
PRECISIONS = (24, 53)


@dataclass
class Fit:
    """A polynomial or a ratio of two for `target`. Its error times `weight` is the relative error of the result."""

    name: str
    doc: str
    target: Function
    weight: Function
    start: float
    ends: tuple[float, float]
    terms: tuple[int, int]
    denominator_terms: tuple[int, int] = (0, 0)


def erfcx(x: mp.mpf) -> mp.mpf:
    return mp.exp(x * x) * mp.erfc(x)


def of_root(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


HALF_LN2 = 0.3467
QUARTER_PI_SQUARED = 0.62
FITS = [
    Fit(
        "exp",
        "e^r = 1 + r P(r)",
        lambda r: mp.expm1(r) / r,
        lambda r: r / mp.exp(r),
        -HALF_LN2,
        (HALF_LN2, HALF_LN2),
        (5, 11),
    ),
    Fit(
        "expm1",
        "e^r - 1 = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        -HALF_LN2,
        (HALF_LN2, HALF_LN2),
        (5, 10),
    ),
    Fit(
        "log",
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda z: z / 2,
        0,
        (0.04, 0.04),
        (3, 7),
    ),
    Fit(
        "preciseLog",
        "atanh(s) = s + s^3 / 3 + s^5 P(s^2)",
        of_root(lambda s: (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda z: z * z,
        0,
        (0.04, 0.04),
        (3, 8),
    ),
    Fit(
        "erf",
        "erfc(x) = e^-(x + x P(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        0,
        (4, 6),
        (8, 23),
    ),
    Fit(
        "erfc",
        "erfc(x) = e^-x^2 / (1 + 1.75 x + x P(x) / Q(x))",
        lambda x: (1 / erfcx(x) - 1) / x - 1.75,
        lambda x: x * erfcx(x),
        0,
        (10.1, 27.3),
        (5, 10),
        (4, 10),
    ),
    Fit(
        "sin",
        "sin(r) = r + r^3 P(r^2)",
        of_root(lambda r: (mp.sin(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sin(r)),
        0,
        (QUARTER_PI_SQUARED, QUARTER_PI_SQUARED),
        (3, 6),
    ),
    Fit(
        "cos",
        "cos(r) = 1 + r^2 P(r^2)",
        of_root(lambda r: (mp.cos(r) - 1) / r**2),
        of_root(lambda r: r**2 / mp.cos(r)),
        0,
        (QUARTER_PI_SQUARED, QUARTER_PI_SQUARED),
        (4, 6),
    ),
    Fit(
        "atan",
        "atan(t) = t + t^3 P(t^2)",
        of_root(lambda t: (mp.atan(t) - t) / t**3),
        of_root(lambda t: t**3 / mp.atan(t)),
        0,
        (1, 1),
        (8, 19),
    ),
]


def rounded(value: mp.mpf, bits: int) -> mp.mpf:
    with mp.workprec(bits):
        return +value


def solve(fit: Fit, precision: int) -> tuple[list[mp.mpf], list[mp.mpf]]:
    """Nears the minimax fit by Lawson's reweighted least squares, then rounds the coefficients one by one."""
    terms, count = fit.terms[precision], 160
    unknowns = terms + fit.denominator_terms[precision]
    width = fit.ends[precision] - fit.start
    xs = [fit.start + width * (1 - mp.cospi(mp.mpf(i + 0.5) / count)) / 2 for i in range(count)]
    ys, weights = [fit.target(x) for x in xs], [abs(fit.weight(x)) for x in xs]
    basis = [
        [x**k for k in range(terms)] + [-y * x ** (k + 1) for k in range(unknowns - terms)]
        for x, y in zip(xs, ys, strict=True)
    ]
    emphasis, denominators = [mp.mpf(1)] * count, [mp.mpf(1)] * count
    fixed: dict[int, mp.mpf] = {}
    warm_up = 30
    for step in range(warm_up + unknowns):
        free = [k for k in range(unknowns) if k not in fixed]
        scales = [mp.sqrt(e) * w / d for e, w, d in zip(emphasis, weights, denominators, strict=True)]
        columns = [[s * row[k] for s, row in zip(scales, basis, strict=True)] for k in free]
        rest = [
            s * (y - sum(row[k] * c for k, c in fixed.items())) for s, y, row in zip(scales, ys, basis, strict=True)
        ]
        with mp.workdps(150):
            normal = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
            solution = mp.lu_solve(normal, [mp.fdot(a, rest) for a in columns])
        values = fixed | dict(zip(free, solution, strict=True))
        if step >= warm_up:
            fixed[free[0]] = values[free[0]] = rounded(values[free[0]], PRECISIONS[precision])
        p, q = [values[k] for k in range(terms)], [mp.mpf(1)] + [values[k] for k in range(terms, unknowns)]
        denominators = [mp.polyval(q[::-1], x) for x in xs]
        errors = [
            abs(w * (mp.polyval(p[::-1], x) / d - y)) for x, y, w, d in zip(xs, ys, weights, denominators, strict=True)
        ]
        if 4 <= step < warm_up:
            mean = mp.fdot(emphasis, errors) / count
            emphasis = [e * error / mean for e, error in zip(emphasis, errors, strict=True)]
    print(f"{fit.name}: {float(max(errors) * 2 ** PRECISIONS[precision]):.3f} ULP at most", file=sys.stderr)
    return p, q


def pieces(value: mp.mpf, widths: list[int]) -> list[mp.mpf]:
    """Numbers of so many bits each, whose sum is close to `value`."""
    result: list[mp.mpf] = []
    for bits in widths:
        result.append(rounded(value - sum(result), bits))
    return result


def declare(name: str, single: list[mp.mpf], double: list[mp.mpf]) -> None:
    lists = [", ".join(f"{float(c):.{digits}g}" for c in numbers) for numbers, digits in ((single, 9), (double, 17))]
    print(f"inline const Coefficients {name} = {{{{{lists[0]}}}, {{{lists[1]}}}}};")


def main() -> None:
    print("// Written by fit.py. Each list starts at the constant term.\n#pragma once\n")
    print('#include "codegen/math/simd.h"\n\nnamespace gradc::vector_math::fitted {\n')
    print("// NOLINTBEGIN(modernize-use-std-numbers)")
    for fit in FITS:
        (p32, q32), (p64, q64) = solve(fit, 0), solve(fit, 1)
        print(f"/// {fit.doc}")
        declare(fit.name, p32, p64)
        if len(q32) > 1:
            declare(fit.name + "Denominator", q32, q64)
    print("\n// Constants as sums. All pieces but the last are short, so that their whole multiples are exact.")
    declare("ln2", pieces(mp.ln2, [15, 24]), pieces(mp.ln2, [41, 53]))
    declare("halfPi", pieces(mp.pi / 2, [11, 11, 11, 11, 24]), pieces(mp.pi / 2, [27, 27, 27, 53]))
    declare("third", pieces(mp.mpf(1) / 3, [24, 24]), pieces(mp.mpf(1) / 3, [53, 53]))
    with mp.workprec(1400):
        words = ", ".join(f"{int(mp.ldexp(0.5 / mp.pi, 64 * i)) % 2**64:#018x}" for i in range(20))
    print("\n/// The bits of 1 / (2 pi), from 64 places before the point.")
    print(f"constexpr uint64_t inverseTwoPi[] = {{{words}}};")
    print("// NOLINTEND(modernize-use-std-numbers)\n\n} // namespace gradc::vector_math::fitted")


if __name__ == "__main__":
    main()
