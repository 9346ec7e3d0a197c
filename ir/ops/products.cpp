#include "ir/ops/support/formulas.h"
#include "ir/ops/support/ops.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

using llvm::StringRef;

namespace gradc {

namespace {
/// A tensor with a letter for each dimension.
struct Term {
  Tensor tensor;
  std::string labels;

  /// Sums over the letters that are not in `needed`.
  void keepOnly(StringRef needed) {
    Shape dims;
    for (auto [dim, label] : llvm::enumerate(labels))
      if (!needed.contains(label))
        dims.push_back(dim);
    if (!dims.empty())
      tensor = sumOver(tensor, dims);
    llvm::erase_if(labels, [&](char label) { return !needed.contains(label); });
  }
};
} // namespace

constexpr StringRef alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// `count` letters, counted from the end so that broadcast dimensions line up. They leave a to t free.
static std::string batchLabels(int64_t count) { return alphabet.take_back(std::max<int64_t>(count, 0)).str(); }

/// Leaves each letter at most once in a term, and with one size.
static void alignLabels(llvm::MutableArrayRef<Term> terms) {
  std::map<char, std::pair<int64_t, Tensor>> sizes;
  for (Term &term : terms) {
    for (auto [label, size] : llvm::zip_equal(term.labels, term.tensor.shape())) {
      auto &[known, from] = sizes.try_emplace(label, size, term.tensor).first->second;
      if (known != size && known != 1 && size != 1)
        fail("{0} and {1} do not fit together: the sizes {2} and {3} differ", from, term.tensor, known, size);
      if (known == 1)
        sizes[label] = {size, term.tensor};
    }
  }
  for (auto &[tensor, labels] : terms) {
    for (int64_t dim = 0; dim < labels.size();) {
      char label = labels[dim];
      if (size_t again = labels.find(label, dim + 1); again != std::string::npos) {
        if (tensor.size(dim) != tensor.size(again))
          fail("'{0}' stands for two dimensions of {1} that differ", label, tensor);
        tensor = movedim(diagonal(tensor, 0, dim, again), -1, dim);
        labels.erase(again, 1);
      } else if (tensor.size(dim) != sizes[label].first) {
        tensor = squeeze(tensor, dim);
        labels.erase(dim, 1);
      } else {
        ++dim;
      }
    }
  }
}

/// The sum of the terms' products over every letter that is not in `result`. Halves give float32.
static Tensor wideProduct(llvm::SmallVector<Term> terms, const std::string &result) {
  for (Term &term : terms)
    requireSameType(terms[0].tensor, term.tensor);
  if (terms[0].tensor.dtype() == DType::boolean)
    fail("{0} must be converted to numbers before it is multiplied", terms[0].tensor);
  alignLabels(terms);
  for (Term &term : terms)
    term.tensor = widen(term.tensor);

  Term total = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string needed = result, kept;
    for (const Term &later : llvm::drop_begin(terms, next + 1))
      needed += later.labels;
    Term &factor = terms[next];
    total.keepOnly(needed + factor.labels);
    factor.keepOnly(needed + total.labels);
    for (char label : needed)
      if (StringRef(total.labels + factor.labels).contains(label) && !StringRef(kept).contains(label))
        kept += label;
    total = {prim::contract({total.labels, factor.labels, kept}, total.tensor, factor.tensor), kept};
  }
  total.keepOnly(result);
  if (terms.size() > 1)
    return total.tensor;
  return prim::transpose(total.tensor, Shape(llvm::map_range(result, [&](char c) { return total.labels.find(c); })));
}

static Tensor sumOfProducts(llvm::SmallVector<Term> terms, const std::string &result, Tensor bias = {}) {
  Tensor product = wideProduct(terms, result);
  if (bias) {
    requireSameType(terms[0].tensor, bias);
    product = product + conform(bias, product.shape(), product.dtype());
  }
  return convert(product, terms[0].tensor.dtype());
}

/// A dimension that is summed over never broadcasts.
static void requireInner(Tensor a, int64_t aDim, Tensor b, int64_t bDim) {
  if (a.size(aDim) != b.size(bDim))
    fail("cannot multiply {0} by {1}: the inner sizes {2} and {3} differ", a, b, a.size(aDim), b.size(bDim));
}

Tensor matmul(Tensor input, Tensor other) {
  requireRank(input, 1, abi::maxRank);
  requireRank(other, 1, abi::maxRank, "other");
  std::string m = input.rank() > 1 ? "m" : "", n = other.rank() > 1 ? "n" : "";
  requireInner(input, -1, other, n.empty() ? -1 : -2);
  return sumOfProducts(
      {{input, batchLabels(input.rank() - 2) + m + "k"}, {other, batchLabels(other.rank() - 2) + "k" + n}},
      batchLabels(std::max(input.rank(), other.rank()) - 2) + m + n);
}

