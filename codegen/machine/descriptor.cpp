#include "codegen/machine/descriptor.h"

#include "passes/pipeline.h"
#include "version.h"

#include "llvm/IR/Constants.h"

using namespace llvm;

namespace gradc::machine {
namespace {

/// Each method mirrors a struct of runtime/abi.h, field by field.
class Describer {
public:
  explicit Describer(Module &code) : code(code), context(code.getContext()) {}

  Constant *program(mlir::ModuleOp planned, const Loops &loops, const Target &target) {
    return record({
        text(nameOf(planned)),
        text(compilerVersion),
        text(target.cpu),
        list(planned.getOps<DimOp>(), [&](DimOp dim) { return record({text(dim.getName()), number(dim.getSize())}); }),
        list(planned.getOps<InputOp>(), [&](InputOp input) { return tensor({input.getName(), typeOf(input)}); }),
        list(visibleStates(planned), [&](StateOp op) { return state(op); }),
        list(signaturesOf(planned), [&](const Signature &signature) { return entry(signature); }),
        function(initializeEntry),
        list(loops.checks, [&](StringRef message) { return text(message); }),
        number(stateBytes(planned)),
        number(loops.arenaBytes),
        number(loops.scratchBytes),
        number(loops.parallel),
    });
  }

  Constant *gpuCode(const GpuCode &device) {
    auto kernel = [&](const cuda::Kernel &one) {
      return record({text(one.name), number(one.blocks), number(cuda::blockThreads), number(one.sharedBytes),
                     number(one.buffers)});
    };
    return record({text(device.ptx), number(device.gpu.architecture), list(device.kernels, kernel),
                   bytes({device.tables.data(), device.tables.size()}), number(cuda::tablesOffset)});
  }

private:
  template <typename Op>
  static mlir::RankedTensorType typeOf(Op op) {
    return cast<mlir::RankedTensorType>(op.getTypeAttr().getValue());
  }

  Constant *tensor(const NamedTensor &tensor) {
    return record({text(tensor.name), number(dtypeOf(tensor.type)), numbers(tensor.type.getShape())});
  }

  Constant *state(StateOp op) {
    StatePlace place = placeOfState(op);
    return record({tensor({op.getSymName(), typeOf(op)}), number(op.getRole()), number(place.offset),
                   numbers(place.extents), numbers(place.strides)->getAggregateElement(0U),
                   initial(op.getInitialAttr())});
  }

  Constant *initial(mlir::DenseElementsAttr value) {
    if (!value || value.empty())
      return bytes({});
    if (!value.getElementType().isInteger(1))
      return bytes(value.getRawData());
    auto flags = value.getValues<bool>();
    return bytes(SmallVector<char>(flags.begin(), value.isSplat() ? std::next(flags.begin()) : flags.end()));
  }

  Constant *entry(const Signature &signature) {
    auto each = [&](const NamedTensor &item) { return tensor(item); };
    return record(
        {text(signature.name), list(signature.inputs, each), list(signature.outputs, each), function(signature.name)});
  }

  Constant *function(StringRef entry) {
    Constant *found = code.getFunction(entryFunction(entry));
    return found ? found : null();
  }

  template <typename Range, typename Describe>
  Constant *list(Range &&range, Describe describe) {
    SmallVector<Constant *> items = map_to_vector(range, describe);
    return record({items.empty() ? null() : pointerTo(record(items)), number(items.size())});
  }
  Constant *numbers(Dims values) {
    return list(values, [&](int64_t value) { return number(value); });
  }
  Constant *bytes(ArrayRef<char> data) {
    return record({data.empty() ? null() : pointerTo(ConstantDataArray::get(context, data)), number(data.size())});
  }
  Constant *text(StringRef value) { return pointerTo(ConstantDataArray::getString(context, value)); }
  Constant *record(ArrayRef<Constant *> fields) { return ConstantStruct::getAnon(context, fields); }
  Constant *null() { return ConstantPointerNull::get(PointerType::getUnqual(context)); }
  template <typename T>
  Constant *number(T value) {
    return ConstantInt::getSigned(Type::getInt64Ty(context), static_cast<int64_t>(value));
  }

  Constant *pointerTo(Constant *value) {
    GlobalVariable *&global = globals[value];
    if (!global) {
      global = new GlobalVariable(code, value->getType(), /*isConstant=*/true, GlobalValue::PrivateLinkage, value);
      global->setAlignment(Align(isa<StructType>(value->getType()) ? 8 : 1));
    }
    return global;
  }

  Module &code;
  LLVMContext &context;
  DenseMap<Constant *, GlobalVariable *> globals;
};

SmallVector<NamedTensor> named(mlir::ArrayAttr names, mlir::TypeRange types) {
  SmallVector<NamedTensor> tensors;
  for (auto [name, type] : zip_equal(names.getAsValueRange<mlir::StringAttr>(), types))
    tensors.push_back({name, cast<mlir::RankedTensorType>(type)});
  return tensors;
}

void define(Module &code, StringRef name, Constant *value) {
  auto *global = cast<GlobalVariable>(code.getOrInsertGlobal(name, value->getType()));
  global->setInitializer(value);
  global->setConstant(true);
}

} // namespace

std::vector<Signature> signaturesOf(mlir::ModuleOp graph) {
  std::vector<Signature> signatures;
  for (EntryOp entry : graph.getOps<EntryOp>()) {
    mlir::Block &body = entry.getRegion().front();
    if (!isInternal(entry))
      signatures.push_back({entry.getName(), named(entry.getInputs(), body.getArgumentTypes()),
                            named(entry.getOutputs(), body.getTerminator()->getOperandTypes())});
  }
  return signatures;
}

StringRef nameOf(mlir::ModuleOp graph) { return graph.getName().value_or("model"); }

void describe(Module &code, mlir::ModuleOp planned, const Loops &loops, const Target &target) {
  define(code, programSymbol, Describer(code).program(planned, loops, target));
}

void describe(Module &code, const GpuCode &gpuCode) { define(code, gpuCodeSymbol, Describer(code).gpuCode(gpuCode)); }

} // namespace gradc::machine
