// Norms, distances and normalisation.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

namespace linalg {
/// The vector norm of order `ord`. Its gradient at zero is zero.
Tensor vector_norm(Tensor x, double ord = 2, Ints dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// `vector_norm`, or the Frobenius norm of matrices.
Tensor norm(Tensor A, std::optional<double> ord = {}, Ints dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
} // namespace linalg
/// `linalg.vector_norm`.
Tensor norm(Tensor input, std::optional<double> p = 2, Ints dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
/// The Frobenius norm.
Tensor norm(Tensor input, MatrixNorm p, Ints dim = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// `input` over its norm, or over `eps` if that is larger.
Tensor normalize(Tensor input, double p = 2, Ints dim = 1, double eps = 1e-12);
/// The norm of the difference.
Tensor dist(Tensor input, Tensor other, double p = 2);
/// The norm of `x1 - x2 + eps` along the last dimension.
Tensor pairwise_distance(Tensor x1, Tensor x2, double p = 2, double eps = 1e-6, bool keepdim = false);
/// The distance from each row of `x1` to each row of `x2`.
Tensor cdist(Tensor x1, Tensor x2, double p = 2);
/// The cosine of the angle between vectors, whose norms count as at least `eps`.
Tensor cosine_similarity(Tensor x1, Tensor x2, int64_t dim = 1, double eps = 1e-8);

/// Standardises each channel. With `training`, it uses the batch's statistics and updates the running ones.
Tensor batch_norm(Tensor input, Tensor running_mean /*= {}*/, Tensor running_var /*= {}*/, Tensor weight = {},
                  Tensor bias = {}, bool training = false, double momentum = 0.1, double eps = 1e-5);
/// Standardises each channel of each sample.
Tensor instance_norm(Tensor input, Tensor running_mean = {}, Tensor running_var = {}, Tensor weight = {},
                     Tensor bias = {}, bool use_input_stats = true, double momentum = 0.1, double eps = 1e-5);
/// Standardises over the last dimensions.
Tensor layer_norm(Tensor input, Ints normalized_shape, Tensor weight = {}, Tensor bias = {}, double eps = 1e-5);
/// Standardises each group of channels of each sample.
Tensor group_norm(Tensor input, int64_t num_groups, Tensor weight = {}, Tensor bias = {}, double eps = 1e-5);
/// Divides by the root mean square over the last dimensions.
Tensor rms_norm(Tensor input, Ints normalized_shape, Tensor weight = {}, std::optional<double> eps = {});
/// Divides by a power of the mean square of `size` neighbouring channels.
Tensor local_response_norm(Tensor input, int64_t size, double alpha = 1e-4, double beta = 0.75, double k = 1);

} // namespace gradc
