// The contraction's products by mma.sync, with float32 sums.
//
// Counted in 32-bit words, m16n8k16 on halves and m16n8k8 on tf32 take their operands in the same way: thread
// 4 * g + t of a warp holds words t and t + 4 of rows g and g + 8, and of column g. It gets the sums of those rows with
// columns 2 * t and 2 * t + 1.
#include "codegen/cuda/gemm.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace gradc::cuda {
namespace {

/// Float32 stands for tf32.
DType formatOf(Dot dot) {
  return dot == Dot::f16 ? DType::float16 : dot == Dot::bf16 ? DType::bfloat16 : DType::float32;
}

class TensorCoreGemm : public Gemm {
public:
  TensorCoreGemm(LoopBuilder &builder, const Nest &nest, GpuGemmScheduleAttr schedule)
      : Gemm(builder, nest, schedule), format(formatOf(schedule.getDot())) {
    slabType = b.getIntegerType(8 * abi::sizeOf(format));
    assert(depth == slabWords * perWord());
    reserveShared();
  }

private:
  static constexpr int64_t slabWords = 16, stepWords = 8;
  /// With this, the eight rows that a warp reads at once fall in different banks.
  static constexpr int64_t pitchWords = slabWords + 4;
  /// The grid of warps, and what one instruction covers.
  static constexpr std::array<int64_t, 2> warps{2, 4}, covered{16, 8};

  int64_t perWord() const { return 4 / abi::sizeOf(format); }
  int64_t freeStride(const Side &) const override { return pitchWords * perWord(); }
  int64_t sumStride(const Side &) const override { return 1; }

  Value toSlab(Value loaded) override {
    if (isHalf(format))
      return b.elements.toMemory(loaded, format);
    auto vector = dyn_cast<VectorType>(loaded.getType());
    if (!vector)
      return NVVM::ConvertFloatToTF32Op::create(b, slabType, loaded, NVVM::FPRoundingMode::RNA);
    auto lanes = llvm::map_to_vector(llvm::seq(vector.getNumElements()),
                                     [&](int64_t lane) { return toSlab(vector::ExtractOp::create(b, loaded, lane)); });
    return vector::FromElementsOp::create(b, vector.clone(slabType), lanes);
  }

  int64_t repeats(int side) const { return sides[side].size / warps[side] / covered[side]; }
  /// Where along `side` this thread's warp has its instruction number `repeat`.
  Value startOf(int side, Value thread, int64_t repeat) {
    Value warp = b.divide(thread, warpThreads);
    Value place = side == rows ? b.divide(warp, warps[columns]) : b.remainder(warp, warps[columns]);
    return b.multiply(b.add(b.multiply(place, repeats(side)), repeat), covered[side]);
  }
  Value groupOf(Value thread) { return b.divide(b.remainder(thread, warpThreads), 4); }

  Values startSums() override { return Values(repeats(rows) * repeats(columns) * 4, b.zeros(sumType)); }

  Values fragment(int side, Value slab, Value thread, int64_t repeat, int64_t firstWord) {
    Value first =
        b.add(b.multiply(b.add(startOf(side, thread, repeat), groupOf(thread)), pitchWords), b.remainder(thread, 4));
    Values words;
    for (int64_t word : {firstWord, firstWord + 4}) {
      for (int64_t row = 0; row < covered[side]; row += 8) {
        words.push_back(loadShared(slab, b.getI32Type(), b.add(first, row * pitchWords + word)));
        if (format == DType::float16)
          words.back() = LLVM::BitcastOp::create(b, VectorType::get(2, b.getF16Type()), words.back());
      }
    }
    return words;
  }

  Values multiply(Value thread, std::array<Value, 2> slabs, ValueRange carried) override {
    using NVVM::MMALayout, NVVM::MMATypes;
    MMATypes type = format == DType::float16    ? MMATypes::f16
                    : format == DType::bfloat16 ? MMATypes::bf16
                                                : MMATypes::tf32;
    Type result = LLVM::LLVMStructType::getLiteral(b.getContext(), SmallVector<Type>(4, sumType));
    Values sums(carried);
    for (int64_t word = 0; word < slabWords; word += stepWords) {
      auto right = llvm::map_to_vector(llvm::seq(repeats(columns)), [&](int64_t repeat) {
        return fragment(columns, slabs[columns], thread, repeat, word);
      });
      for (int64_t row : llvm::seq(repeats(rows))) {
        Values left = fragment(rows, slabs[rows], thread, row, word);
        for (int64_t column : llvm::seq(repeats(columns))) {
          MutableArrayRef<Value> four = MutableArrayRef(sums).slice((row * repeats(columns) + column) * 4, 4);
          Value product = NVVM::MmaOp::create(
              b, result, left, right[column], four, {covered[rows], covered[columns], stepWords * perWord()},
              std::nullopt, std::nullopt, std::array{type, type}, std::array{MMALayout::row, MMALayout::col});
          for (auto [number, sum] : llvm::enumerate(four))
            sum = LLVM::ExtractValueOp::create(b, product, number);
        }
      }
    }
    return sums;
  }

  void saveSums(Value thread, ValueRange sums, Value tile) override {
    for (int64_t pair : llvm::seq<int64_t>(sums.size() / 2)) {
      Value row = b.add(b.add(startOf(rows, thread, pair / 2 / repeats(columns)), groupOf(thread)), pair % 2 * 8);
      Value column =
          b.add(startOf(columns, thread, pair / 2 % repeats(columns)), b.multiply(b.remainder(thread, 4), 2));
      storeShared(vector::FromElementsOp::create(b, VectorType::get(2, sumType), sums.slice(2 * pair, 2)), tile,
                  b.add(b.multiply(row, tilePitch()), column));
    }
  }

  DType format;
};

} // namespace

std::unique_ptr<Emitter> onTensorCores(LoopBuilder &builder, const Nest &nest, GpuGemmScheduleAttr schedule) {
  return std::make_unique<TensorCoreGemm>(builder, nest, schedule);
}

} // namespace gradc::cuda
