// Reads the CPU quota from cgroups and the thread settings from OpenMP, and sets thread affinity.
#include "parallel/cores.h"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>

#include "parallel/fork.h"

namespace lotcast::parallel {
namespace {

// A cgroup's quota in cores. Cgroup v2 keeps quota and period in one file, and v1 in a file each.
std::optional<double> quota_of(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cpu_quota(const std::filesystem::path& memberships,
                                const std::filesystem::path& mounts) {
  std::optional<double> tightest;
  std::ifstream lines(memberships);
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // A container may see its own group at the top of the mount, under any name.
    std::filesystem::path group = mounts / (controllers.empty() ? "" : "cpu");
    for (const std::filesystem::path& step : std::filesystem::path(path)) {
      group /= step.relative_path();
      if (const std::optional<double> quota = quota_of(group)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
    }
  }
  return tightest;
}

int thread_count(int64_t setting) {
  if (setting != 0) {
    return static_cast<int>(setting);
  }
  const double quota = once([] { return cpu_quota().value_or(INT_MAX); });
  // Inside the application's own OpenMP region, the other cores are taken.
  const int allowed = omp_in_parallel() != 0 ? 1 : omp_get_max_threads();
  return static_cast<int>(std::clamp<double>(quota, 1, allowed));
}

std::vector<int> bound_cores() {
  std::vector<int> ids;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const size_t first = ids.size();
    ids.resize(first + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data() + first);
  }
  return ids;
}

#ifdef __linux__

void use_cores(const std::vector<int>& ids) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (const int id : ids) {
    CPU_SET(id, &cores);
  }
  if (!ids.empty()) {
    sched_setaffinity(0, sizeof cores, &cores);
  }
}

int current_core() {
  return sched_getcpu();
}

bool leave_core(int core) {
  cpu_set_t all;
  if (sched_getaffinity(0, sizeof all, &all) != 0) {
    return false;
  }
  cpu_set_t others = all;
  CPU_CLR(core, &others);
  return sched_setaffinity(0, sizeof others, &others) == 0 &&
         sched_setaffinity(0, sizeof all, &all) == 0;
}

#else

// clang-format off
void use_cores(const std::vector<int>& /*ids*/) {}
int current_core() { return -1; }
bool leave_core(int /*core*/) { return false; }
// clang-format on

#endif

}  // namespace lotcast::parallel
