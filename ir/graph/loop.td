def LoopOp : GraphOp<"loop", "Runs its body `count` times", [Pure, IsolatedFromAbove, SingleBlock]> {
  let description = [{
    The operands are the starts of `carried` values, then `scanned` sequences of length `count`, then invariants. The
    body takes the carried values, one slice of each sequence, and the invariants. It yields the next carried values,
    and then outputs. The results are the last carried values, and then each output stacked along a new first dimension.
    With `reverse`, the steps run from the last slice to the first. An output always lies at the index of its slice.

    The steps of a `parallel` loop may run at the same time, and each has an arena of its own. A `predicated` loop scans
    booleans first. It may skip a step whose boolean is false, and that step's outputs then hold any bits.
  }];
  let arguments = (ins Variadic<GraphTensor>:$inputs, I64Attr:$count, BoolAttr:$reverse, I64Attr:$carried,
                       I64Attr:$scanned, UnitAttr:$parallel, UnitAttr:$predicated);
  let results = (outs Variadic<GraphTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $count `reverse` $reverse `carried` $carried `scanned` $scanned `(` $inputs `)` attr-dict `:`
    functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::OperandRange getYielded() { return getBody()->getTerminator()->getOperands(); }
    /// Whether operand and block argument `i` are a sequence and its slice, or the same at each step.
    bool isScanned(size_t i) { return i >= getCarried() && !isInvariant(i); }
    bool isInvariant(size_t i) { return i >= getCarried() + getScanned(); }
  }];
}
