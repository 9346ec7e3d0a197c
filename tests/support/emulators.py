"""Other processors, and a runner of graphs on them."""

import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from support.commands import call
from support.processors import INSTRUCTION_SETS
from support.runner import Results, Runner

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Machine:
    """Options for gradc and for clang, and the commands that link a program and start it."""

    options: list
    clang: list
    link: list
    start: list
    guarded: bool = False
    """Whether each input and output lies against a guard page."""


def cortex_m(cpu, board, hard_floats, flash=0, ram=0x21000000, ram_bytes=16 << 20, flash_bytes=256 << 10):
    triple = "arm-none-eabihf" if hard_floats else "arm-none-eabi"
    flags = [f"-mcpu={cpu}", f"-mfloat-abi={'hard' if hard_floats else 'soft'}"]
    memory = {"flash": flash, "flash_size": flash_bytes, "ram": ram, "ram_size": ram_bytes}
    link = ["arm-none-eabi-gcc", *flags, "--specs=picolibc.specs", "--oslib=semihost", "--crt0=semihost"]
    link += [f"-Wl,--defsym=__{name}={value}" for name, value in (memory | {"stack_size": ram_bytes // 4 // 8}).items()]
    start = ["qemu-system-arm", "-M", board, "-nodefaults", "-display", "none", "-semihosting", "-kernel"]
    return Machine(["--triple", triple, "--cpu", cpu], [f"--target={triple}", *flags, "-fshort-enums"], link, start)


AARCH64 = "--target=aarch64-linux-gnu"
MACHINES = {
    "aarch64": Machine(
        ["--triple", "aarch64-linux-gnu"], [AARCH64], ["clang-22", AARCH64, "-fuse-ld=lld", "-static"], ["qemu-aarch64"]
    ),
    "wasm32": Machine(
        ["--triple", "wasm32"],
        ["--target=wasm32"],
        ["wasm-ld-22", "--no-entry", "--export=main", "--allow-undefined"],
        ["node", ROOT / "tests/emulated/driver.mjs"],
    ),
    "cortex-m4": cortex_m("cortex-m4", "mps2-an386", hard_floats=True, flash_bytes=4 << 20),
    # No board with a Cortex-M0 has the memory for every case, but a Cortex-M3 runs its code.
    "cortex-m0": cortex_m("cortex-m0", "mps2-an385", hard_floats=False, flash_bytes=4 << 20),
}
GUARDED = {
    name: Machine(["--cpu", cpu], ["-DGUARD_PAGES", "-fPIC"], ["cc"], [], guarded=True)
    for name, cpu in INSTRUCTION_SETS.items()
}


def bytes_of(values, dtype):
    if dtype != "bfloat16":
        return np.array(values, dtype).tobytes()
    bits = np.array(values, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).tobytes()


def compile_driver(machine, path):
    flags = "-std=c++20", "-O1", "-ffreestanding", "-nostdlibinc", "-fno-exceptions", "-Wno-main", f"-I{ROOT}"
    call("clang-22", *machine.clang, *flags, "-c", ROOT / "tests/emulated/driver.cpp", "-o", path)
    return path


class EmulatedRunner(Runner):
    def __init__(self, gradc, folder, machine, driver):
        super().__init__(gradc, folder)
        self.machine, self.driver = machine, driver

    def attempt(self, graph, inputs, epochs=None):
        done = self.command("compile", graph, *self.machine.options, "--name=gradc", "--emit=object", "-o", "model.o")
        if done.returncode:
            return done
        libraries = [] if "wasm32" in self.machine.options else ["-lm"]
        call(*self.machine.link, self.driver, "model.o", *libraries, "-o", "program", cwd=self.folder)
        specs = graph.get("inputs", {}).items()
        data = b"".join(bytes_of(inputs[name], spec.get("dtype", "float32")) for name, spec in specs)
        for guards_end in range(1 + self.machine.guarded):
            (self.folder / "request").write_bytes(struct.pack("<qq", epochs or 0, guards_end) + data)
            (self.folder / "reply").write_bytes(b"")
            line = [*self.machine.start, "./program"]
            done = subprocess.run(line, cwd=self.folder, capture_output=True, text=True, timeout=300)
            if done.returncode:
                done.stderr += f"status {done.returncode}: " + (self.folder / "reply").read_text(errors="replace")
                break
        return done

    def saved(self):
        results, rest = Results(), (self.folder / "reply").read_bytes()
        while rest:
            name, dtype, rest = rest.split(b"\0", 2)
            rank, size = struct.unpack_from("<qq", rest)
            start = 8 * (2 + rank)
            results.add(name.decode(), dtype.decode(), struct.unpack(f"<{rank}q", rest[16:start]), rest[start:][:size])
            rest = rest[start + size :]
        return results
