// Matrix products and other contractions.
#pragma once

#include "ir/ops/support/types.h"

namespace gradc {

/// The matrix product. Vectors are rows or columns, and batch dimensions broadcast.
Tensor matmul(Tensor input, Tensor other);
/// `input @ weight.T + bias`.
Tensor linear(Tensor input, Tensor weight, Tensor bias = {});
/// `input1 @ weight[k] @ input2 + bias[k]` for each `k`.
Tensor bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor bias = {});
/// The product of two matrices.
Tensor mm(Tensor input, Tensor mat2);
/// The products of two batches of matrices.
Tensor bmm(Tensor input, Tensor mat2);
/// The product of a matrix and a vector.
Tensor mv(Tensor input, Tensor vec);
/// The dot product of two vectors.
Tensor dot(Tensor input, Tensor tensor);
/// Dot products along the last dimensions.
Tensor inner(Tensor input, Tensor other);
/// The outer product of two vectors.
Tensor outer(Tensor input, Tensor vec2);
/// The Kronecker product.
Tensor kron(Tensor input, Tensor other);
/// The cross product, along `dim` or the first dimension of size 3.
Tensor cross(Tensor input, Tensor other, std::optional<int64_t> dim = {});
/// `beta * input + alpha * mm(mat1, mat2)`.
Tensor addmm(Tensor input, Tensor mat1, Tensor mat2, Tensor beta = 1, Tensor alpha = 1);
/// `beta * input + alpha * mv(mat, vec)`.
Tensor addmv(Tensor input, Tensor mat, Tensor vec, Tensor beta = 1, Tensor alpha = 1);
/// `beta * input + alpha * outer(vec1, vec2)`.
Tensor addr(Tensor input, Tensor vec1, Tensor vec2, Tensor beta = 1, Tensor alpha = 1);
/// `beta * input + alpha * bmm(batch1, batch2)`.
Tensor baddbmm(Tensor input, Tensor batch1, Tensor batch2, Tensor beta = 1, Tensor alpha = 1);
/// `baddbmm`, with the products summed over the batch.
Tensor addbmm(Tensor input, Tensor batch1, Tensor batch2, Tensor beta = 1, Tensor alpha = 1);
/// Contracts the last `dims` dimensions of `a` with the first of `b`.
Tensor tensordot(Tensor a, Tensor b, int64_t dims = 2);
/// Contracts the dimensions `dims[0]` of `a` with `dims[1]` of `b`.
Tensor tensordot(Tensor a, Tensor b, Literal dims);
/// A sum of products in Einstein's notation, taken from left to right.
Tensor einsum(llvm::StringRef equation, TensorList operands);
/// `input` multiplied by itself `n` times.
Tensor matrix_power(Tensor input, int64_t n);

namespace linalg {
/// The cross product along `dim`.
Tensor cross(Tensor input, Tensor other, int64_t dim = -1);
/// Dot products along `dim`.
Tensor vecdot(Tensor x, Tensor y, int64_t dim = -1);
} // namespace linalg

} // namespace gradc
