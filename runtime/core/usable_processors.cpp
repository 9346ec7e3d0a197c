#include "runtime/core/usable_processors.h"

#include "runtime/core/paths.h"

namespace gradc::core {
namespace {

/// Where a version of cgroups is mounted, and its files. Version 2 has the period after the quota in one file.
struct Hierarchy {
  const char *mount, *quota, *period;
};
constexpr Hierarchy version1{"/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"};
constexpr Hierarchy version2{"/sys/fs/cgroup", "cpu.max", nullptr};

/// Reads up to two numbers, and returns whether there is such a file.
[[gnu::noinline]] bool read(const Hierarchy &hierarchy, const char *group, const char *name, int64_t (&numbers)[2]) {
  Path path;
  system::snprintf(path, sizeof path, "%s%s/%s", hierarchy.mount, group, name);
  void *file = system::fopen(path, "re");
  if (file) {
    system::fscanf(file, "%ld %ld", &numbers[0], &numbers[1]);
    system::fclose(file);
  }
  return file;
}

/// A container may have its own group mounted as the root, while /proc still gives the path from the machine's root.
char *mountedPart(const Hierarchy &hierarchy, char *group) {
  int64_t ignored[2];
  for (char *part = group; *part; ++part)
    if (*part == '/' && read(hierarchy, part, "cgroup.procs", ignored))
      return part;
  return group;
}

/// Lowers `processors` to the smallest quota from `group` up to the root.
[[gnu::noinline]] void limit(const Hierarchy &hierarchy, char *group, int &processors) {
  group = mountedPart(hierarchy, group);
  while (true) {
    int64_t quota[2] = {}, period[2] = {};
    if (read(hierarchy, group, hierarchy.quota, quota) && hierarchy.period)
      read(hierarchy, group, hierarchy.period, period);
    int64_t time = quota[0], each = hierarchy.period ? period[0] : quota[1];
    if (time > 0 && each > 0 && (time - 1) / each < processors)
      processors = (time - 1) / each + 1;
    char *slash = system::strrchr(group, '/');
    if (!slash)
      return;
    *slash = '\0';
  }
}

/// Each line of the file is `NUMBER:CONTROLLER,...:GROUP`. That of version 2 names no controller.
void findGroups(Path &ofVersion1, Path &ofVersion2) {
  void *file = system::fopen("/proc/self/cgroup", "re");
  if (!file)
    return;
  for (int number = 0; system::fscanf(file, "%d:", &number) == 1;) {
    char *group = number == 0 ? ofVersion2 : nullptr;
    for (char name[64] = {}; system::fscanf(file, "%63[^,:],", name) == 1;)
      if (__builtin_memcmp(name, "cpu", sizeof "cpu") == 0)
        group = ofVersion1;
    system::fscanf(file, group ? ":%4095[^\n]" : "%*[^\n]", group);
  }
  system::fclose(file);
}

} // namespace

int usableProcessors() {
  uint64_t mask[128] = {};
  system::sched_getaffinity(0, sizeof mask, mask);
  int count = 0;
  for (uint64_t word : mask)
    count += __builtin_popcountll(word);
  Path ofVersion1 = "", ofVersion2 = "";
  findGroups(ofVersion1, ofVersion2);
  limit(version1, ofVersion1, count);
  limit(version2, ofVersion2, count);
  return count > 0 ? count : 1;
}

} // namespace gradc::core
