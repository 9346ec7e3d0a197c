// How a kernel's loops are tiled, vectorised and shared out. The axes are those of its `Nest` (ir/analysis/nest.h).
// A list of sizes along some loops ends at the innermost. The loops before its start are taken one step at a time.

def Packing : KernelEnum<"Packing", "how a panel gets into scratch memory", ["none", "copy", "transpose"]>;
def Dot : KernelEnum<"Dot", "the instruction that multiplies", ["fma", "bf16", "f16", "tf32"]>;
def LaunchKind : KernelEnum<"LaunchKind", "how kernels share a grid", ["side_by_side", "one_block", "steps"]>;

def GemmScheduleAttr : KernelStruct<"GemmSchedule", "gemm", "A contraction on a CPU"> {
  let description = "`GemmTiling` in ir/kernel/tiling.h explains the fields.";
  let parameters = (ins Integers:$tile, "int64_t":$panel, Integers:$block, "int64_t":$lanes,
                        EnumParameter<Packing>:$packing, EnumParameter<Dot>:$dot, "int64_t":$tasks, Count<"1">:$groups,
                        Count<"1">:$chunks, Count<"0">:$group_place, Flag:$prefetch_weights, Flag:$prefetch_epilogue,
                        Flag:$epilogue_in_registers);
}

def LoopScheduleAttr : KernelStruct<"LoopSchedule", "loops", "Any other kernel on a CPU"> {
  let description = "`LoopTiling` in ir/kernel/tiling.h explains the fields.";
  let parameters = (ins Integers:$outer, Integers:$inner, Count<"-1">:$vector_axis, Count<"1">:$width, Integers:$task,
                        "int64_t":$tasks, Count<"1">:$group, Count<"-1">:$jam_axis, Count<"1">:$jam,
                        Count<"0">:$unrolled, Count<"-1">:$prefetch_pass, Count<"0">:$transposes_up_to,
                        Flag:$interchanged);
}

def GpuGemmScheduleAttr : KernelStruct<"GpuGemmSchedule", "gpu_gemm", "A contraction on a GPU"> {
  let description = "A block takes a tile of `rows` by `columns`, and `depth` steps of the sum at a time.";
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "int64_t":$depth, EnumParameter<Dot>:$dot,
                        "int64_t":$blocks);
}

def GpuTransposeScheduleAttr : KernelStruct<"GpuTransposeSchedule", "gpu_transpose", "A transposing map on a GPU"> {
  let description = "The nodes in `loads` run along the axis `read`, and go through shared memory to run along `written`.";
  let parameters = (ins "int64_t":$written, "int64_t":$read, Integers:$loads, "int64_t":$blocks);
}

def GpuLoopScheduleAttr : KernelStruct<"GpuLoopSchedule", "gpu_loops", "Any other kernel on a GPU"> {
  let description = [{
    A `team` of threads takes each point of the outer axes. Neighbouring threads go along `fast_axis`, `width` points
    each. With `resident`, their share of the inner axes stays in registers. A scatter's destinations have `owners`.
  }];
  let parameters = (ins Count<"-1">:$fast_axis, Count<"1">:$width, Count<"1">:$team, Count<"1">:$owners, Flag:$resident,
                        "int64_t":$blocks);
}

def AnySchedule : AnyAttrOf<[GemmScheduleAttr, LoopScheduleAttr, GpuGemmScheduleAttr, GpuTransposeScheduleAttr,
                             GpuLoopScheduleAttr]>;

def LaunchAttr : KernelAttr<"Launch", "launch", "The GPU launch of a kernel or a loop, numbered within its block"> {
  let description = [{
    Kernels that do not depend on each other go `side_by_side` in one grid, a chain of tiny kernels and loops runs in
    `one_block`, and a parallel loop has a block for each of its `steps`. A loop without a launch runs on the host.
  }];
  let parameters = (ins "int64_t":$number, EnumParameter<LaunchKind>:$kind);
}
