// Instructions that a whole warp executes together: shuffles and matrix products.
#include "tests/cuda/simulator/warp.h"

namespace simulator {
namespace {

void shuffleButterfly(Warp &warp, const Instruction &instruction) {
  auto operand = [&](int number, int lane) { return warp.rows[instruction.operands[number]].low[lane]; };
  for (int lane = 0; lane < warpSize; ++lane)
    if (operand(4, lane) != allLanes)
      throw Fault("a shuffle's mask leaves out some of the warp");
  assign<uint32_t>(warp, instruction.operands[0], [&](int lane) {
    int clamp = operand(3, lane) & 31, segment = operand(3, lane) >> 8 & 31;
    int source = lane ^ (operand(2, lane) & 31), last = (lane & segment) | (clamp & ~segment);
    return operand(1, source <= last ? source : lane);
  });
}

/// Element `index` of those in one register of a fragment. tf32, here `float`, ignores the last 13 bits.
template <typename T>
float element(uint32_t bits, int index) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(bits & ~0x1fffU);
  else
    return std::bit_cast<T>(static_cast<uint16_t>(bits >> 16 * index));
}

/// D = A B + C, where A is 16 rows of 32 bytes and B is 8 such columns. In the ISA's terms, a lane's `group` is its
/// groupID and its `member` is its threadID_in_group.
template <typename T>
void multiplyMatrices(Warp &warp, const Instruction &instruction) {
  constexpr int packed = 4 / sizeof(T), depth = 8 * packed;
  const int *d = instruction.operands.data(), *a = d + 4, *b = a + 4, *c = b + 2;
  float left[16][depth], right[depth][8];
  double sums[16][8];
  for (int lane = 0; lane < warpSize; ++lane) {
    int group = lane / 4, member = lane % 4;
    for (int i = 0; i < packed; ++i) {
      int k = member * packed + i;
      for (int r = 0; r < 4; ++r)
        left[group + r % 2 * 8][k + r / 2 * depth / 2] = element<T>(warp.rows[a[r]].low[lane], i);
      for (int r = 0; r < 2; ++r)
        right[k + r * depth / 2][group] = element<T>(warp.rows[b[r]].low[lane], i);
    }
    for (int r = 0; r < 4; ++r)
      sums[group + r / 2 * 8][member * 2 + r % 2] = get<float>(warp.rows[c[r]], lane);
  }
  for (int m = 0; m < 16; ++m)
    for (int k = 0; k < depth; ++k)
      for (int n = 0; n < 8; ++n)
        sums[m][n] += double{left[m][k]} * right[k][n];
  for (int r = 0; r < 4; ++r)
    assign<float>(warp, d[r], [&](int lane) { return sums[lane / 4 + r / 2 * 8][lane % 4 * 2 + r % 2]; });
}

} // namespace

Step decodeCollective(const Opcode &opcode) {
  std::string name = std::string(opcode.stem) + "." + std::string(opcode.type);
  if (name == "shfl.sync.bfly.b32")
    return shuffleButterfly;
  if (name == "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
    return multiplyMatrices<Half>;
  if (name == "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
    return multiplyMatrices<BFloat>;
  if (name == "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")
    return multiplyMatrices<float>;
  return nullptr;
}

} // namespace simulator
