#include "codegen/common/element.h"

#include "codegen/math/functions.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace gradc {
namespace {

using vector_math::Simd;

bool isUnsigned(DType dtype) { return dtype == DType::uint8 || dtype == DType::boolean; }

/// What a float32's exponent exceeds a float16's by, in its place.
constexpr int64_t halfRebias = (127 - 15) << 23;

Simd packFloat16(Simd x) {
  if (x.target->hasHalf)
    return x.convert<arith::TruncFOp>(x.builder->getF16Type()).bits();
  Simd size = abs(x), bits = size.bits();
  Simd normal = atMost((bits - halfRebias + 0xfff + ((bits >> 13) & 1)) >> 13, 0x7c00);
  // The last place of 0.5 is that of a subnormal float16, so adding it rounds.
  Simd finite = select(size < 0x1p-14, (size + 0.5).bits() & 0x7ff, normal);
  return (select(x == x, finite, 0x7e00) | ((x.bits() >> 16) & 0x8000))
      .convert<arith::TruncIOp>(x.builder->getI16Type());
}

Simd unpackFloat16(Simd bits) {
  Builder &types = *bits.builder;
  if (bits.target->hasHalf)
    return bits.convert<arith::BitcastOp>(types.getF16Type()).convert<arith::ExtFOp>(types.getF32Type());
  Simd wide = bits.convert<arith::ExtUIOp>(types.getI32Type()), size = wide & 0x7fff;
  Simd normal = select(size < 0x7c00, (size << 13) + halfRebias, (size << 13) | 0x7f800000);
  Simd subnormal = size.convert<arith::SIToFPOp>(types.getF32Type()) * 0x1p-24;
  return (select(size < 0x400, subnormal.bits(), normal) | ((wide & 0x8000) << 16)).asFloat();
}

/// The 16 bits of the half that is nearest to a float32.
Simd packHalf(Simd x, DType dtype) {
  if (dtype == DType::float16)
    return packFloat16(x);
  // LLVM's own conversion to bfloat16 calls a function that older libgcc lacks.
  Simd bits = x.bits(), rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  return select(x == x, rounded, 0x7fc0).convert<arith::TruncIOp>(x.builder->getI16Type());
}

Simd unpackHalf(Simd bits, DType dtype) {
  if (dtype == DType::float16)
    return unpackFloat16(bits);
  return (bits.convert<arith::ExtUIOp>(bits.builder->getI32Type()) << 16).asFloat();
}

Simd roundTo(DType dtype, Simd x) { return isHalf(dtype) ? unpackHalf(packHalf(x, dtype), dtype) : x; }

Simd resize(Simd integer, Type type, bool isUnsigned) {
  if (type.getIntOrFloatBitWidth() < integer.width())
    return integer.convert<arith::TruncIOp>(type);
  return isUnsigned ? integer.convert<arith::ExtUIOp>(type) : integer.convert<arith::ExtSIOp>(type);
}

/// `type` is the register type of the result.
Simd convert(Simd x, DType from, Type type) {
  if (type.isInteger(1))
    return x != 0;
  bool toFloat = isa<FloatType>(type);
  if (!isFloat(from) && !toFloat)
    return resize(x, type, isUnsigned(from));
  if (!isFloat(from))
    return isUnsigned(from) ? x.convert<arith::UIToFPOp>(type) : x.convert<arith::SIToFPOp>(type);
  if (toFloat)
    return type.isF64() ? x.convert<arith::ExtFOp>(type) : x.convert<arith::TruncFOp>(type);
  // As PyTorch does on x86: what does not fit in 32 or 64 bits becomes the least such integer, and smaller types wrap.
  int width = type.isInteger(64) ? 64 : 32;
  Simd whole = x.convert<arith::FPToSIOp>(x.builder->getIntegerType(width));
  return resize(select(abs(x) < std::ldexp(1.0, width - 1), whole, uint64_t{1} << (width - 1)), type, false);
}

Simd compare(Predicate predicate, DType dtype, Simd a, Simd b) {
  if (isUnsigned(dtype)) {
    int64_t signBit = int64_t{1} << (a.width() - 1);
    a = a ^ signBit;
    b = b ^ signBit;
  }
  switch (predicate) {
  case Predicate::eq: return a == b;
  case Predicate::ne: return a != b;
  case Predicate::lt: return a < b;
  case Predicate::le: return a <= b;
  case Predicate::gt: return a > b;
  case Predicate::ge: return a >= b;
  }
  llvm_unreachable("unknown predicate");
}

/// `b` where it beats `a` or is NaN. That is two instructions, and one if `b` is a constant.
template <typename SignedOp, typename UnsignedOp>
Simd extremum(Predicate beats, DType dtype, Simd a, Simd b) {
  if (isFloat(dtype))
    return select(b == b, select(compare(beats, dtype, b, a), b, a), b);
  return isUnsigned(dtype) ? a.apply<UnsignedOp>(b) : a.apply<SignedOp>(b);
}

Simd combined(Combiner combiner, DType dtype, Simd a, Simd b) {
  switch (combiner) {
  case Combiner::add: return dtype == DType::boolean ? a | b : roundTo(dtype, a + b);
  case Combiner::mul: return roundTo(dtype, a * b);
  case Combiner::max: return extremum<arith::MaxSIOp, arith::MaxUIOp>(Predicate::gt, dtype, a, b);
  case Combiner::min: return extremum<arith::MinSIOp, arith::MinUIOp>(Predicate::lt, dtype, a, b);
  case Combiner::replace: return b;
  }
  llvm_unreachable("unknown combiner");
}

/// Dividing by 0 would trap, and so would dividing the least integer by -1. Both divide by 1 instead.
Simd safeDivisor(DType dtype, Simd b) { return select(isUnsigned(dtype) ? b == 0 : (b == 0) | (b == -1), 1, b); }

Simd divide(DType dtype, Simd a, Simd b) {
  if (isFloat(dtype))
    return a / b;
  Simd divisor = safeDivisor(dtype, b);
  return isUnsigned(dtype) ? a.apply<arith::DivUIOp>(divisor) : select(b == -1, -a, a / divisor);
}

Simd remainder(DType dtype, Simd a, Simd b) {
  if (isFloat(dtype))
    return fmod(a, b);
  Simd divisor = safeDivisor(dtype, b);
  return isUnsigned(dtype) ? a.apply<arith::RemUIOp>(divisor) : a.apply<arith::RemSIOp>(divisor);
}

Simd shift(bool left, DType dtype, Simd a, Simd count) {
  Simd limited = count.apply<arith::MinUIOp>(a.width() - 1);
  if (!left && !isUnsigned(dtype))
    return a.apply<arith::ShRSIOp>(limited);
  return select(limited == count, left ? a << limited : a >> limited, 0);
}

/// A keyed bijection of the counter's low half, made of multiplications and shifts on 32 bits. The constants are those
/// of SplitMix64 and of Wellons's triple32. The work on the key is the same for a whole tensor, so it leaves the loop.
Simd randomBits(Simd key, Simd counter) {
  auto stir = [](Simd x, int distance) { return x ^ (x >> distance); };
  auto low = [](Simd x) { return x.convert<arith::TruncIOp>(x.builder->getI32Type()); };
  key = stir(stir(stir(key + 0x9e3779b97f4a7c15, 30) * 0xbf58476d1ce4e5b9, 27) * 0x94d049bb133111eb, 31);
  Simd tweak = low(key >> 32);
  if (counter.width() == 64)
    tweak = tweak + low(counter >> 32) * 0x9e3779b9;
  Simd x = stir(stir(low(counter) + low(key), 17) * 0xed5ad4bb, 11) + tweak;
  return stir(stir(x * 0xac4c1b51, 15) * 0x31848bab, 14);
}

/// The ops whose result a half may not hold exactly, before it is rounded.
Simd unrounded(Operation *op, DType dtype, Simd a, Simd b) {
  return llvm::TypeSwitch<Operation *, Simd>(op)
      .Case([&](SubOp) { return a - b; })
      .Case([&](DivOp) { return divide(dtype, a, b); })
      .Case([&](SqrtOp) { return a.apply<math::SqrtOp>(); })
      .Case([&](ExpOp) { return exp(a); })
      .Case([&](Exp2Op) { return exp2(a); })
      .Case([&](Expm1Op) { return expm1(a); })
      .Case([&](LogOp) { return log(a); })
      .Case([&](Log2Op) { return log2(a); })
      .Case([&](Log10Op) { return log10(a); })
      .Case([&](Log1pOp) { return log1p(a); })
      .Case([&](TanhOp) { return tanh(a); })
      .Case([&](ErfOp) { return erf(a); })
      .Case([&](ErfcOp) { return erfc(a); })
      .Case([&](NormalTailOp) { return normalTail(a); })
      .Case([&](SinOp) { return sin(a); })
      .Case([&](CosOp) { return cos(a); })
      .Case([&](PowOp) { return pow(a, b); })
      .Case([&](Atan2Op) { return atan2(a, b); })
      .DefaultUnreachable("not a pointwise op");
}

} // namespace

