#ifndef GRADC_DIALECT_BASE
#define GRADC_DIALECT_BASE

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def GraphDialect : Dialect {
  let name = "graph";
  let cppNamespace = "::gradc";
  let summary = "Static tensor graphs";
  let description = [{
    Shapes are static, and nothing broadcasts or converts by itself. `ui8` and `i1` are unsigned; the other integers are
    signed, and wrap.
  }];
  let hasConstantMaterializer = 1;
}

def FloatElement : AnyTypeOf<[F32, F64, F16, BF16]>;
def IntegerElement : AnyTypeOf<[I1, I8, UI8, I16, I32, I64]>;
def GraphTensor : StaticShapeTensorOf<[FloatElement, IntegerElement]>;
def FloatTensor : StaticShapeTensorOf<[FloatElement]>;
def IntegerTensor : StaticShapeTensorOf<[IntegerElement]>;
def PositionTensor : StaticShapeTensorOf<[I32, I64]>;
def BoolTensor : StaticShapeTensorOf<[I1]>;

def DenseAttr : ElementsAttrBase<CPred<"::llvm::isa<::mlir::DenseIntOrFPElementsAttr>($_self)">, "dense elements"> {
  let storageType = "::mlir::DenseElementsAttr";
  let returnType = storageType;
  let convertFromStorage = "$_self";
}

class GraphEnum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary, !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::gradc";
}
def Predicate : GraphEnum<"Predicate", "a comparison", ["eq", "ne", "lt", "le", "gt", "ge"]>;
def Combiner : GraphEnum<"Combiner", "how two elements become one", ["add", "mul", "max", "min", "replace"]>;
// In the order of abi::Role. Derived state is the compiler's own, and users never see it.
def Role : GraphEnum<"Role", "what state is for", ["parameter", "frozen", "buffer", "optimizer", "random", "derived"]>;

// A user calls every entry point that has none of these.
def Caller : GraphEnum<"Caller", "what calls an entry point", ["trainer", "reset", "refresh"]>;

class GraphInterface<string name> : OpInterface<name> {
  let cppNamespace = "::gradc";
}

def Composite : GraphInterface<"Composite"> {
  let description = "An op that stays whole for autodiff, and then makes way for simpler ones.";
  let methods = [InterfaceMethod<"Builds the same result from simpler ops.", "::gradc::Tensor", "decompose">];
}

def View : GraphInterface<"View"> {
  let description = "An op that only renumbers the elements of its one operand.";
  let methods = [InterfaceMethod<"Where in the operand the result's element at `index` is.",
      "::gradc::Indices", "operandIndex", (ins "::gradc::IndexSpace &":$space, "const ::gradc::Indices &":$index)>];
}

class GraphTrait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::gradc";
}
// Each element of the result depends on the same element of each operand.
def Pointwise : TraitList<[GraphTrait<"Pointwise">, SameOperandsAndResultShape]>;
// Dearer to compute again than to load.
def Costly : GraphTrait<"Costly">;

def HasDecomposition : DeclareOpInterfaceMethods<Composite>;

class GraphOp<string mnemonic, string text, list<Trait> traits = []> : Op<GraphDialect, mnemonic, traits> {
  let summary = text;
}

// An op with one result and no effects. In a rule, `result()` and `operand(i)` give its values as Tensors.
class ValueOp<string mnemonic, string text, list<Trait> traits = []> : GraphOp<mnemonic, text, traits # [Pure]> {
  let results = (outs GraphTensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = [{
    ::gradc::Tensor result() { return getOperation()->getResult(0); }
    ::gradc::Tensor operand(unsigned i = 0) { return getOperation()->getOperand(i); }
  }];
}

// An op whose operands and result have one type.
class SameTypeOp<string mnemonic, string text, list<Trait> traits = []>
    : ValueOp<mnemonic, text, traits # [SameOperandsAndResultType]> {
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

#endif
