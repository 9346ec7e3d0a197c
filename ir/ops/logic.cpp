#include "ir/builder/graph.h"
#include "ir/ops/support/ops.h"

#include <cmath>

namespace gradc {

static Tensor compare(Predicate predicate, Tensor input, Tensor other) {
  auto body = [&](Tensor a, Tensor b) { return prim::compare(predicate, a, b); };
  return withType(resultType({input, other}), body, input, other);
}

Tensor eq(Tensor input, Tensor other) { return compare(Predicate::eq, input, other); }
Tensor ne(Tensor input, Tensor other) { return compare(Predicate::ne, input, other); }
Tensor lt(Tensor input, Tensor other) { return compare(Predicate::lt, input, other); }
Tensor le(Tensor input, Tensor other) { return compare(Predicate::le, input, other); }
Tensor gt(Tensor input, Tensor other) { return compare(Predicate::gt, input, other); }
Tensor ge(Tensor input, Tensor other) { return compare(Predicate::ge, input, other); }

Tensor isclose(Tensor input, Tensor other, double rtol, double atol, bool equal_nan) {
  Tensor gap = abs(convert(input, floating(resultType({input, other}))) - other);
  Tensor close = (input == other) | (isfinite(gap) & (gap <= atol + abs(rtol * other)));
  return equal_nan ? close | (isnan(input) & isnan(other)) : close;
}

Tensor isnan(Tensor input) { return input != input; }
Tensor isinf(Tensor input) { return abs(input) == INFINITY; }
Tensor isposinf(Tensor input) { return input == INFINITY; }
Tensor isneginf(Tensor input) { return input == -INFINITY; }
Tensor isfinite(Tensor input) { return abs(input) < INFINITY; }
Tensor signbit(Tensor input) { return copysign(1, input) < 0; }

Tensor isin(Tensor elements, Tensor test_elements, bool, bool invert) {
  Tensor found = any(unsqueeze(elements, -1) == flatten(test_elements), -1);
  return invert ? ~found : found;
}

template <typename Op>
static Tensor logical(Tensor input, Tensor other) {
  return withType(DType::boolean, prim::apply<Op, Tensor, Tensor>, input, other);
}

Tensor logical_not(Tensor input) { return logical_xor(input, true); }
Tensor logical_and(Tensor input, Tensor other) { return logical<AndOp>(input, other); }
Tensor logical_or(Tensor input, Tensor other) { return logical<OrOp>(input, other); }
Tensor logical_xor(Tensor input, Tensor other) { return logical<XorOp>(input, other); }

template <typename Op>
static Tensor bitwise(Tensor input, Tensor other) {
  if (isFloat(resultType({input, other})))
    fail("bit ops need integers or bools, but got {0}", isFloat(input.dtype()) ? input : other);
  return promoted(prim::apply<Op, Tensor, Tensor>, input, other);
}

Tensor bitwise_not(Tensor input) { return input.dtype() == DType::boolean ? logical_not(input) : input ^ -1; }
Tensor bitwise_and(Tensor input, Tensor other) { return bitwise<AndOp>(input, other); }
Tensor bitwise_or(Tensor input, Tensor other) { return bitwise<OrOp>(input, other); }
Tensor bitwise_xor(Tensor input, Tensor other) { return bitwise<XorOp>(input, other); }
Tensor bitwise_left_shift(Tensor input, Tensor other) { return bitwise<ShiftLeftOp>(input, other); }
Tensor bitwise_right_shift(Tensor input, Tensor other) { return bitwise<ShiftRightOp>(input, other); }

Tensor where(Tensor condition, Tensor input, Tensor other) {
  if (condition.dtype() != DType::boolean)
    fail("the condition is {0}, but it must be bool", condition);
  DType dtype = resultType({input, other});
  Shape shape = broadcastShape({condition, input, other});
  return prim::apply<SelectOp>(stretch(condition, shape), conform(input, shape, dtype), conform(other, shape, dtype));
}

Tensor masked_fill(Tensor input, Tensor mask, Tensor value) {
  requireRank(value, 0, 0, "value");
  return where(mask, conform(value, broadcastShape({input, mask}), input.dtype()), input);
}

Tensor if_training(Tensor training, Tensor evaluating) { return Graph::current().mode(training, evaluating); }

} // namespace gradc
