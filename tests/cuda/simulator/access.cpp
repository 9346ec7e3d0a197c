// Loads, stores and atomics, with their checks.
#include "tests/cuda/simulator/warp.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace simulator {
namespace {

enum class Space { generic, global, shared, local };
/// Where shared and local memory lie among generic addresses.
constexpr uint64_t sharedWindow = 1ULL << 48, localWindow = 2ULL << 48;

/// One thread's access to `size` bytes.
template <int size>
class Access {
public:
  /// `recent` remembers the allocation that the last lane used.
  [[gnu::always_inline]] Access(Warp &warp, int lane, Space named, uint64_t address, Region *&recent)
      : clock(warp.block->global.clock), thread(warp.firstThread + lane), space(named) {
    Block &block = *warp.block;
    if (space == Space::generic) {
      uint64_t window = address & ~(sharedWindow - 1);
      space = window == sharedWindow ? Space::shared : window == localWindow ? Space::local : Space::global;
      address -= space == Space::global ? 0 : window;
    }
    if (space == Space::global && !(recent && recent->holds(address, size)))
      recent = block.global.find(address, size);
    Region *region = space == Space::global ? recent : space == Space::shared ? &block.shared : &block.local;
    offset = region ? address - region->base : address;
    if (!region || !region->holds(address, size) || (space == Space::local && offset + size > block.localBytes))
      fail("out-of-bounds access to");
    if (address % size != 0)
      fail("misaligned access to");
    uint64_t first = offset + (space == Space::local ? thread * block.localBytes : 0);
    bytes = &region->bytes[first], writers = &region->writers[first], readers = &region->readers[first];
  }

  [[gnu::always_inline]] void read(void *to) {
    std::memcpy(to, bytes, size);
    // What several threads have read in this interval has passed the checks, and nobody may write it.
    if (!__builtin_reduce_or(load(readers) != clock.several))
      return;
    requireWritten();
    if (anyConcurrent(writers))
      fail("race: a read after another thread's write of");
    // A reader from another block conflicts with whatever follows in this launch, so it is kept.
    Stamps old = load(readers), other = old < clock.block ? old : Stamps() + clock.several;
    Stamps now = concurrent(old) ? other : Stamps() + mine();
    std::memcpy(readers, &now, sizeof now);
  }

  /// Threads may write the same value together.
  [[gnu::always_inline]] void write(const void *from) {
    if (anyConcurrent(readers))
      fail("race: a write after another thread's read of");
    if (anyConcurrent(writers) && std::memcmp(bytes, from, size) != 0)
      fail("race: a write after another thread's write of");
    std::fill_n(writers, size, mine());
    std::memcpy(bytes, from, size);
  }

  /// Atomics conflict with plain accesses before them, but not with one another.
  uint8_t *atomically() {
    requireWritten();
    if (anyConcurrent(writers) || anyConcurrent(readers))
      fail("race: an atomic after another thread's access to");
    return bytes;
  }

private:
  using Stamps [[gnu::vector_size(size * sizeof(Stamp))]] = Stamp;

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
  void requireWritten() const {
    if (__builtin_reduce_or(load(writers) < (space == Space::global ? earlier : clock.block)))
      fail("read of unwritten");
  }
  [[noreturn, gnu::always_inline]] void fail(const char *what) const { report(what, space, offset, thread); }
  [[noreturn, gnu::noinline]] static void report(std::string what, Space space, int64_t offset, unsigned thread) {
    what += space == Space::global ? " global" : space == Space::shared ? " shared" : " local";
    throw Fault(what + " memory, " + std::to_string(size) + " bytes at " + std::to_string(offset) + ", by thread " +
                std::to_string(thread));
  }

