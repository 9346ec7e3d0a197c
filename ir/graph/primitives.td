def ConstantOp : ValueOp<"constant", "A tensor known at compile time",
                         [ConstantLike, AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins DenseAttr:$value);
  let assemblyFormat = "attr-dict $value";
  let hasFolder = 1;
}

def MappedOp : ValueOp<"mapped", "A constant whose elements stay in their file", [AllTypesMatch<["value", "result"]>]> {
  let description = "It lives only until the entry points are cut from the model, and is usually the start of a state.";
  let arguments = (ins ElementsAttr:$value);
  let assemblyFormat = "attr-dict $value";
}

let hasVerifier = 1 in {

def IotaOp : ValueOp<"iota", "Each element's index along `dim`"> {
  let arguments = (ins I64Attr:$dim);
  let results = (outs PositionTensor:$result);
  let assemblyFormat = "$dim attr-dict `:` type($result)";
}

def ConcatOp : ValueOp<"concat", "Joins along `dim`", [SameOperandsAndResultElementType]> {
  let arguments = (ins Variadic<GraphTensor>:$inputs, I64Attr:$dim);
  let assemblyFormat = "$inputs `along` $dim attr-dict `:` functional-type(operands, results)";
  let hasFolder = 1;
}

def ReduceOp : ValueOp<"reduce", "Combines along `dims`, which rise, and drops them",
                       [SameOperandsAndResultElementType]> {
  let description = "The order of combining depends on the shape and the target, never on the number of threads.";
  let arguments = (ins Combiner:$combiner, GraphTensor:$input, DenseI64ArrayAttr:$dims);
  let assemblyFormat = "$combiner $input $dims attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def ScanOp : SameTypeOp<"scan", "Combines each element with all before it along `dim`"> {
  let arguments = (ins Combiner:$combiner, GraphTensor:$input, I64Attr:$dim);
  let assemblyFormat = "$combiner $input `along` $dim attr-dict `:` type($result)";
}

def ContractOp : ValueOp<"contract", "A sum of products", [SameOperandsAndResultElementType]> {
  let description = [{
    `equation` is in einsum's notation, as in "mk,kn->mn". Each letter stands in at least two of its three parts, and
    at most once in each.
  }];
  let arguments = (ins StrAttr:$equation, GraphTensor:$lhs, GraphTensor:$rhs);
  let assemblyFormat = "$equation $lhs `,` $rhs attr-dict `:` functional-type(operands, results)";
}

def GatherOp : ValueOp<"gather", "Looks elements up", [AllElementTypesMatch<["input", "result"]>]> {
  let description = [{
    For each dimension of `input`, `dims` holds the result dimension of the same size that it follows, or -1 if the next
    of `indices` picks along it. `indices` have the result's shape. An index out of range is clamped, so put a
    `graph.check` before it.
  }];
  let arguments = (ins GraphTensor:$input, Variadic<PositionTensor>:$indices, DenseI64ArrayAttr:$dims);
  let assemblyFormat = "$input `[` $indices `]` $dims attr-dict `:` functional-type(operands, results)";
}

def ScatterOp : ValueOp<"scatter", "`base`, with each update combined into the element that a gather would read",
                        [AllTypesMatch<["base", "result"]>, AllElementTypesMatch<["base", "updates"]>]> {
  let description = "`indices` and `dims` are those of a gather that gives `updates`. Updates apply in row-major order.";
  let arguments = (ins Combiner:$combiner, GraphTensor:$base, GraphTensor:$updates, Variadic<PositionTensor>:$indices,
                       DenseI64ArrayAttr:$dims);
  let assemblyFormat = [{
    $combiner $updates `into` $base `[` $indices `]` $dims attr-dict `:` functional-type(operands, results)
  }];
}

def GradOp : GraphOp<"grad", "The gradient of `output`, weighted by `seed`, for each of `inputs`",
                     [Pure, AllTypesMatch<["output", "seed"]>]> {
  let description = [{
    A forward-mode derivative is built as the gradient of a gradient, for that one's seed. The outer of the two has
    `forward_mode`, and its seed is the tangent.
  }];
  let arguments = (ins FloatTensor:$output, FloatTensor:$seed, Variadic<FloatTensor>:$inputs, UnitAttr:$forward_mode);
  let results = (outs Variadic<FloatTensor>:$gradients);
  let assemblyFormat = "$output `,` $seed `wrt` $inputs attr-dict `:` functional-type(operands, results)";
}

def JacobianOp : ValueOp<"jacobian", "The derivative of each element of `output` for each element of `input`",
                         [AllElementTypesMatch<["input", "result"]>]> {
  let description = [{
    The result has the dimensions of `output`, then those of `input`. The first `batch_dims` of both number samples, and
    stand only once: each sample of `output` is differentiated for the same sample of `input`.
  }];
  let arguments = (ins FloatTensor:$output, FloatTensor:$input, I64Attr:$batch_dims);
  let assemblyFormat = "$output `wrt` $input `batch_dims` $batch_dims attr-dict `:` functional-type(operands, results)";
}

} // hasVerifier

def DetachOp : SameTypeOp<"detach", "`input`, with no gradient", [HasDecomposition]> {
  let arguments = (ins GraphTensor:$input);
}

def SurrogateOp : SameTypeOp<"surrogate", "`value`, with the gradient of `proxy`", [HasDecomposition]> {
  let arguments = (ins FloatTensor:$value, FloatTensor:$proxy);
}

def ModeOp : SameTypeOp<"mode", "`training` in an entry point that trains, and `evaluating` in the others"> {
  let description = "It lives only until the entry points are cut from the model.";
  let arguments = (ins GraphTensor:$training, GraphTensor:$evaluating);
}