Tensor linear(Tensor input, Tensor weight, Tensor bias) {
  requireRank(input, 1, abi::maxRank);
  requireRank(weight, 1, 2, "weight");
  if (input.size(-1) != weight.size(-1))
    fail("input is {0}, but the weight {1} takes {2} features", input, weight, weight.size(-1));
  std::string rows = batchLabels(input.rank() - 1), n = weight.rank() == 2 ? "n" : "";
  return sumOfProducts({{input, rows + "k"}, {weight, n + "k"}}, rows + n, bias);
}

Tensor bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor bias) {
  requireRank(weight, 3, 3, "weight");
  int64_t last = existingDim(input1, -1);
  requireInner(input1, last, weight, 1);
  requireShape(input2, resized(input1, last, weight.size(2)), "input2");
  std::string rows = batchLabels(last);
  return sumOfProducts({{input1, rows + "i"}, {weight, "nij"}, {input2, rows + "j"}}, rows + "n", bias);
}

static Tensor matmulOfRanks(Tensor input, int64_t rank, Tensor other, int64_t otherRank) {
  requireRank(input, rank, rank, "the first operand");
  requireRank(other, otherRank, otherRank, "the second operand");
  if (rank == 3 && input.size(0) != other.size(0))
    fail("{0} and {1} must hold equally many matrices", input, other);
  return matmul(input, other);
}

Tensor mm(Tensor input, Tensor mat2) { return matmulOfRanks(input, 2, mat2, 2); }
Tensor bmm(Tensor input, Tensor mat2) { return matmulOfRanks(input, 3, mat2, 3); }
Tensor mv(Tensor input, Tensor vec) { return matmulOfRanks(input, 2, vec, 1); }
Tensor dot(Tensor input, Tensor tensor) { return matmulOfRanks(input, 1, tensor, 1); }

Tensor inner(Tensor input, Tensor other) {
  return input.rank() == 0 || other.rank() == 0 ? input * other : tensordot(input, movedim(other, -1, 0), 1);
}

Tensor outer(Tensor input, Tensor vec2) {
  requireRank(input, 1, 1);
  requireRank(vec2, 1, 1, "vec2");
  return unsqueeze(input, 1) * vec2;
}

Tensor kron(Tensor input, Tensor other) {
  Shape coarse, fine, merged;
  for (int64_t dim = -std::max(input.rank(), other.rank()); dim < 0; ++dim) {
    int64_t blocks = -dim <= input.rank() ? input.size(dim) : 1, each = -dim <= other.rank() ? other.size(dim) : 1;
    coarse.append({blocks, 1});
    fine.append({1, each});
  }
  Tensor blocks = reshape(input, coarse) * reshape(other, fine);
  for (int64_t dim = 0; dim < blocks.rank(); dim += 2)
    merged.push_back(blocks.size(dim) * blocks.size(dim + 1));
  return reshape(blocks, merged);
}

Tensor cross(Tensor input, Tensor other, std::optional<int64_t> dim) {
  requireRank(other, input.rank(), input.rank(), "other");
  Shape shape = input.shape();
  int64_t along = dim ? existingDim(input, *dim) : llvm::find(shape, 3) - shape.begin();
  if (along == input.rank() || input.size(along) != 3 || other.size(along) != 3)
    fail("{0} and {1} need a dimension of size 3 to take the product along", input, other);
  return roll(input, -1, along) * roll(other, 1, along) - roll(input, 1, along) * roll(other, -1, along);
}

/// A `beta` of zero leaves `input` out, NaN included.
static Tensor addTo(Tensor input, Tensor product, Tensor beta, Tensor alpha) {
  requireSameType(input, product);
  input = stretch(input, product.shape());
  return beta.splat() == 0 ? product * alpha : add(input * beta, product, alpha);
}

Tensor addmm(Tensor input, Tensor mat1, Tensor mat2, Tensor beta, Tensor alpha) {
  return addTo(input, mm(mat1, mat2), beta, alpha);
}

Tensor addmv(Tensor input, Tensor mat, Tensor vec, Tensor beta, Tensor alpha) {
  return addTo(input, mv(mat, vec), beta, alpha);
}

Tensor addr(Tensor input, Tensor vec1, Tensor vec2, Tensor beta, Tensor alpha) {
  return addTo(input, outer(vec1, vec2), beta, alpha);
}

