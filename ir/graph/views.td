class ViewOp<string mnemonic, string text, dag attributes, string format>
    : ValueOp<mnemonic, text, [DeclareOpInterfaceMethods<View>, SameOperandsAndResultElementType]> {
  let arguments = !con((ins GraphTensor:$input), attributes);
  let assemblyFormat = "$input " # format # " attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def BroadcastOp : ViewOp<"broadcast", "Repeats along new dimensions", (ins DenseI64ArrayAttr:$dims), "$dims"> {
  let description = "`dims`, in rising order, gives the place of each operand dimension in the result. Sizes are kept.";
}

def TransposeOp : ViewOp<"transpose", "Result dimension i is operand dimension `permutation[i]`",
                         (ins DenseI64ArrayAttr:$permutation), "$permutation">;

def ReshapeOp : ViewOp<"reshape", "The same elements in the same row-major order", (ins), "">;

def SliceOp : ViewOp<"slice", "result[i] = input[start + i * step] in each dimension; a step may be negative",
                     (ins DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps), "`from` $starts `by` $steps">;

def PadOp : ViewOp<"pad", "result[start + i * step] = input[i] in each dimension, and `fill` elsewhere",
                   (ins DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps, TypedAttrInterface:$fill),
                   "`from` $starts `by` $steps `with` `(` $fill `)`">;

def WindowOp : ViewOp<"window", "result[.., i, .., k] = input[.., i * stride + k * dilation, ..]",
                      (ins I64Attr:$dim, I64Attr:$stride, I64Attr:$dilation),
                      "`along` $dim `stride` $stride `dilation` $dilation"> {
  let description = "Windows along `dim`, each laid along a new last dimension. Pooling and convolution read this view.";
}
