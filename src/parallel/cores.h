// How many cores the library may use, and which.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace lotcast::parallel {

// How many threads a device's `threads` setting means. 0 is OpenMP's current setting for this
// thread, which torch.set_num_threads also changes, but no more than the process's CPU quota pays
// for.
int thread_count(int64_t setting);

// The tightest quota, in cores, of the control groups that `memberships` lists and of those above
// them. `mounts` is where their hierarchies are.
std::optional<double> cpu_quota(const std::filesystem::path& memberships = "/proc/self/cgroup",
                                const std::filesystem::path& mounts = "/sys/fs/cgroup");

// All the cores that OpenMP binds threads to, or none if it does not bind. Workers need this list
// because a new thread inherits its parent's affinity, which OMP_PROC_BIND may narrow to one core.
std::vector<int> bound_cores();
// Lets this thread run on these cores. An empty list changes nothing.
void use_cores(const std::vector<int>& ids);

// The core that this thread is on now, or -1.
int current_core();

// Moves this thread off `core` without changing its affinity. Returns false if it cannot.
bool leave_core(int core);

}  // namespace lotcast::parallel
