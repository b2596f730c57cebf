#include "server/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace poold {
namespace {

namespace fs = std::filesystem;

template <typename T>
void Tighten(std::optional<T>& limit, T value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

// "max", -1 and a missing file all leave a number at or below zero.
void ReadGroup(const fs::path& group, CgroupLimits& limits) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (period > 0) Tighten(limits.cpus, quota / period);
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    int64_t bytes = 0;
    std::ifstream(group / file) >> bytes;
    Tighten(limits.memory_bytes, bytes);
  }
}

struct Residency {
  int64_t all = 0;
  int64_t shared = 0;
};

Residency ReadResidency() {
  int64_t mapped = 0;
  Residency pages;
  std::ifstream("/proc/self/statm") >> mapped >> pages.all >> pages.shared;
  return {pages.all * sysconf(_SC_PAGESIZE), pages.shared * sysconf(_SC_PAGESIZE)};
}

}  // namespace

CgroupLimits ReadCgroupLimits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "id:controllers:path", with no controllers in v2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    for (const std::string& controller : controllers) {
      if (!controller.empty() && controller != "cpu" && controller != "memory") continue;
      // A container may see its own group as the mount's root, whatever the path says.
      fs::path group = root / "sys/fs/cgroup" / controller;
      ReadGroup(group, limits);
      for (const fs::path& part : fs::path(fields[2]).relative_path())
        ReadGroup(group /= part, limits);
    }
  }
  return limits;
}

int AllowedCores(const CgroupLimits& limits) {
  cpu_set_t allowed;
  const auto cores = static_cast<double>(
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE);
  return static_cast<int>(std::ceil(std::min(cores, limits.cpus.value_or(cores))));
}

int64_t AllowedMemory(const CgroupLimits& limits) {
  const int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(machine, limits.memory_bytes.value_or(machine));
}

int64_t ResidentBytes() { return ReadResidency().all; }

int64_t PrivateResidentBytes() {
  const Residency residency = ReadResidency();
  return residency.all - residency.shared;
}

}  // namespace poold
