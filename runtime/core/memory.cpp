#include "runtime/core/memory.h"

#include "runtime/core/system.h"

namespace gradc::core {

Region Region::map(int64_t bytes) {
  constexpr int64_t hugePage = 2 << 20;
  // Small pages land anywhere in the L2 cache, so they evict each other long before it is full.
  bool huge = bytes >= hugePage / 8;
  int64_t mappedBytes = huge ? roundUp(bytes, hugePage) + hugePage : bytes;
  void *mapping = system::mmap(nullptr, mappedBytes, system::readAndWrite, system::privateAndAnonymous, -1, 0);
  auto address = reinterpret_cast<int64_t>(mapping);
  if (address == -1)
    return {};
  char *start = static_cast<char *>(mapping);
  if (huge) {
    start += roundUp(address, hugePage) - address;
    system::madvise(start, mappedBytes - hugePage, system::adviseHugePages);
  }
  return {start, mapping, mappedBytes};
}

void Region::unmap() const { system::munmap(mapping, mappedBytes); }

void releasePages(const char *bytes, int64_t count) {
  // A multiple of every size of page.
  constexpr int64_t page = 64 << 10;
  auto address = reinterpret_cast<int64_t>(bytes);
  int64_t skipped = roundUp(address, page) - address;
  if (count >= skipped + page)
    system::madvise(const_cast<char *>(bytes) + skipped, (count - skipped) / page * page, system::adviseNotNeeded);
}

} // namespace gradc::core
