// Loads and stores, with their checks.
#include "tests/cuda/simulator/warp.h"

#include <algorithm>
#include <cstring>

namespace simulator {
namespace {

enum class Space { generic, global, shared, local };
/// Where shared and local memory lie among generic addresses.
constexpr uint64_t sharedWindow = 1ULL << 48, localWindow = 2ULL << 48;

/// A warp's accesses to `size` bytes, one thread at a time. It is all inlined, so that its members stay in registers.
template <Space named, int size>
class Access {
public:
  [[gnu::always_inline]] explicit Access(Block &block) : block(block), clock(block.global.clock) {}

  [[gnu::always_inline]] void moveTo(unsigned nextThread, uint64_t address) {
    thread = nextThread;
    if constexpr (named == Space::generic) {
      uint64_t window = address & ~(sharedWindow - 1);
      space = window == sharedWindow ? Space::shared : window == localWindow ? Space::local : Space::global;
      address -= space == Space::global ? 0 : window;
    }
    if (named == Space::generic || named == Space::local || address - base >= starts)
      open(address);
    offset = address - base;
    if (address % size != 0)
      fail("misaligned access to");
  }

  [[gnu::always_inline]] void read(void *to) {
    std::memcpy(to, bytes + offset, size);
    // What several threads have read in this interval has passed the checks, and nobody may write it.
    if (!__builtin_reduce_or(load(readers + offset) != clock.several))
      return;
    if (__builtin_reduce_or(load(writers + offset) < (space == Space::global ? earlier : clock.block)))
      fail("read of unwritten");
    if (anyConcurrent(writers + offset))
      fail("race: a read after another thread's write of");
    // A reader from another block conflicts with whatever follows in this launch, so it is kept.
    Stamps old = load(readers + offset), other = old < clock.block ? old : Stamps() + clock.several;
    Stamps now = concurrent(old) ? other : Stamps() + mine();
    std::memcpy(readers + offset, &now, sizeof now);
  }

  /// Threads may write the same value together.
  [[gnu::always_inline]] void write(const void *from) {
    if (anyConcurrent(readers + offset))
      fail("race: a write after another thread's read of");
    if (anyConcurrent(writers + offset) && std::memcmp(bytes + offset, from, size) != 0)
      fail("race: a write after another thread's write of");
    std::fill_n(writers + offset, size, mine());
    std::memcpy(bytes + offset, from, size);
  }

private:
  using Stamps [[gnu::vector_size(size * sizeof(Stamp))]] = Stamp;

  [[gnu::always_inline]] void open(uint64_t address) {
    Region *region = space == Space::global   ? block.global.find(address, size)
                     : space == Space::shared ? &block.shared
                                              : &block.local;
    offset = address;
    if (!region || !region->holds(address, size) || (space == Space::local && address + size > block.localBytes))
      fail("out-of-bounds access to");
    base = region->base, starts = region->size - size + 1;
    uint64_t first = space == Space::local ? thread * block.localBytes : 0;
    bytes = &region->bytes[first], writers = &region->writers[first], readers = &region->readers[first];
  }

  static Stamps load(const Stamp *stamps) {
    Stamps loaded;
    std::memcpy(&loaded, stamps, sizeof loaded);
    return loaded;
  }
  Stamp mine() const { return clock.interval + thread; }
  /// Whether no barrier or end of a launch orders these accesses before this one.
  auto concurrent(Stamps stamps) const {
    Stamp firstRival = space == Space::global ? clock.launch : clock.block;
    return ((stamps >= clock.interval) & (stamps != mine())) | (stamps - firstRival < clock.block - firstRival);
  }
  bool anyConcurrent(const Stamp *stamps) const { return __builtin_reduce_or(concurrent(load(stamps))); }
  [[noreturn, gnu::always_inline]] void fail(const char *what) const { report(what, space, offset, thread); }
  [[noreturn, gnu::noinline]] static void report(const char *what, Space space, int64_t offset, unsigned thread) {
    std::string name = space == Space::global ? " global" : space == Space::shared ? " shared" : " local";
    throw Fault(what + name + " memory, " + std::to_string(size) + " bytes at " + std::to_string(offset) +
                ", by thread " + std::to_string(thread));
  }