Type ElementEmitter::registerType(DType dtype) const {
  Type type = elementType(builder.getContext(), dtype);
  if (isFloat(dtype))
    return isHalf(dtype) ? builder.getF32Type() : type;
  return builder.getIntegerType(type.getIntOrFloatBitWidth());
}

Type ElementEmitter::memoryType(DType dtype) const {
  if (isHalf(dtype))
    return builder.getI16Type();
  return dtype == DType::boolean ? builder.getI8Type() : registerType(dtype);
}

Value ElementEmitter::fromMemory(Value loaded, DType dtype) {
  Simd x(builder, target, loaded);
  if (isHalf(dtype))
    return unpackHalf(x, dtype).value;
  return dtype == DType::boolean ? (x != 0).value : loaded;
}

Value ElementEmitter::toMemory(Value value, DType dtype) {
  Simd x(builder, target, value);
  return (isHalf(dtype) ? packHalf(x, dtype) : x.convert<arith::ExtUIOp>(memoryType(dtype))).value;
}

Value ElementEmitter::constant(TypedAttr element) {
  Type type = registerType(dtypeOf(element.getType()));
  if (auto real = dyn_cast<FloatAttr>(element))
    return arith::ConstantOp::create(builder, FloatAttr::get(type, real.getValueAsDouble()));
  return arith::ConstantOp::create(builder, IntegerAttr::get(type, cast<IntegerAttr>(element).getValue()));
}

