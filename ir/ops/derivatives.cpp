#include "ir/ops/derivatives.h"

#include "ir/ops/support/ops.h"

namespace gradc {

Tensor jvp(Tensor output, Tensor input, Tensor tangent) {
  requireFloat(output, "output");
  requireFloat(input);
  if (!tangent.isNumber())
    requireShape(tangent, input.shape(), "tangent");
  // The gradient is linear in its seed, so its own gradient for the seed is the forward map, whatever the seed is.
  Tensor seed = prim::full(output.shape(), 0, output.dtype());
  Tensor backward = prim::grad(output, seed, input).front();
  Tensor forward = prim::grad(backward, conform(tangent, input.shape(), input.dtype()), seed).front();
  forward.value().getDefiningOp<GradOp>().setForwardMode(true);
  return convert(forward, input.dtype());
}

Tensor jacobian(Tensor output, Tensor input, int64_t batch_dims) {
  requireFloat(output, "output");
  requireFloat(input);
  requireRange(batch_dims, 0, "batch_dims", std::min(output.rank(), input.rank()));
  Shape shape = output.shape(), inputShape = input.shape();
  if (Dims(shape).take_front(batch_dims) != Dims(inputShape).take_front(batch_dims))
    fail("output is {0} and input is {1}, but their first {2} sizes must be equal, since they count samples", output,
         input, batch_dims);
  llvm::append_range(shape, llvm::drop_begin(inputShape, batch_dims));
  return build<JacobianOp>(prim::tensorType(shape, input.dtype()), output.value(), input.value(), batch_dims);
}

Tensor hessian(Tensor output, Tensor input, int64_t batch_dims) {
  return jacobian(jacobian(output, input, batch_dims), input, batch_dims);
}

} // namespace gradc
