include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def KernelDialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::gradc";
  let summary = "What fusion, layout, memory planning and scheduling decide";
  let description = [{
    A `kernel.nest` holds ops of the graph dialect. An attribute that is attached to an op of another dialect stands
    under its own name, as in `kernel.axes = #kernel.axes<[0, 1]>`.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

class KernelAttr<string name, string word, string text> : AttrDef<KernelDialect, name> {
  let mnemonic = word;
  let summary = text;
  let assemblyFormat = "`<` params `>`";
}

class KernelStruct<string name, string word, string text> : KernelAttr<name, word, text> {
  let assemblyFormat = "`<` struct(params) `>`";
}

class KernelEnum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary, !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i>)> {
  let cppNamespace = "::gradc";
  let genSpecializedAttr = 0;
}

def Integers : ArrayRefParameter<"int64_t"> {
  let parser = "::gradc::parseIntegers($_parser)";
  let printer = "::gradc::printIntegers($_printer, $_self)";
}
class Count<string default> : DefaultValuedParameter<"int64_t", default>;
def Flag : DefaultValuedParameter<"bool", "false">;

include "ir/kernel/fusion.td"
include "ir/kernel/schedules.td"
include "ir/kernel/storage.td"

def KernelOp : Op<KernelDialect, "nest", [IsolatedFromAbove, SingleBlock]> {
  let summary = "Ops that run as one loop nest";
  let description = [{
    The nest has an axis for each of `extents`. Those in `inner` are the ones that it reduces, scans or scatters along;
    each point of the others is independent work. A root op carries `#kernel.axes`, and is computed once at each of its
    points. Every other op is computed wherever it is read. The vectors of a contraction run along `vector_axis`.
  }];
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$inputs, DenseI64ArrayAttr:$extents, DenseI64ArrayAttr:$inner,
                       OptionalAttr<I64Attr>:$vector_axis, OptionalAttr<AnySchedule>:$schedule);
  let results = (outs Variadic<AnyStaticShapeTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $extents `inner` $inner `(` $inputs `)` attr-dict `:` functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;
}
