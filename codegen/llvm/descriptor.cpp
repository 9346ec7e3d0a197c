#include "codegen/llvm/descriptor.h"

#include "codegen/llvm/features.h"
#include "ir/graph/mapped_elements.h"
#include "ir/graph/state_keys.h"
#include "ir/kernel/storage.h"
#include "runtime/cuda/abi.h"
#include "version.h"

#include "llvm/IR/Constants.h"

using namespace llvm;

namespace gradc::machine {
namespace {

/// Makes constants, each once. So the weights are stored once, however many programs refer to them.
class Constants {
public:
  explicit Constants(Module &code) : code(code), context(code.getContext()) {}

  template <typename Range, typename Describe>
  Constant *list(Range &&range, Describe describe) {
    SmallVector<Constant *> all;
    for (auto &&item : range)
      all.push_back(describe(item));
    return record({all.empty() ? null() : pointerTo(record(all)), number(all.size())});
  }
  /// A list without its size.
  template <typename Range, typename Describe>
  Constant *items(Range &&range, Describe describe) {
    return list(range, describe)->getAggregateElement(0U);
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

private:
  LLVMContext &context;
  DenseMap<Constant *, GlobalVariable *> globals;
};

/// Each method mirrors a struct of runtime/abi/abi.h, field by field.
class Describer : public Constants {
public:
  Describer(Module &code, ArrayRef<Build> builds, StringRef device, StringRef weightsFile, DeferredWeights *deferred)
      : Constants(code), builds(builds), device(device), weightsFile(weightsFile), deferred(deferred) {}

  Constant *program(const Build &build, Constant *fallback) {
    mlir::ModuleOp planned = build.planned;
    mlir::SymbolTable symbols(planned);
    int64_t arenaBytes = build.loops->arenaBytes, scratchBytes = build.loops->scratchBytes;
    std::vector<EntrySignature> signatures = specializationsOf(planned);
    Constant *entries = items(signatures, [&](const EntrySignature &one) { return entry(build, one, arenaBytes); });
    footprint = {std::max(footprint.bytes, abi::modelBytes(stateBytes(planned), arenaBytes, scratchBytes)),
                 std::max(footprint.sharedBytes, abi::modelBytes(ownBytes(planned), arenaBytes, scratchBytes))};
    return record({
        text(nameOf(planned)),
        text(compilerVersion),
        text(device.empty() ? StringRef(build.target.cpu) : device),
        text(join(map_range(builds, [](const Build &each) { return StringRef(each.target.cpu); }), " or ")),
        list(featuresOf(build.target),
             [&](const abi::Feature &need) { return record({text(need.name), number(need.word), number(need.bits)}); }),
        fallback ? pointerTo(fallback) : null(),
        dims(planned),
        list(planned.getOps<InputOp>(), [&](InputOp input) { return tensor({input.getName(), typeOf(input)}); }),
        list(visibleStates(planned), [&](StateOp op) { return state(symbols, op); }),
        record({entries, number(signaturesOf(planned).size())}),
        record({entries, number(signatures.size())}),
        function(build, presets::initialize.firstIn(planned)),
        function(build, presets::prepare.firstIn(planned)),
        weightsFile.empty() ? null() : text(weightsFile),
        list(build.loops->checks, [&](StringRef message) { return text(message); }),
        number(stateBytes(planned)),
        number(ownBytes(planned)),
        number(arenaBytes),
        number(scratchBytes),
        number(any_of(builds, [](const Build &each) { return each.loops->parallel; })),
        stateKeys(planned),
        drawnParameters(planned, symbols),
    });
  }

  Footprint footprint;

private:
  Constant *dims(mlir::ModuleOp planned) {
    size_t count = 0;
    return list(planned.getOps<DimOp>(), [&](DimOp dim) {
      return record({text(dim.getName()), number(dim.getSize()), numbers(sizesOf(planned, count++))});
    });
  }

  Constant *stateKeys(mlir::ModuleOp planned) {
    StringMap<int64_t> places;
    for (auto [place, state] : enumerate(visibleStates(planned)))
      places[state.getSymName()] = place;
    // `--inference` turns weights into constants.
    auto keys = filter_to_vector(stateKeysOf(planned), [&](auto key) { return places.contains(key.second); });
    return list(keys, [&](auto key) { return record({text(key.first), number(places[key.second])}); });
  }

  Constant *drawnParameters(mlir::ModuleOp planned, mlir::SymbolTable &symbols) {
    SetVector<StringRef> names;
    for (EntryOp entry : presets::initialize.allIn(planned))
      entry.walk([&](WriteOp write) {
        if (symbols.lookup<StateOp>(write.getState()).getRole() <= Role::frozen)
          names.insert(write.getState());
      });
    return list(names, [&](StringRef name) { return text(name); });
  }

  Constant *tensor(const NamedTensor &tensor) {
    return record({text(tensor.name), number(dtypeOf(tensor.type)), numbers(tensor.type.getShape())});
  }

  Constant *state(mlir::SymbolTable &symbols, StateOp op) {
    StatePlace place = placeOfState(symbols, op);
    return record({tensor({op.getSymName(), typeOf(op)}), number(op.getRole()), number(place.offset),
                   numbers(place.extents), numbers(place.strides)->getAggregateElement(0U), firstValue(op)});
  }