  Clock clock;
  unsigned thread;
  Space space;
  uint64_t offset;
  uint8_t *bytes;
  Stamp *writers, *readers;
};

template <int size, typename F>
void forEachAccess(Warp &warp, Space space, const Row &addresses, int64_t offset, F visit) {
  Region *recent = nullptr;
  for (uint32_t lanes = warp.active; lanes != 0; lanes &= lanes - 1) {
    int lane = std::countr_zero(lanes);
    uint64_t address = get<uint64_t>(addresses, lane) + offset;
    // Addresses in a block's own memory may be in 32-bit registers.
    if (space == Space::shared || space == Space::local)
      address = static_cast<uint32_t>(address);
    Access<size> access(warp, lane, space, address, recent);
    visit(lane, access);
  }
}

template <Space space, typename T, int count>
void load(Warp &warp, const Instruction &instruction) {
  const auto &operands = instruction.operands;
  forEachAccess<sizeof(T) * count>(warp, space, warp.rows[operands[count]], instruction.offset,
                                   [&](int lane, auto &access) {
                                     T values[count];
                                     access.read(values);
                                     for (int i = 0; i < count; ++i)
                                       set(warp.rows[operands[i]], lane, values[i]);
                                   });
}

template <Space space, typename T, int count>
void store(Warp &warp, const Instruction &instruction) {
  const auto &operands = instruction.operands;
  forEachAccess<sizeof(T) * count>(warp, space, warp.rows[operands[0]], instruction.offset,
                                   [&](int lane, auto &access) {
                                     T values[count];
                                     for (int i = 0; i < count; ++i)
                                       values[i] = get<T>(warp.rows[operands[i + 1]], lane);
                                     access.write(values);
                                   });
}

/// `update` takes the old value and the two operands after the address.
template <typename Update>
Step atomic(std::string_view type, Update) {
  return Types<int32_t, uint32_t, int64_t, uint64_t>::with(type, []<typename T>(T) -> Step {
    return [](Warp &warp, const Instruction &instruction) {
      auto row = [&](int operand) -> Row & { return warp.rows[instruction.operands[operand]]; };
      forEachAccess<sizeof(T)>(warp, Space::global, row(1), instruction.offset, [&](int lane, auto &access) {
        uint8_t *bytes = access.atomically();
        T old;
        std::memcpy(&old, bytes, sizeof old);
        T updated = Update()(old, get<T>(row(2), lane), get<T>(row(3), lane));
        std::memcpy(bytes, &updated, sizeof updated);
        set(row(0), lane, old);
      });
    };
  });
}

Step decodeAtomic(std::string_view name, std::string_view type) {
  if (name == ".add")
    return atomic(type, [](auto old, auto a, auto) { return old + a; });
  if (name == ".min")
    return atomic(type, [](auto old, auto a, auto) { return std::min(old, a); });
  if (name == ".max")
    return atomic(type, [](auto old, auto a, auto) { return std::max(old, a); });
  if (name == ".exch")
    return atomic(type, [](auto, auto a, auto) { return a; });
  if (name == ".cas")
    return atomic(type, [](auto old, auto expected, auto a) { return old == expected ? a : old; });
  return nullptr;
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
  if (rest == "cvta.global" || rest == "cvta.to.global" || rest == "cvta.const")
    return moveAddress<0>();
  if (take("cvta.to."))
    return rest == "shared" ? moveAddress<-sharedWindow>() : rest == "local" ? moveAddress<-localWindow>() : nullptr;
  if (take("cvta."))
    return rest == "shared" ? moveAddress<sharedWindow>() : rest == "local" ? moveAddress<localWindow>() : nullptr;
  if (take("atom.global") || take("atom.relaxed.sys.global") || take("atom.relaxed.gpu.global"))
    return decodeAtomic(rest, opcode.type);

  bool isLoad = take("ld");
  if (!isLoad && !take("st"))
    return nullptr;
  auto decode = take(".global.nc") || take(".global") || take(".const") ? decodeTransfer<Space::global>
                : take(".shared")                                       ? decodeTransfer<Space::shared>
                : take(".local")                                        ? decodeTransfer<Space::local>
                                                                        : decodeTransfer<Space::generic>;
  return decode(isLoad, rest, std::string(opcode.type));
}

} // namespace simulator
