// What the machine, and the control group around this process, allow it to use.
#ifndef POOLD_SERVER_MACHINE_H_
#define POOLD_SERVER_MACHINE_H_

#include <cstdint>
#include <filesystem>
#include <optional>

namespace poold {

struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<int64_t> memory_bytes;
};

// The tightest limits on the way up from this process's group, in cgroup v1 or v2. `root` holds
// proc and sys.
CgroupLimits ReadCgroupLimits(const std::filesystem::path& root = "/");

// The cores that this process may run on, or its quota rounded up if that is less.
int AllowedCores(const CgroupLimits& limits);
// The machine's memory, or the limit if that is less.
int64_t AllowedMemory(const CgroupLimits& limits);

int64_t ResidentBytes();
// The same without mapped files and the regions of clients.
int64_t PrivateResidentBytes();

}  // namespace poold

#endif  // POOLD_SERVER_MACHINE_H_
