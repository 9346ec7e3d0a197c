// Ops whose gradient must see them whole. Their decompositions are in ir/ops/decompositions.cpp.

class FunctionOp<string mnemonic, string text, dag operands = (ins FloatTensor:$input)>
    : SameTypeOp<mnemonic, text, [HasDecomposition]> {
  let arguments = operands;
}

def ReluOp : FunctionOp<"relu", "max(x, 0), whose slope at zero is zero">;
def SigmoidOp : FunctionOp<"sigmoid", "1 / (1 + e^-x)">;
def SoftplusOp : FunctionOp<"softplus", "log(1 + e^x)">;
def NormalOp : FunctionOp<"normal", "The normal distribution's function">;
def GeluOp : FunctionOp<"gelu", "x times the normal distribution's function of x">;
def AsinOp : FunctionOp<"asin", "The inverse sine">;
def AcosOp : FunctionOp<"acos", "The inverse cosine">;
def SinhOp : FunctionOp<"sinh", "The hyperbolic sine">;
def CoshOp : FunctionOp<"cosh", "The hyperbolic cosine">;
def AsinhOp : FunctionOp<"asinh", "The inverse hyperbolic sine">;
def AcoshOp : FunctionOp<"acosh", "The inverse hyperbolic cosine">;
def AtanhOp : FunctionOp<"atanh", "The inverse hyperbolic tangent">;
def HypotOp : FunctionOp<"hypot", "sqrt(a^2 + b^2)", (ins FloatTensor:$lhs, FloatTensor:$rhs)>;
def LogAddExpOp : FunctionOp<"logaddexp", "log(e^a + e^b)", (ins FloatTensor:$lhs, FloatTensor:$rhs)>;

// In the ops below, `dims` rise.
let hasVerifier = 1 in {

class RowOp<string mnemonic, string text, dag more = (ins)>
    : FunctionOp<mnemonic, text, !con((ins FloatTensor:$input, DenseI64ArrayAttr:$dims), more)> {
  let assemblyFormat = "$input $dims attr-dict `:` type($result)";
}

def SoftmaxOp : RowOp<"softmax", "e^x, scaled to sum to 1 over `dims`">;
def LogSoftmaxOp : RowOp<"log_softmax", "The logarithm of softmax">;
def StandardizeOp : RowOp<"standardize", "(x - mean) / sqrt(variance + eps) over `dims`", (ins F64Attr:$eps)>;

class ReducingOp<string mnemonic, string text, dag operands = (ins FloatTensor:$input, DenseI64ArrayAttr:$dims)>
    : ValueOp<mnemonic, text, [HasDecomposition, AllElementTypesMatch<["input", "result"]>]> {
  let arguments = operands;
  let assemblyFormat = "operands $dims attr-dict `:` functional-type(operands, results)";
}

def LogSumExpOp : ReducingOp<"logsumexp", "log(sum(e^x)) over `dims`">;
def NormOp : ReducingOp<"norm", "sqrt(sum(x^2)) over `dims`, whose gradient at zero is zero">;
def CrossEntropyOp : ReducingOp<"cross_entropy", "Minus the log_softmax at `target` along the one of `dims`",
                                (ins FloatTensor:$input, PositionTensor:$target, DenseI64ArrayAttr:$dims)>;
def ExtremeOp : ReducingOp<"extreme", "A reduction by max or min whose gradient goes to the first of a tie",
                           (ins Combiner:$combiner, GraphTensor:$input, DenseI64ArrayAttr:$dims)> {
  let assemblyFormat = "$combiner $input $dims attr-dict `:` functional-type(operands, results)";
}

def ConvolveOp : ValueOp<"convolve", "Convolution, or its transpose",
                         [HasDecomposition, SameOperandsAndResultElementType]> {
  let description = [{
    The layouts are PyTorch's. Along each spatial dimension, element j of `input` is laid at `start + j * spacing` among
    zeros, and the result's element i is the sum over k of `weight[k]` times what lies at `i * stride + k * dilation`.
  }];
  let arguments = (ins GraphTensor:$input, GraphTensor:$weight, DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$spacings,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations, I64Attr:$groups);
}

} // hasVerifier
