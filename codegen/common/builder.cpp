#include "codegen/common/builder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace gradc {

static Type withElement(Type like, Type element) {
  auto vector = dyn_cast<VectorType>(like);
  return vector ? vector.clone(element) : element;
}

static int alignmentOf(Type type, const TargetModel &target) {
  Type element = getElementTypeOrSelf(type);
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() / 8 : target.pointerBytes;
}

Value LoopBuilder::integerLike(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr number = getIntegerAttr(element, APInt(64, value).trunc(element.getIntOrFloatBitWidth()));
  if (auto vector = dyn_cast<VectorType>(type))
    number = DenseElementsAttr::get(vector, Attribute(number));
  return arith::ConstantOp::create(*this, number);
}

Value LoopBuilder::add(Value a, Value b) { return createOrFold<arith::AddIOp>(a, b); }
Value LoopBuilder::multiply(Value a, int64_t b) {
  return b == 1 ? a : createOrFold<arith::MulIOp>(a, integerLike(a.getType(), b));
}
Value LoopBuilder::divide(Value a, int64_t b) { return createOrFold<arith::DivUIOp>(a, integerLike(a.getType(), b)); }
Value LoopBuilder::remainder(Value a, int64_t b) {
  return createOrFold<arith::RemUIOp>(a, integerLike(a.getType(), b));
}
Value LoopBuilder::below(Value a, int64_t b) {
  return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, a, integerLike(a.getType(), b));
}
Value LoopBuilder::min(Value a, int64_t b) { return createOrFold<arith::MinSIOp>(a, integerLike(a.getType(), b)); }
Value LoopBuilder::equals(Value a, int64_t b) {
  return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, a, integerLike(a.getType(), b));
}

Value LoopBuilder::resize(Value value, Type element) {
  Type type = withElement(value.getType(), element);
  if (type == value.getType())
    return value;
  if (element.getIntOrFloatBitWidth() < getElementTypeOrSelf(value).getIntOrFloatBitWidth())
    return createOrFold<arith::TruncIOp>(type, value);
  return createOrFold<arith::ExtSIOp>(type, value);
}

Values LoopBuilder::delinearize(Value position, Dims sizes) {
  // Dividing is far cheaper in 32 bits.
  if (llvm::isInt<32>(product(sizes)) && llvm::count(sizes, 1) + 1 < sizes.size())
    position = resize(position, getI32Type());
  auto widened = [&](Value value) {
    return value.getType().isInteger(64) ? value : createOrFold<arith::ExtUIOp>(getI64Type(), value);
  };
  Values coordinates(sizes.size());
  for (int64_t dim : llvm::reverse(llvm::seq<int64_t>(sizes.size()))) {
    if (sizes[dim] == 1) {
      coordinates[dim] = integer(0);
    } else if (product(sizes.take_front(dim)) == 1) {
      coordinates[dim] = widened(position);
    } else {
      coordinates[dim] = widened(remainder(position, sizes[dim]));
      position = divide(position, sizes[dim]);
    }
  }
  return coordinates;
}

