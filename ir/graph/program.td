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
                       OptionalAttr<ElementsAttr>:$initial, OptionalAttr<FlatSymbolRefAttr>:$like);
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
  let description = [{
    `inputs` names the block's arguments, and `outputs` what it yields. Its name means nothing to the passes, which go
    by the rest: who calls it, whether it runs in `training` mode, whether its first output is the `loss`, and whether it
    applies the `optimizer`. ir/graph/entries.h has the presets.

    A module may hold an entry point once for each combination of the sizes of its dims, all over the same state. Those
    for the largest sizes, which `graph.dim` gives, come first, and each of the others has its `sizes`. If the samples
    of a call are independent, `rows` has the dim that counts them, and then their axis in each input and output, or -1.
    If that was tried in vain, `why_fixed` has the reason.
  }];
  let arguments = (ins StrAttr:$name, StrArrayAttr:$inputs, StrArrayAttr:$outputs, OptionalAttr<Caller>:$caller,
                       UnitAttr:$training, UnitAttr:$loss, UnitAttr:$optimizer, OptionalAttr<DenseI64ArrayAttr>:$sizes,
                       OptionalAttr<DenseI64ArrayAttr>:$rows, OptionalAttr<StrAttr>:$why_fixed);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $name $inputs `->` $outputs (`for` $caller^)? (`training` $training^)? (`loss` $loss^)? (`optimizer` $optimizer^)?
    attr-dict-with-keyword $region
  }];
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

def AssertOp : GraphOp<"assert", "Fails the call with `message` unless `holds` is true"> {
  let arguments = (ins 0DTensorOf<[I1]>:$holds, StrAttr:$message);
  let assemblyFormat = "$holds `,` $message attr-dict `:` type($holds)";
}
