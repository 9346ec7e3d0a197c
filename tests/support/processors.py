"""The values of --cpu with which generated code is tested on this machine."""

import platform
from pathlib import Path

INSTRUCTION_SETS = {"native": "native"}
MULTIPLIES_IN_BF16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
if platform.machine() == "x86_64":
    # No emulator in Debian runs AVX-512 in a process. Without it, its schedules are tested in AVX2's instructions.
    has_avx512 = "avx512vl" in Path("/proc/cpuinfo").read_text()
    INSTRUCTION_SETS = {"v2": "x86-64-v2", "v3": "x86-64-v3", "v4": "x86-64-v4" if has_avx512 else "x86-64-v4-on-v3"}
