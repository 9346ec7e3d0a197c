// Instructions that a whole warp executes together: shuffles and matrix products.
#include "tests/cuda/simulator/warp.h"

namespace simulator {
namespace {

enum class Mode { up, down, butterfly, index };

template <Mode mode, bool withPredicate>
void shuffle(Warp &warp, const Instruction &instruction) {
  const int *sources = &instruction.operands[withPredicate ? 2 : 1];
  const Row &values = warp.rows[sources[0]], &amounts = warp.rows[sources[1]], &limits = warp.rows[sources[2]];
  for (uint32_t members : warp.rows[sources[3]].low)
    if (members != allLanes)
      throw Fault("a shuffle's mask leaves out some of the warp");
  std::array<bool, warpSize> inRange;
  assign<uint32_t>(warp, instruction.operands[0], [&](int lane) {
    int amount = amounts.low[lane] & 31, clamp = limits.low[lane] & 31, segment = limits.low[lane] >> 8 & 31;
    int first = lane & segment, bound = first | (clamp & ~segment);
    int source = mode == Mode::up          ? lane - amount
                 : mode == Mode::down      ? lane + amount
                 : mode == Mode::butterfly ? lane ^ amount
                                           : first | (amount & ~segment);
    inRange[lane] = mode == Mode::up ? source >= bound : source <= bound;
    return values.low[inRange[lane] ? source : lane];
  });
  if constexpr (withPredicate)
    assign<bool>(warp, instruction.operands[1], [&](int lane) { return inRange[lane]; });
}

template <Mode mode>
Step decodeShuffle(const Opcode &opcode) {
  return opcode.results == 2 ? shuffle<mode, true> : shuffle<mode, false>;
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
  if (name == "shfl.sync.up.b32")
    return decodeShuffle<Mode::up>(opcode);
  if (name == "shfl.sync.down.b32")
    return decodeShuffle<Mode::down>(opcode);
  if (name == "shfl.sync.bfly.b32")
    return decodeShuffle<Mode::butterfly>(opcode);
  if (name == "shfl.sync.idx.b32")
    return decodeShuffle<Mode::index>(opcode);
  if (name == "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
    return multiplyMatrices<Half>;
  if (name == "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
    return multiplyMatrices<BFloat>;
  if (name == "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")
    return multiplyMatrices<float>;
  return nullptr;
}

} // namespace simulator
