"""A model's threads follow the floating-point mode that the caller has at each call."""

from pathlib import Path

import pytest
from support.commands import call, node, write_graph
from support.emulators import MACHINES

CALLER = r"""
#include "net.h"
#include <fenv.h>
#include <float.h>

enum { count = NET_IN_X_ELEMENTS };
static float x[count], half[count], sum[count];

static void flush_to_zero(void) {
#ifdef __aarch64__
  __builtin_arm_wsr64("fpcr", __builtin_arm_rsr64("fpcr") | 1 << 24);
#else
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 1 << 15);
#endif
}

int main(void) {
  net_model *model;
  if (net_create(&model) || net_set_threads(model, 3))
    return 1;
  for (int i = 0; i < count; ++i)
    x[i] = FLT_MIN;
  for (int call = 0; call < 15; ++call) {
    int flushes = call % 3 == 0, rounds_up = call % 3 == 1;
    if (flushes)
      flush_to_zero();
    fesetround(rounds_up ? FE_UPWARD : FE_TONEAREST);
    int status = net_forward(model, x, half, sum);
    fesetenv(FE_DFL_ENV);
    for (int i = 0; i < count; ++i)
      if (status || half[i] != (flushes ? 0 : FLT_MIN / 2) || sum[i] != (rounds_up ? 1 + FLT_EPSILON : 1))
        return 2;
  }
  return 0;
}
"""


@pytest.mark.parametrize("machine", [None, MACHINES["aarch64"]], ids=["native", "aarch64"])
def test_every_thread_rounds_and_flushes_as_the_caller_does(gradc, machine):
    options, link, start = (machine.options, machine.link, machine.start) if machine else ([], ["clang-22"], [])
    nodes = [node("half", "mul", "x", 0.5), node("sum", "add", "x", 1)]
    graph = write_graph(Path("net.json"), inputs={"x": {"shape": [1 << 21]}}, nodes=nodes, outputs=["half", "sum"])
    call(gradc, "compile", graph, *options, "--emit", "object", "-o", "net.o")
    Path("caller.c").write_text(CALLER)
    call(*link, "-O1", "caller.c", "net.o", "-lm", "-lpthread", "-o", "caller")
    call(*start, "./caller")
