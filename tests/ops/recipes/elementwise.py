"""Elementwise ops: values, gradients, edges and dtypes."""

from support.recipe import Case, given, integers, normal, uniform


def calls(names, arguments):
    return "\n".join(f"{name}({arguments})" for name in names.split())


MATHS = """sqrt rsqrt exp exp2 expm1 log log2 log10 log1p erf erfc sin cos tan asin acos atan sinh cosh tanh asinh atanh
    sigmoid reciprocal"""
ROUNDING = "neg positive abs sign square floor ceil trunc round"
ACTIVATIONS = """relu relu6 leaky_relu elu celu selu gelu logsigmoid silu mish softplus softsign hardtanh hardsigmoid
    hardswish hardshrink softshrink tanhshrink"""
TESTS = "isnan isinf isposinf isneginf isfinite signbit logical_not"
COMPARISONS = "eq ne lt le gt ge logical_and logical_or logical_xor"
DIVISIONS = "true_divide floor_divide remainder fmod"
EDGES = [0.0, -0.0, 1.0, -1.0, 2.5, -0.5, 30.0, -100.0, 1e30, -1e30, "inf", "-inf", "nan"]

CASES = [
    Case(
        "functions of one variable",
        calls(f"{MATHS} logit sinc deg2rad rad2deg", "x") + "\nacosh(x + 1)\nlogit(x, 0.3)",
        x=uniform(0.05, 0.95, 3),
        wrt="x",
    ),
    Case(
        "functions at their edges",
        calls(
            f"{MATHS} acosh erfinv lgamma digamma {ROUNDING} frac nan_to_num relu softplus logsigmoid elu hardtanh "
            f"{TESTS}",
            "x",
        ),
        x=given(EDGES),
        atol=1e-37,
        rtol=1e-5,
    ),
    Case(
        "special functions",
        "lgamma(x)\ndigamma(x)\nerfinv(chance)",
        x=given([-20.3, -0.5, 1e-3, 1.0, 2.5, 11.9, 12.1, 1e6], "float64"),
        chance=given([-0.9999999999, -0.6, 0.0, 1e-200, 1e-3, 0.3], "float64"),
        wrt="x chance",
        rtol=1e-7,
        atol=1e-300,
    ),
    Case(
        "other names",
        calls("absolute negative fix sgn arcsin arccos arctan arcsinh arccosh arctanh special.expit", "a")
        + "\n"
        + calls("subtract multiply divide clip arctan2 not_equal less less_equal greater greater_equal ger", "a, b")
        + "\n"
        + calls("concat concatenate row_stack", "[a, b]")
        + "\n"
        + calls("swapaxes swapdims moveaxis", "outer(a, b), 0, 1")
        + "\nspecial.gammaln(a)",
        a=uniform(-1, 1, 2),
        b=normal(2),
    ),
    Case(
        "activations",
        calls(ACTIVATIONS, "x")
        + """
        gelu(x, approximate="tanh")
        softplus(x, 2, 1)
        elu(x, 0.5)
        celu(x, 2)
        threshold(x, 0.5, 7)
        hardtanh(x, -3, 0.5)
        glu(x, 0)
        prelu(reshape(x, [2, 2, 2]), slope)
        """,
        x=given([-3.0, -1.0, -0.3, 0.0, 0.5, 1.0, 3.0, 6.5]),
        slope=normal(2),
        wrt="x slope",
    ),
    Case(
        "saturated activations",
        calls("elu selu gelu logsigmoid silu mish softplus sigmoid tanh", "x"),
        x=given([-1000.0, -100.0, 100.0]),
        wrt="x",
    ),
    Case(
        "functions of two variables",
        calls("add sub rsub mul div remainder fmod copysign hypot atan2 ldexp logaddexp logaddexp2", "a, b")
        + """
        add(a, b, alpha=2.5)
        div(a, b, rounding_mode="trunc")
        div(a, b, rounding_mode="floor")
        pow(abs(a), b)
        pow(2, b)
        pow(abs(a), 1.7)
        pow(abs(a), -0.5)
        pow(a, 3)
        pow(a, -2)
        pow(a, 5)
        float_power(a, 2)
        xlogy(a, abs(b))
        addcmul(a, b, b, value=0.5)
        addcdiv(a, a, b, value=-2)
        lerp(a, b, 0.75)
        lerp(a, b, b)
        round(a, decimals=1)
        """,
        a=normal(2, 1),
        b=normal(2),
        wrt="a b",
    ),
    Case(
        "ties and zeros",
        calls("maximum minimum fmax fmin max min atan2 copysign", "a, b")
        + """
        clamp(a, 0, 1)
        clamp(a, max=b)
        clamp_min(a, 0)
        clamp_max(a, 0)
        abs(a)
        frac(a)
        sinc(a)
        pow(a, 0)
        where(gt(a, 0), a, b)
        masked_fill(a, gt(b, 0), 5)
        """,
        a=given([0.0, 1.0, 2.0, -1.0, 0.0]),
        b=given([0.0, 1.0, -2.0, 0.5, 2.0]),
        wrt="a b",
    ),
    Case(
        "pairs at their edges",
        calls(f"maximum minimum fmax fmin hypot logaddexp xlogy isclose heaviside {DIVISIONS} {COMPARISONS}", "a, b")
        + "\nclamp(a, b)\nisclose(a, b, equal_nan=True)",
        a=given([0.0, 0.0, 1.0, "inf", "-inf", "nan", "nan", 1.0, 3e20, -7.0, 1.0]),
        b=given([0.0, -1.0, 0.0, "nan", "-inf", 1.0, "nan", 0.1, 4e20, 2.0, "inf"]),
    ),
    Case(
        "integers",
        calls(f"add sub mul maximum {DIVISIONS} bitwise_and bitwise_or bitwise_xor {COMPARISONS}", "a, b")
        + "\n"
        + calls(f"{ROUNDING} bitwise_not relu sin {TESTS}", "a")
        + """
        div(a, b, rounding_mode="trunc")
        bitwise_left_shift(a, 2)
        bitwise_right_shift(a, abs(b))
        pow(a, 3)
        pow(a, b)
        clamp(a, -1, 2.5)
        isin(a, b)
        log2(pow(2, abs(b)))
        floor(log10(pow(10, abs(b))))
        """,
        a=given([-9, 9, 0, -1, 7], "int32"),
        b=given([4, -4, 3, -3, 7], "int32"),
    ),
    Case(
        "promotion",
        """
        add(u8, i8)
        add(u8, 300)
        add(i8, 1.5)
        mul(i8, f64)
        mul(f16, f64)
        mul(f16, 1000.1)
        add(f16, b16)
        add(i64, f16)
        add(i64, 9007199254740993)
        add(i8, sum(i64))
        add(flag, flag)
        mul(flag, flag)
        add(flag, 1)
        maximum(flag, logical_not(flag))
        bitwise_not(flag)
        bitwise_not(u8)
        sign(u8)
        neg(u8)
        div(i64, 2)
        lt(u8, i8)
        where(flag, 1, 2.5)
        where(flag, i8, 0)
        cat([u8, i8, f16])
        exp(f16)
        gelu(b16)
        softmax(b16, 0)
        sum(flag)
        sum(u8)
        mean(f16)
        matmul(f16, f16)
        any(u8)
        cumsum(i8, 0)
        to(f16, i8)
        type_as(flag, f64)
        half(i64)
        bfloat16(i64)
        byte(i64)
        char(u8)
        short(f16)
        bool(i8)
        """,
        u8=integers(0, 256, 3, dtype="uint8"),
        i8=integers(-128, 128, 3, dtype="int8"),
        i64=integers(-50, 50, 3),
        f16=normal(3, dtype="float16"),
        b16=normal(3, dtype="bfloat16"),
        flag=given([True, False, True], "bool"),
        f64=normal(dtype="float64"),
        rtol=1e-6,
    ),
    Case(
        "constants",
        """
        tensor([[1, 2], [3, 4]])
        tensor([0.1], dtype=float64)
        tensor(True)
        scalar_tensor(3)
        zeros([2, 0])
        ones(2, dtype=int8)
        full([2], 7)
        full([], -1.5)
        zeros_like(x, dtype=int32)
        ones_like(x)
        full_like(x, "inf")
        new_zeros(x, [1])
        new_ones(x, [2])
        new_full(x, [2], 3)
        fill(x, 2)
        zero_(clone(x))
        copy_(clone(x), ones([1], dtype=int8))
        arange(4)
        arange(5, 0, -2)
        arange(0, 1, 0.3)
        arange(2, 2)
        linspace(-1, 1, 5)
        linspace(3, 9, 1)
        logspace(0, 2, 3)
        eye(2, 3)
        double(x)
        long(x)
        int(x)
        float(long(x))
        contiguous(clone(x))
        """,
        x=normal(2),
    ),
]
