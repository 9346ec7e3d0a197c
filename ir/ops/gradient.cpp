#include "ir/ops/support/ops.h"

namespace gradc {

Tensor grad(Tensor output, Tensor input, Tensor grad_outputs) {
  return grad(output, TensorList{input}, grad_outputs)[0];
}

TensorList grad(Tensor output, TensorList input, Tensor grad_outputs) {
  requireFloat(output, "the output");
  if (input.empty())
    fail("there is no input to differentiate for");
  for (Tensor each : input)
    if (!each || each.isNumber() || !isFloat(each.dtype()))
      fail("only a float tensor has a gradient, but an input is {0}", each ? each.str() : "null");
  if (!grad_outputs && output.numel() != 1)
    fail("the output is {0}, but it must be a scalar unless grad_outputs is given", output);
  if (grad_outputs && !grad_outputs.isNumber())
    requireShape(grad_outputs, output.shape(), "grad_outputs");
  return prim::grad(output, conform(grad_outputs ? grad_outputs : 1, output.shape(), output.dtype()), input);
}

Tensor detach(Tensor input) { return prim::apply<DetachOp>(input); }

Tensor surrogate(Tensor value, Tensor proxy) {
  requireFloat(proxy, "proxy");
  requireShape(value, proxy.shape(), "value");
  return prim::apply<SurrogateOp>(convert(value, proxy.dtype()), proxy);
}

} // namespace gradc
