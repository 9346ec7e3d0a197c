def DimOp : GraphOp<"dim", "The size that a named dim was compiled for", [HasParent<"::mlir::ModuleOp">]> {
  let arguments = (ins StrAttr:$name, I64Attr:$size);
  let assemblyFormat = "$name `=` $size attr-dict";
}

def InputOp : GraphOp<"input", "An input of the graph", [HasParent<"::mlir::ModuleOp">]> {
  let arguments = (ins StrAttr:$name, TypeAttrOf<GraphTensor>:$type);
  let assemblyFormat = "$name `:` $type attr-dict";
}

def StateOp : GraphOp<"state", "A tensor that lasts from call to call", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let description = [{
    It starts as `initial`, or as zeros, until the entry point `initialize` writes it. `like` names the parameter whose
    layout it shares, for the optimizer's state.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Role:$role, TypeAttrOf<GraphTensor>:$type,
                       OptionalAttr<DenseAttr>:$initial, OptionalAttr<FlatSymbolRefAttr>:$like);
  let assemblyFormat = "$role $sym_name `:` $type (`like` $like^)? (`=` $initial^)? attr-dict";
  let hasVerifier = 1;
}

def ReadOp : ValueOp<"read", "The state as it was when the call began",
                     [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = (ins FlatSymbolRefAttr:$state);
  let assemblyFormat = "$state attr-dict `:` type($result)";
}

def WriteOp : GraphOp<"write", "Replaces the state when the call ends, if no check has failed",
                      [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = (ins GraphTensor:$value, FlatSymbolRefAttr:$state);
  let assemblyFormat = "$value `to` $state attr-dict `:` type($value)";
}

def EntryOp : GraphOp<"entry", "An entry point", [IsolatedFromAbove, SingleBlock, HasParent<"::mlir::ModuleOp">]> {
  let description = "`inputs` names the block's arguments, and `outputs` what it yields.";
  let arguments = (ins StrAttr:$name, StrArrayAttr:$inputs, StrArrayAttr:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$name $inputs `->` $outputs attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def YieldOp : GraphOp<"yield", "The results of a region", [Pure, Terminator]> {
  let arguments = (ins Variadic<GraphTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

// The ops below are made by passes, on the way to kernels.

def EmptyOp : GraphOp<"empty", "Memory that inserts will fill", [MemoryEffects<[MemAlloc]>]> {
  let results = (outs GraphTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def CopyOp : GraphOp<"copy", "`input`, in memory of its own", [MemoryEffects<[MemAlloc]>, SameOperandsAndResultType]> {
  let arguments = (ins GraphTensor:$input);
  let results = (outs GraphTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def InsertOp : ValueOp<"insert", "`base`, with the block at `starts` replaced by `piece`",
                       [AllTypesMatch<["base", "result"]>, AllElementTypesMatch<["base", "piece"]>]> {
  let arguments = (ins GraphTensor:$base, GraphTensor:$piece, DenseI64ArrayAttr:$starts);
  let assemblyFormat = "$piece `into` $base `at` $starts attr-dict `:` type($piece) `,` type($base)";
  let hasVerifier = 1;
}

def AssertOp : GraphOp<"assert", "Fails the call with `message` unless all of `holds` is true"> {
  let arguments = (ins BoolTensor:$holds, StrAttr:$message);
  let assemblyFormat = "$holds `,` $message attr-dict `:` type($holds)";
}

def KernelOp : GraphOp<"kernel", "Ops that run as one loop nest", [IsolatedFromAbove, SingleBlock]> {
  let description = [{
    The nest has an axis for each of `extents`. Those in `inner` are the ones that it reduces, scans or scatters along;
    each point of the others is independent work. A root op carries `axes`, which gives the axis of each dimension that
    it iterates over, or -1 for a dimension of size 1. Every other op is computed wherever it is read.
  }];
  let arguments = (ins Variadic<GraphTensor>:$inputs, DenseI64ArrayAttr:$extents, DenseI64ArrayAttr:$inner);
  let results = (outs Variadic<GraphTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $extents `inner` $inner `(` $inputs `)` attr-dict `:` functional-type(operands, results) $region
  }];
}