Values LoopBuilder::loop(Value begin, Value end, ValueRange carried, LoopBody body, int64_t unrolled) {
  std::optional<int64_t> first = getConstantIntValue(begin), last = getConstantIntValue(end);
  if (first && last && *last - *first <= unrolled) {
    Values values(carried);
    for (int64_t step = *first; step < *last; ++step)
      values = body(integer(step), values);
    return values;
  }
  // Filled in afterwards, so that the body is built inside its function.
  auto loop =
      scf::ForOp::create(*this, begin, end, integer(1), carried, [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(*this, body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return Values(loop.getResults());
}

void LoopBuilder::loop(Value begin, Value end, function_ref<void(Value)> body, int64_t unrolled) {
  auto carryNothing = [&](Value step, ValueRange) {
    body(step);
    return Values();
  };
  loop(begin, end, {}, carryNothing, unrolled);
}

void LoopBuilder::when(Value condition, function_ref<void()> then, function_ref<void()> otherwise) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known ? then() : otherwise();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  then();
  setInsertionPointToStart(branch.elseBlock());
  otherwise();
}

Type LoopBuilder::typeFor(Type element, Lanes lanes) {
  return lanes.width == 1 ? element : VectorType::get(lanes.width, element);
}

Value LoopBuilder::splat(Value value, Lanes lanes) {
  if (lanes.width == 1 || isa<VectorType>(value.getType()))
    return value;
  return createOrFold<vector::BroadcastOp>(typeFor(value.getType(), lanes), value);
}

Value LoopBuilder::activeLanes(Lanes lanes) {
  SmallVector<bool> bits(lanes.width, false);
  std::fill_n(bits.begin(), lanes.active, true);
  return arith::ConstantOp::create(*this, DenseElementsAttr::get(VectorType::get(lanes.width, getI1Type()), bits));
}

Value LoopBuilder::shuffle(Value a, Value b, int64_t width, function_ref<int64_t(int64_t)> source) {
  return LLVM::ShuffleVectorOp::create(*this, a, b,
                                       llvm::to_vector_of<int32_t>(llvm::map_range(llvm::seq(width), source)));
}

Value LoopBuilder::ramp(Type element, Lanes lanes, int64_t step) {
  auto values = llvm::map_to_vector(llvm::seq(lanes.width), [&](int64_t lane) {
    return APInt(64, lane * step).trunc(element.getIntOrFloatBitWidth());
  });
  return arith::ConstantOp::create(*this, DenseElementsAttr::get(VectorType::get(lanes.width, element), values));
}

Value LoopBuilder::zeros(Type type) { return arith::ConstantOp::create(*this, getZeroAttr(type)); }

Type LoopBuilder::pointerType() { return LLVM::LLVMPointerType::get(getContext()); }

Value LoopBuilder::advance(Value pointer, Type element, Value offset) {
  if (!isa<VectorType>(offset.getType()) && getConstantIntValue(offset) == 0)
    return pointer;
  // Not folded, since that would turn a vector of equal offsets into one.
  return LLVM::GEPOp::create(*this, withElement(offset.getType(), pointer.getType()), element, pointer, offset);
}

/// The lanes from `first` on of a vector.
static Value part(LoopBuilder &b, Value vector, int64_t first, int64_t width) {
  return b.shuffle(vector, vector, width, [&](int64_t lane) { return first + lane; });
}

/// The same for the addresses of an access. A gather keeps the form of one base and a vector of offsets.
static Value addressesOfPart(LoopBuilder &b, Value pointer, Type element, int64_t first, int64_t width) {
  if (!isa<VectorType>(pointer.getType()))
    return b.advance(pointer, element, b.integer(first));
  auto address = pointer.getDefiningOp<LLVM::GEPOp>();
  return b.advance(address.getBase(), element, part(b, address.getDynamicIndices()[0], first, width));
}

/// Whether a masked access needs more than one register. We halve it ourselves, since LLVM 22 may access all of a half
/// in which no lane is active.
static bool spansRegisters(const TargetModel &target, Value pointer, Type element, Lanes lanes) {
  constexpr int64_t avxBytes = 32;
  int64_t bytes = alignmentOf(element, target);
  if (isa<VectorType>(pointer.getType()))
    bytes = std::max<int64_t>(bytes, alignmentOf(pointer.getDefiningOp()->getOperand(1).getType(), target));
  return lanes.width * bytes > (target.hasAvx512 ? target.vectorBytes : std::min(target.vectorBytes, avxBytes));
}

static Lanes halfOf(Lanes lanes, int64_t first) {
  return {lanes.width / 2, std::clamp<int64_t>(lanes.active - first, 0, lanes.width / 2)};
}

Value LoopBuilder::load(Value pointer, Type element, Lanes lanes, Value mask, int alignment) {
  Type type = typeFor(element, lanes);
  bool scattered = isa<VectorType>(pointer.getType());
  if (lanes.active == 0)
    return zeros(type);
  if (!scattered && !mask && lanes.active == lanes.width)
    return LLVM::LoadOp::create(*this, type, pointer, std::max(alignment, alignmentOf(element, target)));
  mask = mask ? splat(mask, lanes) : mask;
  if (spansRegisters(target, pointer, element, lanes)) {
    int64_t half = lanes.width / 2;
    auto loadHalf = [&](int64_t first) {
      return load(addressesOfPart(*this, pointer, element, first, half), element, halfOf(lanes, first),
                  mask ? part(*this, mask, first, half) : mask);
    };
    Value low = loadHalf(0), high = loadHalf(half);
    return shuffle(low, high, lanes.width, [](int64_t lane) { return lane; });
  }
  mask = mask ? createOrFold<arith::AndIOp>(mask, activeLanes(lanes)) : activeLanes(lanes);
  if (scattered)
    return LLVM::masked_gather::create(*this, type, pointer, mask, zeros(type), alignmentOf(element, target));
  return LLVM::MaskedLoadOp::create(*this, type, pointer, mask, zeros(type), alignmentOf(element, target));
}

/// A load that soon follows a masked store must wait for it to reach the cache.
static void storeInPieces(LoopBuilder &b, Value value, Value pointer, int64_t count) {
  for (int64_t first = 0, size; first < count; first += size) {
    size = llvm::bit_floor<uint64_t>(count - first);
    b.store(part(b, value, first, size), b.advance(pointer, getElementTypeOrSelf(value), b.integer(first)),
            {size, size});
  }
}

void LoopBuilder::store(Value value, Value pointer, Lanes lanes, int alignment) {
  value = splat(value, lanes);
  Type element = getElementTypeOrSelf(value);
  alignment = std::max(alignment, alignmentOf(element, target));
  bool scattered = isa<VectorType>(pointer.getType());
  if (!scattered && lanes.active == lanes.width) {
    LLVM::StoreOp::create(*this, value, pointer, alignment);
  } else if (!scattered && llvm::popcount<uint64_t>(lanes.active) <= 2) {
    storeInPieces(*this, value, pointer, lanes.active);
  } else if (spansRegisters(target, pointer, element, lanes)) {
    for (int64_t first = 0, half = lanes.width / 2; first < lanes.active; first += half)
      store(part(*this, value, first, half), addressesOfPart(*this, pointer, element, first, half),
            halfOf(lanes, first));
  } else if (scattered) {
    LLVM::masked_scatter::create(*this, value, pointer, activeLanes(lanes), alignment);
  } else {
    LLVM::MaskedStoreOp::create(*this, value, pointer, activeLanes(lanes), alignment);
  }
}

} // namespace gradc