  Block &block;
  Clock clock;
  Space space = named;
  unsigned thread = 0;
  /// The region that is open has room for an access at `starts` offsets from `base`.
  uint64_t base = 0, starts = 0, offset = 0;
  uint8_t *bytes = nullptr;
  Stamp *writers = nullptr, *readers = nullptr;
};

/// Calls `visit(lane, access, rows)`, with the rows of the first `operands` operands. Number `address` has the address.
template <Space space, int size, int operands, typename F>
void forEachAccess(Warp &warp, const Instruction &instruction, int address, F visit) {
  std::array<Row *, operands> rows;
  for (int i = 0; i < operands; ++i)
    rows[i] = &warp.rows[instruction.operands[i]];
  Access<space, size> access(*warp.block);
  uint64_t offset = instruction.offset;
  for (uint32_t lanes = warp.active, firstThread = warp.firstThread; lanes != 0; lanes &= lanes - 1) {
    int lane = std::countr_zero(lanes);
    // Addresses in a block's own memory may be in 32-bit registers.
    using Address = std::conditional_t<space == Space::shared || space == Space::local, uint32_t, uint64_t>;
    access.moveTo(firstThread + lane, static_cast<Address>(get<Address>(*rows[address], lane) + offset));
    visit(lane, access, rows);
  }
}

template <Space space, typename T, int count>
void load(Warp &warp, const Instruction &instruction) {
  forEachAccess<space, sizeof(T) * count, count + 1>(warp, instruction, count, [](int lane, auto &access, auto &rows) {
    T values[count];
    access.read(values);
    for (int i = 0; i < count; ++i)
      set(*rows[i], lane, values[i]);
  });
}

template <Space space, typename T, int count>
void store(Warp &warp, const Instruction &instruction) {
  forEachAccess<space, sizeof(T) * count, count + 1>(warp, instruction, 0, [](int lane, auto &access, auto &rows) {
    T values[count];
    for (int i = 0; i < count; ++i)
      values[i] = get<T>(*rows[i + 1], lane);
    access.write(values);
  });
}

template <Space space, typename T, int count>
Step transfer(bool isLoad) {
  if constexpr (sizeof(T) * count > 16)
    return nullptr;
  else
    return isLoad ? load<space, T, count> : store<space, std::make_unsigned_t<T>, count>;
}

template <Space space>
Step decodeTransfer(bool isLoad, std::string_view vector, std::string type) {
  // The sign only matters to what is extended to 32 bits.
  if (type != "s8" && type != "s16")
    type.front() = 'b';
  return Types<int8_t, uint8_t, int16_t, uint16_t, uint32_t, uint64_t>::with(type, [&]<typename T>(T) {
    return vector.empty()    ? transfer<space, T, 1>(isLoad)
           : vector == ".v2" ? transfer<space, T, 2>(isLoad)
           : vector == ".v4" ? transfer<space, T, 4>(isLoad)
                             : nullptr;
  });
}

template <uint64_t change>
Step moveAddress() {
  return lanewise<uint64_t, uint64_t>([](uint64_t address) { return address + change; });
}

} // namespace

Step decodeAccess(const Opcode &opcode) {
  std::string_view rest = opcode.stem;
  auto take = [&](std::string_view prefix) {
    bool found = rest.starts_with(prefix);
    rest.remove_prefix(found ? prefix.size() : 0);
    return found;
  };
  if (rest == "cvta.global" || rest == "cvta.to.global")
    return moveAddress<0>();
  if (take("cvta.to."))
    return rest == "shared" ? moveAddress<-sharedWindow>() : rest == "local" ? moveAddress<-localWindow>() : nullptr;
  if (take("cvta."))
    return rest == "shared" ? moveAddress<sharedWindow>() : rest == "local" ? moveAddress<localWindow>() : nullptr;

  bool isLoad = take("ld");
  if (!isLoad && !take("st"))
    return nullptr;
  auto decode = take(".global.nc") || take(".global") ? decodeTransfer<Space::global>
                : take(".shared")                     ? decodeTransfer<Space::shared>
                : take(".local")                      ? decodeTransfer<Space::local>
                                                      : decodeTransfer<Space::generic>;
  return decode(isLoad, rest, std::string(opcode.type));
}

} // namespace simulator
