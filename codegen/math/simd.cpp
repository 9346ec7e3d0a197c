#include "codegen/math/simd.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace gradc::vector_math {

Simd Simd::like(const Operand &operand) const {
  if (const auto *lanes = std::get_if<Simd>(&operand.content))
    return *lanes;
  TypedAttr number;
  if (const auto *real = std::get_if<double>(&operand.content))
    number = FloatAttr::get(element(), *real);
  else if (int64_t whole = std::get<int64_t>(operand.content); isFloat())
    number = FloatAttr::get(element(), static_cast<double>(whole));
  else
    number = IntegerAttr::get(element(), APInt(64, whole).sextOrTrunc(width()));
  if (auto type = dyn_cast<VectorType>(value.getType()))
    number = DenseElementsAttr::get(type, Attribute(number));
  return with(arith::ConstantOp::create(*builder, number));
}

Type Simd::typeWith(Type element) const {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.clone(element) : element;
}

Simd Simd::asFloat() const {
  return convert<arith::BitcastOp>(pick<Type>(builder->getF32Type(), builder->getF64Type()));
}

static std::pair<Simd, Simd> unify(const Operand &a, const Operand &b) {
  Simd model = std::get<Simd>(std::holds_alternative<Simd>(a.content) ? a.content : b.content);
  return {model.like(a), model.like(b)};
}

template <typename IntegerOp, typename FloatOp = IntegerOp>
static Simd binary(const Operand &a, const Operand &b) {
  auto [x, y] = unify(a, b);
  return x.isFloat() ? x.apply<FloatOp>(y) : x.apply<IntegerOp>(y);
}

static Simd compare(arith::CmpIPredicate integer, arith::CmpFPredicate real, const Operand &a, const Operand &b) {
  auto [x, y] = unify(a, b);
  if (x.isFloat())
    return x.with(arith::CmpFOp::create(*x.builder, real, x.value, y.value));
  return x.with(arith::CmpIOp::create(*x.builder, integer, x.value, y.value));
}

Simd operator-(Simd a) { return a.isFloat() ? a.apply<arith::NegFOp>() : 0 - a; }
Simd operator+(Operand a, Operand b) { return binary<arith::AddIOp, arith::AddFOp>(a, b); }
Simd operator-(Operand a, Operand b) { return binary<arith::SubIOp, arith::SubFOp>(a, b); }
Simd operator*(Operand a, Operand b) { return binary<arith::MulIOp, arith::MulFOp>(a, b); }
Simd operator/(Operand a, Operand b) { return binary<arith::DivSIOp, arith::DivFOp>(a, b); }
Simd operator&(Operand a, Operand b) { return binary<arith::AndIOp>(a, b); }
Simd operator|(Operand a, Operand b) { return binary<arith::OrIOp>(a, b); }
Simd operator^(Operand a, Operand b) { return binary<arith::XOrIOp>(a, b); }
Simd operator<<(Operand a, Operand b) { return binary<arith::ShLIOp>(a, b); }
Simd operator>>(Operand a, Operand b) { return binary<arith::ShRUIOp>(a, b); }
Simd operator~(Simd a) { return a ^ -1; }
Simd operator<(Operand a, Operand b) { return compare(arith::CmpIPredicate::slt, arith::CmpFPredicate::OLT, a, b); }
Simd operator<=(Operand a, Operand b) { return compare(arith::CmpIPredicate::sle, arith::CmpFPredicate::OLE, a, b); }
Simd operator>(Operand a, Operand b) { return compare(arith::CmpIPredicate::sgt, arith::CmpFPredicate::OGT, a, b); }
Simd operator>=(Operand a, Operand b) { return compare(arith::CmpIPredicate::sge, arith::CmpFPredicate::OGE, a, b); }
Simd operator==(Operand a, Operand b) { return compare(arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ, a, b); }
Simd operator!=(Operand a, Operand b) { return compare(arith::CmpIPredicate::ne, arith::CmpFPredicate::UNE, a, b); }

Simd select(Simd condition, Operand a, Operand b) {
  auto [x, y] = unify(a, b);
  return condition.apply<arith::SelectOp>(x, y);
}

Simd abs(Simd x) { return x.isFloat() ? x.apply<math::AbsFOp>() : select(x < 0, -x, x); }
Simd copySign(Simd magnitude, Simd sign) { return magnitude.apply<math::CopySignOp>(sign); }

Simd round(Simd x) {
  if (x.target->hasRounding)
    return x.apply<math::RoundEvenOp>();
  // From here on, floats have no bits for a fraction.
  int64_t whole = int64_t{1} << x.fractionBits();
  return select(abs(x) < whole, copySign(abs(x) + whole - whole, x), x);
}

Simd floor(Simd x) {
  if (x.target->hasRounding)
    return x.apply<math::FloorOp>();
  Simd nearest = round(x);
  return select(nearest > x, nearest - 1, nearest);
}

Simd multiplyAdd(Simd a, Operand b, Operand c) {
  return a.isFloat() && a.target->hasFma ? a.apply<math::FmaOp>(b, c) : a * b + c;
}

