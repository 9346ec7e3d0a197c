// Losses.
#pragma once

#include "ir/ops/classification.h"

namespace gradc {

/// Reduction, and the sum over the size of the batch.
enum class DivergenceReduction { none, mean, sum, batchmean };

/// The squared difference.
Tensor mse_loss(Tensor input, Tensor target, std::optional<bool> size_average = {}, std::optional<bool> reduce = {},
                Reduction reduction = Reduction::mean, Tensor weight = {});
/// The absolute difference.
Tensor l1_loss(Tensor input, Tensor target, std::optional<bool> size_average = {}, std::optional<bool> reduce = {},
               Reduction reduction = Reduction::mean, Tensor weight = {});
/// `huber_loss` over `beta`, which has the slope of `l1_loss` far from zero.
Tensor smooth_l1_loss(Tensor input, Tensor target, std::optional<bool> size_average = {},
                      std::optional<bool> reduce = {}, Reduction reduction = Reduction::mean, double beta = 1);
/// Half the squared difference up to `delta`, and a straight line beyond.
Tensor huber_loss(Tensor input, Tensor target, Reduction reduction = Reduction::mean, double delta = 1,
                  Tensor weight = {});
/// The cross entropy of probabilities with targets from 0 to 1.
Tensor binary_cross_entropy(Tensor input, Tensor target, Tensor weight = {}, std::optional<bool> size_average = {},
                            std::optional<bool> reduce = {}, Reduction reduction = Reduction::mean);
/// `binary_cross_entropy` of `sigmoid(input)`, without overflow.
Tensor binary_cross_entropy_with_logits(Tensor input, Tensor target, Tensor weight = {},
                                        std::optional<bool> size_average = {}, std::optional<bool> reduce = {},
                                        Reduction reduction = Reduction::mean, Tensor pos_weight = {});
/// The Kullback-Leibler divergence of the log-probabilities `input` from `target`.
Tensor kl_div(Tensor input, Tensor target, std::optional<bool> size_average = {}, std::optional<bool> reduce = {},
              DivergenceReduction reduction = DivergenceReduction::mean, bool log_target = false);
/// Minus the log-likelihood of counts under a Poisson distribution.
Tensor poisson_nll_loss(Tensor input, Tensor target, bool log_input = true, bool full = false,
                        std::optional<bool> size_average = {}, double eps = 1e-8, std::optional<bool> reduce = {},
                        Reduction reduction = Reduction::mean);
/// Minus the log-likelihood of `target` under a normal distribution.
Tensor gaussian_nll_loss(Tensor input, Tensor target, Tensor var, bool full = false, double eps = 1e-6,
                         Reduction reduction = Reduction::mean);
/// The logistic loss, for targets of 1 and -1.
Tensor soft_margin_loss(Tensor input, Tensor target, std::optional<bool> size_average = {},
                        std::optional<bool> reduce = {}, Reduction reduction = Reduction::mean);
/// The mean over the classes of `binary_cross_entropy_with_logits`.
Tensor multilabel_soft_margin_loss(Tensor input, Tensor target, Tensor weight = {},
                                   std::optional<bool> size_average = {}, std::optional<bool> reduce = {},
                                   Reduction reduction = Reduction::mean);
/// `input` where the target is 1, and how far it falls short of `margin` where it is -1.
Tensor hinge_embedding_loss(Tensor input, Tensor target, double margin = 1, std::optional<bool> size_average = {},
                            std::optional<bool> reduce = {}, Reduction reduction = Reduction::mean);
/// Draws pairs of rows together where the target is 1, and apart where it is -1.
Tensor cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, double margin = 0,
                             std::optional<bool> size_average = {}, std::optional<bool> reduce = {},
                             Reduction reduction = Reduction::mean);
/// How far `input1` falls short of leading `input2` by `margin`, or of trailing it where the target is -1.
Tensor margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, double margin = 0,
                           std::optional<bool> size_average = {}, std::optional<bool> reduce = {},
                           Reduction reduction = Reduction::mean);
/// The hinge loss of one class against each of the others.
Tensor multi_margin_loss(Tensor input, Tensor target, int64_t p = 1, double margin = 1, Tensor weight = {},
                         std::optional<bool> size_average = {}, std::optional<bool> reduce = {},
                         Reduction reduction = Reduction::mean);
/// The hinge loss of several classes, listed up to the first -1, against each of the others.
Tensor multilabel_margin_loss(Tensor input, Tensor target, std::optional<bool> size_average = {},
                              std::optional<bool> reduce = {}, Reduction reduction = Reduction::mean);
/// How far `anchor` is from being nearer to `positive` than to `negative` by `margin`.
Tensor triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, double margin = 1, double p = 2,
                           double eps = 1e-6, bool swap = false, std::optional<bool> size_average = {},
                           std::optional<bool> reduce = {}, Reduction reduction = Reduction::mean);
/// `triplet_margin_loss` with the Euclidean distance.
Tensor triplet_margin_with_distance_loss(Tensor anchor, Tensor positive, Tensor negative, double margin = 1,
                                         bool swap = false, Reduction reduction = Reduction::mean);

namespace nn {
inline constexpr auto &MSELoss = mse_loss;
inline constexpr auto &L1Loss = l1_loss;
inline constexpr auto &SmoothL1Loss = smooth_l1_loss;
inline constexpr auto &HuberLoss = huber_loss;
inline constexpr auto &CrossEntropyLoss = cross_entropy;
inline constexpr auto &NLLLoss = nll_loss;
inline constexpr auto &BCELoss = binary_cross_entropy;
inline constexpr auto &BCEWithLogitsLoss = binary_cross_entropy_with_logits;
inline constexpr auto &KLDivLoss = kl_div;
inline constexpr auto &PoissonNLLLoss = poisson_nll_loss;
inline constexpr auto &GaussianNLLLoss = gaussian_nll_loss;
inline constexpr auto &SoftMarginLoss = soft_margin_loss;
inline constexpr auto &MultiLabelSoftMarginLoss = multilabel_soft_margin_loss;
inline constexpr auto &HingeEmbeddingLoss = hinge_embedding_loss;
inline constexpr auto &CosineEmbeddingLoss = cosine_embedding_loss;
inline constexpr auto &MarginRankingLoss = margin_ranking_loss;
inline constexpr auto &MultiMarginLoss = multi_margin_loss;
inline constexpr auto &MultiLabelMarginLoss = multilabel_margin_loss;
inline constexpr auto &TripletMarginLoss = triplet_margin_loss;
inline constexpr auto &TripletMarginWithDistanceLoss = triplet_margin_with_distance_loss;
} // namespace nn

} // namespace gradc
