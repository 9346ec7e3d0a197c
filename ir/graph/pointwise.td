class UnaryOp<string mnemonic, string text, Type type, list<Trait> traits = []>
    : SameTypeOp<mnemonic, text, traits # [Pointwise]> {
  let arguments = (ins type:$input);
}
class MathOp<string mnemonic, string text> : UnaryOp<mnemonic, text, FloatTensor, [Costly]>;

def NegOp : UnaryOp<"neg", "-x", GraphTensor>;
def AbsOp : UnaryOp<"abs", "|x|", GraphTensor>;
def FloorOp : UnaryOp<"floor", "The nearest whole number at or below x", FloatTensor>;
def RoundOp : UnaryOp<"round", "The nearest whole number, ties to even", FloatTensor>;
def SqrtOp : MathOp<"sqrt", "The square root">;
def ExpOp : MathOp<"exp", "e^x">;
def Exp2Op : MathOp<"exp2", "2^x, exact for a whole x">;
def Expm1Op : MathOp<"expm1", "e^x - 1">;
def LogOp : MathOp<"log", "The natural logarithm">;
def Log2Op : MathOp<"log2", "The logarithm to base 2, exact at its powers">;
def Log10Op : MathOp<"log10", "The logarithm to base 10, exact at its powers">;
def Log1pOp : MathOp<"log1p", "log(1 + x)">;
def TanhOp : MathOp<"tanh", "The hyperbolic tangent">;
def ErfOp : MathOp<"erf", "The error function">;
def ErfcOp : MathOp<"erfc", "1 - erf(x)">;
def NormalTailOp : SameTypeOp<"normal_tail", "The normal distribution beyond |x|, over e^(-x^2 / 2)", [Pointwise, Costly]> {
  let description = "Only for decompositions: it is right only as far as that exponential is above zero.";
  let arguments = (ins FloatTensor:$input);
}
def SinOp : MathOp<"sin", "The sine">;
def CosOp : MathOp<"cos", "The cosine">;

class BinaryOp<string mnemonic, string text, Type type, list<Trait> traits = []>
    : SameTypeOp<mnemonic, text, traits # [Pointwise]> {
  let arguments = (ins type:$lhs, type:$rhs);
}

let hasFolder = 1 in {
def AddOp : BinaryOp<"add", "a + b", GraphTensor, [Commutative]>;
def SubOp : BinaryOp<"sub", "a - b", GraphTensor>;
def MulOp : BinaryOp<"mul", "a * b", GraphTensor, [Commutative]>;
def DivOp : BinaryOp<"div", "a / b. Integers truncate, and dividing them by zero does not trap",
                     GraphTensor, [Costly]>;
}
def RemOp : BinaryOp<"rem", "The remainder of a truncating division, as C's fmod", GraphTensor, [Costly]>;
def PowOp : BinaryOp<"pow", "a^b, as C's pow", FloatTensor, [Costly]>;
def Atan2Op : BinaryOp<"atan2", "The angle of the point (b, a)", FloatTensor, [Costly]>;
def CopySignOp : BinaryOp<"copysign", "|a| with the sign of b", FloatTensor>;
def MaxOp : BinaryOp<"max", "The larger, or NaN if either is", GraphTensor>;
def MinOp : BinaryOp<"min", "The smaller, or NaN if either is", GraphTensor>;
def AndOp : BinaryOp<"and", "Bitwise and", IntegerTensor, [Commutative]>;
def OrOp : BinaryOp<"or", "Bitwise or", IntegerTensor, [Commutative]>;
def XorOp : BinaryOp<"xor", "Bitwise exclusive or", IntegerTensor, [Commutative]>;
def ShiftLeftOp : BinaryOp<"shift_left", "a << b; a count out of range shifts all bits out", IntegerTensor>;
def ShiftRightOp : BinaryOp<"shift_right", "a >> b; a count out of range shifts all bits out", IntegerTensor>;

def CompareOp : ValueOp<"compare", "Compares; only `ne` holds for a NaN", [Pointwise, SameTypeOperands]> {
  let arguments = (ins Predicate:$predicate, GraphTensor:$lhs, GraphTensor:$rhs);
  let results = (outs BoolTensor:$result);
  let assemblyFormat = "$predicate $lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)";
}

def SelectOp : ValueOp<"select", "condition ? a : b",
                       [Pointwise, AllTypesMatch<["if_true", "if_false", "result"]>]> {
  let arguments = (ins BoolTensor:$condition, GraphTensor:$if_true, GraphTensor:$if_false);
  let assemblyFormat = "operands attr-dict `:` type($condition) `,` type($result)";
  let hasFolder = 1;
}

def CastOp : ValueOp<"cast", "Converts as PyTorch's `to` does", [Pointwise]> {
  let arguments = (ins GraphTensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def RandomOp : ValueOp<"random", "32 random bits that depend only on a key and a counter", [Pointwise, Costly]> {
  let arguments = (ins StaticShapeTensorOf<[I64]>:$key, PositionTensor:$counter);
  let results = (outs StaticShapeTensorOf<[I32]>:$result);
}

def CheckOp : ValueOp<"check", "`input`, but the call fails with `message` unless all of `holds` is true",
                      [AllTypesMatch<["input", "result"]>]> {
  let description = "A check counts only while something uses its result.";
  let arguments = (ins GraphTensor:$input, BoolTensor:$holds, StrAttr:$message);
  let assemblyFormat = "$input `,` $holds `,` $message attr-dict `:` type($input) `,` type($holds)";
  let hasFolder = 1;
}