Tensor baddbmm(Tensor input, Tensor batch1, Tensor batch2, Tensor beta, Tensor alpha) {
  return addTo(input, bmm(batch1, batch2), beta, alpha);
}

Tensor addbmm(Tensor input, Tensor batch1, Tensor batch2, Tensor beta, Tensor alpha) {
  return addTo(input, sum(bmm(batch1, batch2), 0, false, batch1.dtype()), beta, alpha);
}

Tensor tensordot(Tensor a, Tensor b, int64_t dims) {
  requireRange(dims, 0, "dims", std::min(a.rank(), b.rank()));
  int64_t front = a.rank() - dims, back = b.rank() - dims;
  requireRange(a.rank() + back, 0, "the number of different dimensions", alphabet.size());
  return sumOfProducts({{a, alphabet.take_front(a.rank()).str()}, {b, alphabet.substr(front, b.rank()).str()}},
                       (alphabet.take_front(front) + alphabet.substr(a.rank(), back)).str());
}

Tensor tensordot(Tensor a, Tensor b, Literal dims) {
  Tensor pairs = dims.values;
  if (pairs.dtype() != DType::int64 || pairs.rank() != 2 || pairs.size(0) != 2)
    fail("dims must be a number, or two equally long lists of dimensions");
  auto values = pairs.value().getDefiningOp<ConstantOp>().getValue().getValues<int64_t>();
  Shape both(values.begin(), values.end());
  int64_t count = pairs.size(1);
  return tensordot(movedim(a, Dims(both).take_front(count), dimRange(-count, 0)),
                   movedim(b, Dims(both).take_back(count), dimRange(0, count)), count);
}

/// One part of an equation, with its "..." as `filling`.
static std::string spelledOut(StringRef part, StringRef filling) {
  auto [before, after] = part.split("...");
  if (!llvm::all_of((before + after).str(), llvm::isAlpha))
    fail("'{0}' in the equation may hold only letters and one '...'", part);
  return (before + (part.contains("...") ? filling : "") + after).str();
}

Tensor einsum(StringRef equation, TensorList operands) {
  requireTensors(operands);
  std::string text = equation.str(), spare = alphabet.str();
  llvm::erase(text, ' ');
  llvm::erase_if(spare, [&](char label) { return equation.contains(label); });
  auto [inputs, output] = StringRef(text).split("->");
  llvm::SmallVector<StringRef> parts;
  inputs.split(parts, ',');
  if (parts.size() != operands.size())
    fail("the equation '{0}' is for {1} operands, but there are {2}", equation, parts.size(), operands.size());

  llvm::SmallVector<Term> terms;
  int64_t mostHidden = 0;
  for (auto [part, operand] : llvm::zip_equal(parts, operands)) {
    int64_t hidden = operand.rank() - static_cast<int64_t>(spelledOut(part, "").size());
    terms.push_back({operand, spelledOut(part, StringRef(spare).take_back(std::max<int64_t>(hidden, 0)))});
    if (terms.back().labels.size() != operand.rank())
      fail("'{0}' in the equation does not fit {1}", part, operand);
    mostHidden = std::max(mostHidden, hidden);
  }

  StringRef hidden = StringRef(spare).take_back(mostHidden);
  if (StringRef(text).contains("->")) {
    for (char label : spelledOut(output, ""))
      if (!inputs.contains(label) || output.count(label) > 1)
        fail("'{0}' must stand once in the result of '{1}', and in an operand", label, equation);
    return sumOfProducts(terms, spelledOut(output, hidden));
  }
  std::string single = inputs.str();
  llvm::erase_if(single, [&](char label) { return !llvm::isAlpha(label) || inputs.count(label) > 1; });
  llvm::sort(single);
  return sumOfProducts(terms, hidden.str() + single);
}

Tensor matrix_power(Tensor input, int64_t n) {
  requireRank(input, 2, abi::maxRank);
  requireInner(input, -1, input, -2);
  requireRange(n, 0, "n");
  if (n < 2)
    return n == 0 ? expand_as(eye(input.size(-1), {}, input.dtype()), input) : clone(input);
  Tensor root = matrix_power(input, n / 2), even = matmul(root, root);
  return n % 2 == 0 ? even : matmul(even, input);
}

Tensor linalg::cross(Tensor input, Tensor other, int64_t dim) { return gradc::cross(input, other, dim); }
Tensor linalg::vecdot(Tensor x, Tensor y, int64_t dim) { return sum(x * y, dim); }

} // namespace gradc
