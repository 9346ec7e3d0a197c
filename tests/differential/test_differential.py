"""Compares random modules with float64 PyTorch: forward, gradients and three steps, on each instruction set.

In tests/, `python -m differential.test_differential FIRST END` checks more seeds, and lists the cases that fail.
"""

import copy
import ctypes
import functools
import mmap
import os
import sys
import tempfile
import traceback

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from differential.networks import draw_network
from support.processors import INSTRUCTION_SETS

import gradc

THREADS = 1, 2, 7
STEPS = 3
TOLERANCE = 1e-4
"""Of each element, as a share of its tensor's largest."""
DRAWS_PAST_KINKS = 6
OPTIMIZERS = [
    functools.partial(torch.optim.SGD, lr=0.1),
    functools.partial(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.01),
    # With a small eps, a gradient that is only rounding error would take a whole step.
    functools.partial(torch.optim.AdamW, lr=0.003, eps=1e-3),
]


def against_guard_page(tensor, at_end):
    """A copy that starts or ends at a page that cannot be read."""
    page = mmap.PAGESIZE
    room = -(-tensor.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for guard in (0, page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
    start = page + (room - tensor.nbytes if at_end else 0)
    return torch.from_numpy(memory[start : start + tensor.nbytes]).view(tensor.dtype).view(tensor.shape).copy_(tensor)


class Case:
    def __init__(self, seed):
        self.seed, self.network, self.optimizer = seed, draw_network(seed), OPTIMIZERS[seed % len(OPTIMIZERS)]
        self.module = self.network.module
        self.names = ["input"] * (not self.network.words) + [name for name, _ in self.module.named_parameters()]
        self.data, self.reference = functools.cache(self.data), functools.cache(self.reference)
        x, target = self.data(0)
        options = {"optimizer": self.optimizer(self.module.parameters()), "wrt": self.names}
        # The comparison below is the stricter one.
        self.graph = gradc.export(self.module, (x,), loss=F.mse_loss, target=target, check=False, **options)

    def data(self, draw):
        torch.manual_seed(self.seed * DRAWS_PAST_KINKS + draw)
        shape, words = self.network.shape, self.network.words
        x = torch.randint(words, shape) if words else torch.randn(shape)
        with torch.no_grad():
            return x, torch.randn_like(copy.deepcopy(self.module)(x)).contiguous()

    def reference(self, draw, dtype):
        module = copy.deepcopy(self.module).to(dtype)
        x, target = (each.to(dtype, copy=True) if each.is_floating_point() else each for each in self.data(draw))
        values = {"forward": module.eval()(x).detach()}
        wrt = [*([] if self.network.words else [x.requires_grad_()]), *module.parameters()]
        loss = F.mse_loss(module.train()(x), target)
        values |= self.named_gradients(loss.detach(), *torch.autograd.grad(loss, wrt))
        module.load_state_dict(self.module.state_dict())
        optimizer = self.optimizer(module.parameters())
        for step in range(STEPS):
            optimizer.zero_grad()
            loss = F.mse_loss(module(x.detach()), target)
            loss.backward()
            optimizer.step()
            values[f"loss of step {step}"] = loss.detach()
        return values | self.named_state(module.state_dict())

    def compiled(self, model, draw, threads):
        x, target = (against_guard_page(each, at_end=threads != 2) for each in self.data(draw))
        model.set_threads(threads)
        model.reset()
        values = {"forward": model.forward(x)} | self.named_gradients(*model.gradients(x, target))
        model.reset()
        values |= {f"loss of step {step}": model.train_step(x, target) for step in range(STEPS)}
        return values | self.named_state(model.state_dict())

    def named_gradients(self, loss, *gradients):
        return {"loss": loss} | {f"gradient of {name}": x for name, x in zip(self.names, gradients, strict=True)}

    def named_state(self, state):
        return {f"change of {name}": x.double() - self.module.state_dict()[name] for name, x in state.items()}

    def differences(self, got, draw):
        want = self.reference(draw, torch.float64)
        for name, exact in want.items():
            # What is zero in exact arithmetic, such as a bias's gradient before a norm, is judged by its kind's size.
            kind = [x for other, x in want.items() if other.split()[0] == name.split()[0] and x.ndim == 1]
            allowed = TOLERANCE * max([exact.abs().max(), *(0.01 * x.abs().max() for x in kind)])
            if name.startswith("change"):
                allowed += STEPS * 2**-23 * self.module.state_dict()[name.split()[-1]].abs().max()
            error = (got[name] - exact).abs().max()
            # In an ill-conditioned network, PyTorch's own float32 is the measure.
            if (
                not error <= allowed
                and not error <= 10 * (self.reference(draw, torch.float32)[name] - exact).abs().max()
            ):
                yield f"{name} is off by {error:.3g}, where {allowed:.3g} is allowed"

    def fault(self, cpu):
        model = self.graph.compile(cpu=cpu)
        alone, *threaded = (self.compiled(model, 0, threads) for threads in THREADS)
        for name, value in alone.items():
            if not all(value.numpy().tobytes() == other[name].numpy().tobytes() for other in threaded):
                return f"{name} depends on the number of threads"
        first = next(self.differences(alone, 0), None)
        # Rounding may put an element on the other side of a kink. That goes away with other data, and a fault does not.
        if first and self.network.has_kinks and not first.startswith(("forward", "loss is")):
            draws = range(1, DRAWS_PAST_KINKS)
            return first if all(any(self.differences(self.compiled(model, n, 1), n)) for n in draws) else None
        return first


def faults(seed):
    case = Case(seed)
    found = [f"{cpu}: {fault}" for cpu in INSTRUCTION_SETS.values() if (fault := case.fault(cpu))]
    return "\n".join([*found, f"seed {seed}, on {case.network.shape}: {case.module}"]) if found else ""


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.usefixtures("gradc")
def test_a_random_module_agrees_with_pytorch(seed):
    report = faults(seed)
    assert not report, report


if __name__ == "__main__":
    torch.set_num_threads(1)
    seeds, failed = range(int(sys.argv[1]), int(sys.argv[2])), 0
    for seed in seeds:
        # The number comes first, since a read of a guard page ends the process.
        print(f"seed {seed}: ", end="", flush=True)
        with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
            try:
                report = faults(seed)
            except Exception:
                report = traceback.format_exc()
        failed += bool(report)
        print(f"FAILED\n{report}" if report else "ok")
    print(f"{failed} of {len(seeds)} modules failed on {', '.join(INSTRUCTION_SETS.values())}")
    sys.exit(failed > 0)