Value ElementEmitter::pointwise(Operation *op, ValueRange operands) {
  DType dtype = dtypeOf(op->getOperand(0).getType()), resultType = dtypeOf(op->getResult(0).getType());
  Simd a(builder, target, operands.front()), b = a.with(operands.back());
  return llvm::TypeSwitch<Operation *, Simd>(op)
      .Case([&](NegOp) { return -a; })
      .Case([&](AbsOp) { return isUnsigned(dtype) ? a : abs(a); })
      .Case([&](FloorOp) { return floor(a); })
      .Case([&](RoundOp) { return round(a); })
      .Case([&](AddOp) { return combined(Combiner::add, dtype, a, b); })
      .Case([&](MulOp) { return combined(Combiner::mul, dtype, a, b); })
      .Case([&](MaxOp) { return combined(Combiner::max, dtype, a, b); })
      .Case([&](MinOp) { return combined(Combiner::min, dtype, a, b); })
      .Case([&](RemOp) { return remainder(dtype, a, b); })
      .Case([&](CopySignOp) { return copySign(a, b); })
      .Case([&](AndOp) { return a & b; })
      .Case([&](OrOp) { return a | b; })
      .Case([&](XorOp) { return a ^ b; })
      .Case<ShiftLeftOp, ShiftRightOp>([&](auto) { return shift(isa<ShiftLeftOp>(op), dtype, a, b); })
      .Case([&](CompareOp comparison) { return compare(comparison.getPredicate(), dtype, a, b); })
      .Case([&](SelectOp) { return select(a, a.with(operands[1]), b); })
      .Case([&](CastOp) { return roundTo(resultType, convert(a, dtype, registerType(resultType))); })
      .Case([&](RandomOp) { return randomBits(a, b); })
      .Default([&](Operation *) { return roundTo(dtype, unrounded(op, dtype, a, b)); })
      .value;
}

Value ElementEmitter::combine(Combiner combiner, DType dtype, Value accumulated, Value next) {
  Simd a(builder, target, accumulated);
  return combined(combiner, dtype, a, a.with(next)).value;
}

Value ElementEmitter::multiplyAdd(DType dtype, Value a, Value b, Value c) {
  Simd x(builder, target, a), y = x.with(b), z = x.with(c);
  return (dtype == DType::boolean ? (x & y) | z : roundTo(dtype, vector_math::multiplyAdd(x, y, z))).value;
}

} // namespace gradc
