#include "ir/ops/support/ops.h"

namespace gradc {

Tensor operator-(Tensor a) { return neg(a); }
Tensor operator~(Tensor a) { return bitwise_not(a); }
Tensor operator+(Tensor a, Tensor b) { return add(a, b); }
Tensor operator-(Tensor a, Tensor b) { return sub(a, b); }
Tensor operator*(Tensor a, Tensor b) { return mul(a, b); }
Tensor operator/(Tensor a, Tensor b) { return true_divide(a, b); }
Tensor operator%(Tensor a, Tensor b) { return remainder(a, b); }
Tensor operator&(Tensor a, Tensor b) { return bitwise_and(a, b); }
Tensor operator|(Tensor a, Tensor b) { return bitwise_or(a, b); }
Tensor operator^(Tensor a, Tensor b) { return bitwise_xor(a, b); }
Tensor operator==(Tensor a, Tensor b) { return eq(a, b); }
Tensor operator!=(Tensor a, Tensor b) { return ne(a, b); }
Tensor operator<(Tensor a, Tensor b) { return lt(a, b); }
Tensor operator<=(Tensor a, Tensor b) { return le(a, b); }
Tensor operator>(Tensor a, Tensor b) { return gt(a, b); }
Tensor operator>=(Tensor a, Tensor b) { return ge(a, b); }

} // namespace gradc