  Constant *firstValue(StateOp op) {
    SmallVector<char> room;
    ArrayRef<char> initial = firstBytes(op, room);
    if (!weightsFile.empty() && isExternal(op))
      return record({null(), number(initial.size())});
    if (!deferred || !isa_and_present<mlir::DenseResourceElementsAttr>(op.getInitialAttr()))
      return bytes(initial);
    Constant *&place = deferredPlaces[initial.data()];
    if (!place) {
      // It is not known to be zeros, although the object has those at first.
      auto *type = ArrayType::get(Type::getInt8Ty(code.getContext()), initial.size());
      auto *global = new GlobalVariable(code, type, /*isConstant=*/true, GlobalValue::PrivateLinkage,
                                        Constant::getNullValue(type));
      global->setExternallyInitialized(true);
      global->setSection(deferredSection(deferred->size()));
      deferred->emplace_back(initial.data(), initial.size());
      place = global;
    }
    return record({place, number(initial.size())});
  }

  /// Where the arena is free while `entry` runs. On a CPU that is often within what training needs anyway.
  int64_t arenaEnd(const Build &build, EntryOp entry) const {
    if (!device.empty())
      return build.loops->arenaBytes;
    int64_t end = 0;
    for (EntryOp other : entry->getBlock()->getOps<EntryOp>())
      if (other == entry || presets::prepare.describes(other))
        end = std::max(end, arenaBytesOf(other));
    return end;
  }

  /// Grows `arenaBytes` by what the entry point needs for rows.
  Constant *entry(const Build &build, const EntrySignature &signature, int64_t &arenaBytes) {
    int64_t end = arenaEnd(build, signature.op);
    auto argument = [&](const NamedTensor &tensor) {
      int64_t bytes = bytesOf(tensor.type), at = 0;
      int64_t runs = tensor.rowAxis < 0 ? 0 : product(tensor.type.getShape().take_front(tensor.rowAxis));
      // A single row never needs filling up.
      if (runs > 1 || (runs == 1 && signature.dims[signature.rowDim] > 1)) {
        at = alignTo(end, device.empty() ? 64 : abi::cuda::alignment);
        arenaBytes = std::max(arenaBytes, end = at + bytes);
      }
      return record({number(bytes), number(tensor.rowAxis), number(runs), number(at)});
    };
    auto each = [&](const NamedTensor &item) { return tensor(item); };
    EntryOp op = signature.op;
    return record({text(signature.name), list(signature.inputs, each), list(signature.outputs, each),
                   function(build, op), items(signature.tensors(), argument), number(signature.index),
                   numbers(signature.dims)->getAggregateElement(0U), number(signature.rowDim),
                   text(op.getWhyFixed().value_or("")), number(isInference(op))});
  }

  Constant *function(const Build &build, EntryOp entry) {
    return entry ? code.getFunction(entryFunction(uniqueName(entry)) + build.suffix) : null();
  }

  ArrayRef<Build> builds;
  StringRef device, weightsFile;
  DeferredWeights *deferred;
  DenseMap<const char *, Constant *> deferredPlaces;
};

void define(Module &code, StringRef name, Constant *value) {
  auto *global = cast<GlobalVariable>(code.getOrInsertGlobal(name, value->getType()));
  global->setInitializer(value);
  global->setConstant(true);
}

} // namespace

bool isExternal(StateOp state) {
  mlir::ElementsAttr value = state.getInitialAttr();
  return state.getRole() <= Role::buffer && value && !value.empty() &&
         (!isa<mlir::SplatElementsAttr>(value) || value.size() == 1);
}

ArrayRef<char> firstBytes(StateOp state, SmallVectorImpl<char> &room) {
  mlir::ElementsAttr value = state.getInitialAttr();
  if (!value || value.empty())
    return {};
  if (!value.getElementType().isInteger(1))
    return rawBytesOf(value);
  auto flags = inMemory(value).getValues<bool>();
  room.assign(flags.begin(), value.isSplat() ? std::next(flags.begin()) : flags.end());
  return room;
}

Footprint describe(Module &code, ArrayRef<Build> builds, StringRef device, StringRef weightsFile,
                   DeferredWeights *deferred) {
  Describer describer(code, builds, device, weightsFile, deferred);
  Constant *program = nullptr;
  for (const Build &build : reverse(builds))
    program = describer.program(build, program);
  define(code, programSymbol, program);
  return describer.footprint;
}

void describe(Module &code, const GpuCode &device) {
  Constants make(code);
  auto kernel = [&](const cuda::Kernel &one) {
    return make.record({make.text(one.name), make.number(one.blocks), make.number(cuda::blockThreads),
                        make.number(one.sharedBytes), make.number(one.buffers)});
  };
  define(code, gpuCodeSymbol,
         make.record({make.text(device.ptx), make.number(device.gpu.architecture), make.list(device.kernels, kernel),
                      make.bytes({device.tables.data(), device.tables.size()}), make.number(cuda::tablesOffset)}));
}

} // namespace gradc::machine
