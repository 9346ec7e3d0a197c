def LayoutAttr : KernelStruct<"Layout", "layout", "The order of a tensor's elements in memory"> {
  let description = [{
    `order` has the dimensions from the slowest to the fastest. With a `panel`, the fastest is cut into panels that wide,
    and each panel is stored whole. State may also have a single panel that is wider than the dimension.
  }];
  let parameters = (ins Integers:$order, Count<"0">:$panel);
}

def LayoutsAttr : KernelAttr<"Layouts", "layouts", "The layout of a state, or of each result of an op"> {
  let description = "Without it, tensors are row-major.";
  let parameters = (ins ArrayRefParameter<"LayoutAttr">:$layouts);
}

def OffsetsAttr : KernelAttr<"Offsets", "offsets", "Where a state is in the model's state, or each result in the arena"> {
  let description = "A result has -1 if it is empty, updates an operand in place, or is yielded into its caller's memory.";
  let parameters = (ins Integers:$offsets);
}

def DoubleBuffersAttr : KernelAttr<"DoubleBuffers", "double_buffers", "A second offset for each value that a loop carries"> {
  let description = "The steps go back and forth between it and the loop's result.";
  let parameters = (ins Integers:$offsets);
}

def ArenaAttr : KernelStruct<"Arena", "arena", "The working memory of an entry point, or of a parallel loop's step"> {
  let parameters = (ins "int64_t":$bytes);
}

def StateSizeAttr : KernelStruct<"StateSize", "state_size", "The size of a module's state"> {
  let description = "Its first `own_bytes` are random or written by inference. Models can share all the rest.";
  let parameters = (ins "int64_t":$bytes, "int64_t":$own_bytes);
}
