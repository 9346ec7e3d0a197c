def AxesAttr : KernelAttr<"Axes", "axes", "Makes an op a root of its kernel"> {
  let description = "It has the kernel's axis for each dimension that the op iterates over, or -1 where the size is 1.";
  let parameters = (ins Integers:$axes);
}

def RematerializedAttr : KernelAttr<"Rematerialized", "rematerialized", "On an op that is there to run late"> {
  let description = "It computes a value again so that the first need not be kept, and so it joins no other kernel.";
  let assemblyFormat = ?;
}

def NumberAttr : KernelAttr<"Number", "number", "A kernel's place in the run order of its entry point"> {
  let description = "A parallel loop counts as one kernel.";
  let parameters = (ins "int64_t":$number);
}

def UnfusedAttr : KernelAttr<"Unfused", "unfused", "For each operand, why the kernel that computes it is another"> {
  let parameters = (ins "::mlir::ArrayAttr":$reasons);
}
