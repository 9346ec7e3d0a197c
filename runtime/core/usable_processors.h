// How many threads this process can keep busy.
#pragma once

namespace gradc::core {

/// By the affinity mask, and by the CPU quotas of the process's cgroup and of all those above it.
int usableProcessors();

} // namespace gradc::core