Simd polynomial(Simd x, const Coefficients &coefficients) {
  ArrayRef<double> numbers = x.pick(coefficients);
  Simd sum = x.like(numbers.back());
  for (double number : llvm::reverse(numbers.drop_back()))
    sum = multiplyAdd(sum, x, number);
  return sum;
}

/// `count` lanes of `a` and then `b`, from `start`. They repeat if there are too few.
static Value lanesOf(ImplicitLocOpBuilder &builder, Value a, Value b, int64_t start, int64_t count) {
  int64_t available = 2 * cast<VectorType>(a.getType()).getNumElements();
  SmallVector<int64_t> mask;
  for (int64_t lane = start; lane < start + count; ++lane)
    mask.push_back(lane % available);
  return vector::ShuffleOp::create(builder, a, b, mask);
}

Simd avx512(StringRef name, Several operands, ArrayRef<int> immediates) {
  constexpr int currentRounding = 4;
  Simd first = operands.front();
  ImplicitLocOpBuilder &builder = *first.builder;
  auto given = dyn_cast<VectorType>(first.value.getType());
  int64_t length = given ? given.getNumElements() : 1, native = 512 / first.width();
  auto type = VectorType::get(native, first.element());
  auto intrinsic = builder.getStringAttr("llvm.x86.avx512.mask." + name + first.pick(".ps.512", ".pd.512"));

  SmallVector<Value> parts;
  for (int64_t start = 0; start < length; start += native) {
    SmallVector<Value> arguments;
    for (Simd operand : operands)
      arguments.push_back(given ? lanesOf(builder, operand.value, operand.value, start, native)
                                : vector::BroadcastOp::create(builder, type, operand.value));
    for (int immediate : immediates)
      arguments.push_back(arith::ConstantIntOp::create(builder, immediate, 32));
    arguments.append({arguments.front(), arith::ConstantIntOp::create(builder, -1, native),
                      arith::ConstantIntOp::create(builder, currentRounding, 32)});
    parts.push_back(LLVM::CallIntrinsicOp::create(builder, type, intrinsic, arguments).getResult(0));
  }
  if (!given)
    return first.with(vector::ExtractOp::create(builder, parts.front(), 0));
  for (int64_t joined = 2 * native; parts.size() > 1; joined *= 2) {
    for (size_t i = 0; i < parts.size() / 2; ++i)
      parts[i] = lanesOf(builder, parts[2 * i], parts[2 * i + 1], 0, joined);
    parts.truncate(parts.size() / 2);
  }
  return first.with(lanesOf(builder, parts.front(), parts.front(), 0, length));
}

Simd exceptWhere(Simd rare, Simd usual, Several operands, llvm::function_ref<Simd(Several)> scalar) {
  ImplicitLocOpBuilder &builder = *usual.builder;
  auto type = dyn_cast<VectorType>(usual.value.getType());
  Value any = type ? vector::ReductionOp::create(builder, vector::CombiningKind::OR, rare.value) : rare.value;
  auto branch = scf::IfOp::create(builder, usual.value.getType(), any, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, usual.value);
  builder.setInsertionPointToStart(branch.thenBlock());
  if (!type) {
    scf::YieldOp::create(builder, scalar(operands).value);
    return usual.with(branch.getResult(0));
  }
  auto index = [&](int64_t number) -> Value { return arith::ConstantIndexOp::create(builder, number); };
  auto loop = scf::ForOp::create(builder, index(0), index(type.getNumElements()), index(1), usual.value);
  scf::YieldOp::create(builder, select(rare, usual.with(loop.getResult(0)), usual).value);
  builder.setInsertionPointToStart(loop.getBody());
  OpFoldResult lane = loop.getInductionVar();
  SmallVector<Simd> elements;
  for (Simd operand : operands)
    elements.push_back(operand.with(vector::ExtractOp::create(builder, operand.value, lane)));
  Value filled = vector::InsertOp::create(builder, scalar(elements).value, loop.getRegionIterArg(0), lane);
  scf::YieldOp::create(builder, filled);
  return usual.with(branch.getResult(0));
}

Simd lookUp(ArrayRef<uint64_t> table, Simd index) {
  // An array would be built on the stack, which is dear on a GPU.
  Simd found = index.like(0);
  for (auto [number, entry] : llvm::enumerate(table))
    found = select(index == static_cast<int64_t>(number), index.like(static_cast<int64_t>(entry)), found);
  return found;
}

Carried repeat(Several start, llvm::function_ref<Simd(Several)> again, llvm::function_ref<Carried(Several)> step) {
  ImplicitLocOpBuilder &builder = *start.front().builder;
  auto unwrap = [](Several all) { return llvm::map_to_vector(all, [](Simd each) { return each.value; }); };
  auto wrap = [&](ValueRange all) { return Carried(llvm::map_range(all, [&](Value v) { return start[0].with(v); })); };
  auto test = [&](OpBuilder &, Location, ValueRange now) {
    scf::ConditionOp::create(builder, again(wrap(now)).value, now);
  };
  auto body = [&](OpBuilder &, Location, ValueRange now) { scf::YieldOp::create(builder, unwrap(step(wrap(now)))); };
  SmallVector<Value> values = unwrap(start);
  return wrap(scf::WhileOp::create(builder, ValueRange(values).getTypes(), values, test, body).getResults());
}

} // namespace gradc::vector_math
