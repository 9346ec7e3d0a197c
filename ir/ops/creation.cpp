#include "ir/analysis/guards.h"
#include "ir/ops/support/ops.h"

#include <cmath>

namespace gradc {

Tensor tensor(Literal data, std::optional<DType> dtype) {
  DType own = data.values.dtype();
  DType wanted = dtype.value_or(isFloat(own) ? DType::float32 : own);
  return convert(data.values, wanted);
}

Tensor scalar_tensor(Tensor s, std::optional<DType> dtype) { return full({}, s, dtype.value_or(DType::float32)); }
Tensor zeros(Ints size, std::optional<DType> dtype) { return full(size, 0.0, dtype); }
Tensor ones(Ints size, std::optional<DType> dtype) { return full(size, 1.0, dtype); }
Tensor empty(Ints size, std::optional<DType> dtype) { return zeros(size, dtype); }

Tensor full(Ints size, Tensor fill_value, std::optional<DType> dtype) {
  requireRank(fill_value, 0, 0, "fill_value");
  return conform(fill_value, size, dtype.value_or(resultType(fill_value)));
}

Tensor zeros_like(Tensor input, std::optional<DType> dtype) { return full_like(input, 0, dtype); }
Tensor ones_like(Tensor input, std::optional<DType> dtype) { return full_like(input, 1, dtype); }
Tensor empty_like(Tensor input, std::optional<DType> dtype) { return zeros_like(input, dtype); }

Tensor full_like(Tensor input, Tensor fill_value, std::optional<DType> dtype) {
  return new_full(input, input.shape(), fill_value, dtype);
}

Tensor new_zeros(Tensor input, Ints size, std::optional<DType> dtype) { return new_full(input, size, 0, dtype); }
Tensor new_ones(Tensor input, Ints size, std::optional<DType> dtype) { return new_full(input, size, 1, dtype); }

Tensor new_full(Tensor input, Ints size, Tensor fill_value, std::optional<DType> dtype) {
  return full(size, fill_value, dtype.value_or(input.dtype()));
}

Tensor fill(Tensor input, Tensor value) { return full_like(input, value); }

Tensor zero(Tensor input) { return zeros_like(input); }
Tensor copy(Tensor input, Tensor src) { return clone(conform(src, input.shape(), input.dtype())); }

Tensor arange(Tensor end, std::optional<DType> dtype) { return arange(0, end, 1, dtype); }

Tensor arange(Tensor start, Tensor end, Tensor step, std::optional<DType> dtype) {
  auto known = [](Tensor bound) {
    if (bound.rank() != 0 || !bound.splat())
      fail("start, end and step must be numbers, since they set a size");
    return *bound.splat();
  };
  noteGuard(Guard::quotient, known(end) - known(start), known(step));
  double count = std::ceil((known(end) - known(start)) / known(step));
  if (!std::isfinite(count) || (known(end) - known(start)) * known(step) < 0)
    fail("steps of {0} do not lead from {1} to {2}", known(step), known(start), known(end));
  DType own = resultType({start, end, step}), exact = isFloat(own) ? DType::float64 : DType::int64;
  Tensor steps = convert(prim::iota(static_cast<int64_t>(std::min(count, 2.0 * maxElements)), 0), exact);
  return convert(steps * step + start, dtype.value_or(own));
}

Tensor linspace(double start, double end, int64_t steps, std::optional<DType> dtype) {
  requireRange(steps, 0, "steps");
  Tensor index = arange(steps, DType::float64);
  double step = steps > 1 ? (end - start) / (steps - 1) : 0;
  // Each half counts from its own end, which makes both ends exact.
  Tensor values =
      where(index < std::max<int64_t>(steps / 2, 1), start + index * step, end - (steps - 1 - index) * step);
  return convert(values, dtype.value_or(DType::float32));
}

Tensor logspace(double start, double end, int64_t steps, double base, std::optional<DType> dtype) {
  return convert(pow(base, linspace(start, end, steps, DType::float64)), dtype.value_or(DType::float32));
}

Tensor eye(int64_t n, std::optional<int64_t> m, std::optional<DType> dtype) {
  Shape shape{n, m.value_or(n)};
  return convert(prim::iota(shape, 0) == prim::iota(shape, 1), dtype.value_or(DType::float32));
}

Tensor to(Tensor input, DType dtype, bool, bool copy) {
  return copy ? prim::cast(input, dtype) : convert(input, dtype);
}
Tensor to(Tensor input, Tensor other) { return convert(input, other.dtype()); }
Tensor type_as(Tensor input, Tensor other) { return to(input, other); }
Tensor float_(Tensor input) { return convert(input, DType::float32); }
Tensor double_(Tensor input) { return convert(input, DType::float64); }
Tensor half(Tensor input) { return convert(input, DType::float16); }
Tensor bfloat16(Tensor input) { return convert(input, DType::bfloat16); }
Tensor byte(Tensor input) { return convert(input, DType::uint8); }
Tensor char_(Tensor input) { return convert(input, DType::int8); }
Tensor short_(Tensor input) { return convert(input, DType::int16); }
Tensor int_(Tensor input) { return convert(input, DType::int32); }
Tensor long_(Tensor input) { return convert(input, DType::int64); }
Tensor bool_(Tensor input) { return convert(input, DType::boolean); }
Tensor clone(Tensor input) { return prim::cast(input, input.dtype()); }
Tensor contiguous(Tensor input) { return input; }

} // namespace gradc
