// Random tensors and dropout. Each number depends only on the seed, the count of calls, its node and its index.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// Uniform in `[0, 1)`.
Tensor rand(Ints size, std::optional<DType> dtype = {});
/// `rand` in the shape of `input`.
Tensor rand_like(Tensor input, std::optional<DType> dtype = {});
/// Standard normal.
Tensor randn(Ints size, std::optional<DType> dtype = {});
/// `randn` in the shape of `input`.
Tensor randn_like(Tensor input, std::optional<DType> dtype = {});
/// Whole numbers from `low` up to, but not including, `high`.
Tensor randint(int64_t low, int64_t high, Ints size, std::optional<DType> dtype = {});
/// Whole numbers from 0 up to, but not including, `high`.
Tensor randint(int64_t high, Ints size, std::optional<DType> dtype = {});
/// `randint` in the shape of `input`.
Tensor randint_like(Tensor input, int64_t low, int64_t high, std::optional<DType> dtype = {});
/// `randint` from 0, in the shape of `input`.
Tensor randint_like(Tensor input, int64_t high, std::optional<DType> dtype = {});
/// The numbers below `n` in a random order.
Tensor randperm(int64_t n, std::optional<DType> dtype = {});
/// Normal, with a mean or a deviation for each element.
Tensor normal(Tensor mean, Tensor std = 1.0);
/// Normal, with one mean and deviation.
Tensor normal(double mean, double std, Ints size, std::optional<DType> dtype = {});
/// 1 with the probability `p`, or else with that in `input`, and otherwise 0.
Tensor bernoulli(Tensor input, std::optional<double> p = {});
/// Indices into the last dimension, drawn in proportion to the weights in `input`.
Tensor multinomial(Tensor input, int64_t num_samples, bool replacement = false);
/// A soft sample of the classes that `logits` give. With `hard` it is one-hot, with the gradient of the soft one.
Tensor gumbel_softmax(Tensor logits, double tau = 1, bool hard = false, double eps = 1e-10, int64_t dim = -1);
/// Overwrites `input` with uniform numbers.
Tensor uniform_(Tensor input, double from = 0, double to = 1);
/// Overwrites `input` with normal numbers.
Tensor normal_(Tensor input, double mean = 0, double std = 1);
/// Overwrites `input` with 1 with the probability `p`, and otherwise 0.
Tensor bernoulli_(Tensor input, double p = 0.5);

/// Zeroes each element with the probability `p`, and scales the rest to keep the mean.
Tensor dropout(Tensor input, double p = 0.5, bool training = true, bool inplace = false);
/// `dropout` of whole channels in one dimension.
Tensor dropout1d(Tensor input, double p = 0.5, bool training = true, bool inplace = false);
/// `dropout` of whole channels in two dimensions.
Tensor dropout2d(Tensor input, double p = 0.5, bool training = true, bool inplace = false);
/// `dropout` of whole channels in three dimensions.
Tensor dropout3d(Tensor input, double p = 0.5, bool training = true, bool inplace = false);
/// Dropout that keeps the mean and variance of `selu`'s results.
Tensor alpha_dropout(Tensor input, double p = 0.5, bool training = false, bool inplace = false);
/// `alpha_dropout` of whole channels.
Tensor feature_alpha_dropout(Tensor input, double p = 0.5, bool training = false, bool inplace = false);
/// `leaky_relu`, with a random slope in training and the mean slope otherwise.
Tensor rrelu(Tensor input, double lower = 1.0 / 8, double upper = 1.0 / 3, bool training = false, bool inplace = false);

} // namespace gradc
