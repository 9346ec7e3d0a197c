// Reductions and scans. Where `dim` is left out, a reduction covers every dimension.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The sum. Integers give int64.
Tensor sum(Tensor input, Ints dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// The sum, passing over NaN.
Tensor nansum(Tensor input, Ints dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// The mean.
Tensor mean(Tensor input, Ints dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// The mean, passing over NaN.
Tensor nanmean(Tensor input, Ints dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// The product. Integers give int64.
Tensor prod(Tensor input, Ints dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// `log(sum(exp(input)))`, without overflow.
Tensor logsumexp(Tensor input, Ints dim, bool keepdim = false);
/// Whether any element is nonzero.
Tensor any(Tensor input, Ints dim = {}, bool keepdim = false);
/// Whether every element is nonzero.
Tensor all(Tensor input, Ints dim = {}, bool keepdim = false);
/// How many elements are nonzero.
Tensor count_nonzero(Tensor input, Ints dim = {});
/// The sum of a matrix's diagonal.
Tensor trace(Tensor input);

/// The largest element. Ties share the gradient.
Tensor amax(Tensor input, Ints dim = {}, bool keepdim = false);
/// The smallest element. Ties share the gradient.
Tensor amin(Tensor input, Ints dim = {}, bool keepdim = false);
/// `amin` and `amax`.
TensorList aminmax(Tensor input, Ints dim = {}, bool keepdim = false);
/// The position of the first largest element.
Tensor argmax(Tensor input, std::optional<int64_t> dim = {}, bool keepdim = false);
/// The position of the first smallest element.
Tensor argmin(Tensor input, std::optional<int64_t> dim = {}, bool keepdim = false);
/// The largest of all elements.
Tensor max(Tensor input);
/// The largest element along `dim` and its position. The first of a tie gets the gradient.
TensorList max(Tensor input, int64_t dim, bool keepdim = false);
/// `maximum`.
Tensor max(Tensor input, Tensor other);
/// The smallest of all elements.
Tensor min(Tensor input);
/// The smallest element along `dim` and its position. The first of a tie gets the gradient.
TensorList min(Tensor input, int64_t dim, bool keepdim = false);
/// `minimum`.
Tensor min(Tensor input, Tensor other);

/// The variance. It divides by the count less `correction`, which is 1 by default.
Tensor var(Tensor input, Ints dim = {}, std::optional<bool> unbiased = {}, bool keepdim = false,
           std::optional<double> correction = {});
/// The standard deviation.
Tensor std_(Tensor input, Ints dim = {}, std::optional<bool> unbiased = {}, bool keepdim = false,
            std::optional<double> correction = {});
/// `var` and `mean`.
TensorList var_mean(Tensor input, Ints dim = {}, std::optional<bool> unbiased = {}, bool keepdim = false,
                    std::optional<double> correction = {});
/// `std` and `mean`.
TensorList std_mean(Tensor input, Ints dim = {}, std::optional<bool> unbiased = {}, bool keepdim = false,
                    std::optional<double> correction = {});

/// Running sums.
Tensor cumsum(Tensor input, int64_t dim, std::optional<DType> dtype = {});
/// Running products.
Tensor cumprod(Tensor input, int64_t dim, std::optional<DType> dtype = {});
/// The logarithms of the running sums of `exp(input)`, without overflow.
Tensor logcumsumexp(Tensor input, int64_t dim);
/// Running maxima and their positions.
TensorList cummax(Tensor input, int64_t dim);
/// Running minima and their positions.
TensorList cummin(Tensor input, int64_t dim);
/// The differences of neighbours, taken `n` times.
Tensor diff(Tensor input, int64_t n = 1, int64_t dim = -1, Tensor prepend = {}, Tensor append = {});

} // namespace gradc
