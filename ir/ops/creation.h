// Constant tensors, and casts.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// A constant, from a number or nested lists.
Tensor tensor(Literal data, std::optional<DType> dtype = {});
/// A number as a tensor with no dimensions.
Tensor scalar_tensor(Tensor s, std::optional<DType> dtype = {});
/// A tensor of zeros.
Tensor zeros(Ints size, std::optional<DType> dtype = {});
/// A tensor of ones.
Tensor ones(Ints size, std::optional<DType> dtype = {});
/// A tensor to be filled later. It holds zeros.
Tensor empty(Ints size, std::optional<DType> dtype = {});
/// A tensor of one value.
Tensor full(Ints size, Tensor fill_value, std::optional<DType> dtype = {});
/// Zeros in the shape of `input`.
Tensor zeros_like(Tensor input, std::optional<DType> dtype = {});
/// Ones in the shape of `input`.
Tensor ones_like(Tensor input, std::optional<DType> dtype = {});
/// `empty` in the shape of `input`.
Tensor empty_like(Tensor input, std::optional<DType> dtype = {});
/// One value in the shape of `input`.
Tensor full_like(Tensor input, Tensor fill_value, std::optional<DType> dtype = {});
/// Zeros with the dtype of `input`.
Tensor new_zeros(Tensor input, Ints size, std::optional<DType> dtype = {});
/// Ones with the dtype of `input`.
Tensor new_ones(Tensor input, Ints size, std::optional<DType> dtype = {});
/// One value with the dtype of `input`.
Tensor new_full(Tensor input, Ints size, Tensor fill_value, std::optional<DType> dtype = {});
/// `value` in the shape and dtype of `input`.
Tensor fill(Tensor input, Tensor value);
/// Zeros in the shape and dtype of `input`.
Tensor zero(Tensor input);
/// `src` in the shape and dtype of `input`.
Tensor copy(Tensor input, Tensor src);
/// The whole numbers from 0 up to `end`.
Tensor arange(Tensor end, std::optional<DType> dtype = {});
/// The numbers from `start` up to `end`, `step` apart.
Tensor arange(Tensor start, Tensor end, Tensor step = 1, std::optional<DType> dtype = {});
/// `steps` evenly spaced numbers from `start` to `end`.
Tensor linspace(double start, double end, int64_t steps, std::optional<DType> dtype = {});
/// `base` to the power of each of `linspace`.
Tensor logspace(double start, double end, int64_t steps, double base = 10, std::optional<DType> dtype = {});
/// The identity matrix.
Tensor eye(int64_t n, std::optional<int64_t> m = {}, std::optional<DType> dtype = {});

/// Converts to `dtype`.
Tensor to(Tensor input, DType dtype, bool non_blocking = false, bool copy = false);
/// Converts to the dtype of `other`.
Tensor to(Tensor input, Tensor other);
/// Converts to the dtype of `other`.
Tensor type_as(Tensor input, Tensor other);
/// Converts to float32.
Tensor float_(Tensor input);
/// Converts to float64.
Tensor double_(Tensor input);
/// Converts to float16.
Tensor half(Tensor input);
/// Converts to bfloat16.
Tensor bfloat16(Tensor input);
/// Converts to uint8.
Tensor byte(Tensor input);
/// Converts to int8.
Tensor char_(Tensor input);
/// Converts to int16.
Tensor short_(Tensor input);
/// Converts to int32.
Tensor int_(Tensor input);
/// Converts to int64.
Tensor long_(Tensor input);
/// Converts to bool.
Tensor bool_(Tensor input);
/// A copy.
Tensor clone(Tensor input);
/// `input` itself: the compiler chooses layouts.
Tensor contiguous(Tensor input);

} // namespace gradc
