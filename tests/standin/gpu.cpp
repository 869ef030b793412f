// Two stand-in GPUs, linked in place of src/backend/cuda/runtime.cpp. GPU 0 has an H100's sizes.
// GPU 1 has no clusters and so little shared memory that scratch often goes to the workspace. Their
// memory faults when the host touches it.
#include "backend/cuda/gpu.h"

#include <array>
#include <bit>
#include <functional>
#include <map>
#include <mutex>

#include "backend/cuda/balancing_kernels.h"
#include "backend/cuda/sampling_kernels.h"
#include "pages.h"
#include "standin.h"

namespace lotcast::standin {
namespace {

struct Graph {
  bool capturing = false;
  std::vector<std::function<void()>> launches;
  std::vector<std::byte*> borrowed;
  std::vector<std::shared_ptr<std::byte>> kept;
};

struct Machine {
  std::recursive_mutex turn;
  std::map<std::byte*, std::unique_ptr<Pages>> memory;
  std::map<void*, Graph> graphs;
  StandinCounts counts{};

  std::byte* allocate(size_t bytes) {
    auto pages = std::make_unique<Pages>(bytes);
    pages->show(false);
    std::byte* data = pages->data();
    memory[data] = std::move(pages);
    return data;
  }

  // Device memory is accessible only while `use` runs.
  void with_memory(const std::function<void()>& use) {
    const std::lock_guard lock(turn);
    for (const bool shown : {true, false}) {
      for (const auto& [data, pages] : memory) {
        pages->show(shown);
      }
      if (shown) {
        use();
      }
    }
  }
};

Machine& machine = *new Machine();

class StandinGpu final : public cuda::Gpu {
 public:
  explicit StandinGpu(int which) {
    index = which;
    properties = which == 0
                     ? GpuProperties{"large stand-in", 90, 132, int64_t{80} << 30, 227 << 10, true}
                     : GpuProperties{"small stand-in", 80, 1, int64_t{1} << 30, 32 << 10, false};
  }

  bool is_capturing(void* stream) override {
    const std::lock_guard lock(machine.turn);
    return machine.graphs[stream].capturing;
  }

  void launch(const cuda::Kernel& kernel, const cuda::Launch& launch, void* stream) override {
    require(launch.ctas > 0 && launch.ctas % launch.cluster == 0 &&
                (launch.cluster == 1 || properties.clusters) &&
                launch.shared_bytes <= static_cast<size_t>(properties.shared_bytes),
            "this GPU cannot make the launch");
    const auto bind = [&]<class Arguments>(const Arguments* given) -> std::function<void()> {
      // NOLINTNEXTLINE(bugprone-bitwise-pointer-cast): as for CUDA, a kernel is a const void*.
      const auto body = std::bit_cast<Body>(cuda::entry<Arguments>());
      return [=, copy = *given] { run_grid(launch, body, &copy); };
    };
    const std::lock_guard lock(machine.turn);
    ++machine.counts.launches;
    machine.counts.last_stream = stream;
    if (is_capturing(stream)) {
      machine.graphs[stream].launches.push_back(std::visit(bind, kernel));
    } else {
      machine.with_memory(std::visit(bind, kernel));
    }
  }

  std::byte* borrow(size_t bytes, void* /*stream*/) override {
    const std::lock_guard lock(machine.turn);
    ++machine.counts.borrows;
    return machine.allocate(bytes);
  }

  std::byte* upload(std::vector<std::byte> bytes, void* stream) override {
    require(!is_capturing(stream), "a graph would read host memory that is gone");
    std::byte* memory = borrow(bytes.size(), stream);
    standin_copy(memory, bytes.data(), bytes.size());
    return memory;
  }

  void give_back(std::byte* memory, void* stream) noexcept override {
    const std::lock_guard lock(machine.turn);
    if (is_capturing(stream)) {
      machine.graphs[stream].borrowed.push_back(memory);
    } else {
      require(machine.memory.erase(memory) == 1, "memory was freed twice");
    }
  }

  std::shared_ptr<std::byte> allocate(std::span<const std::byte> contents) override {
    const std::lock_guard lock(machine.turn);
    ++machine.counts.allocations;
    std::byte* memory = machine.allocate(contents.size());
    standin_copy(memory, contents.data(), contents.size());
    return {memory, [](std::byte* held) {
              const std::lock_guard freeing(machine.turn);
              machine.memory.erase(held);
            }};
  }

  void keep_for_graph(const std::shared_ptr<std::byte>& memory, void* stream) override {
    const std::lock_guard lock(machine.turn);
    if (is_capturing(stream)) {
      machine.graphs[stream].kept.push_back(memory);
    }
  }

  Counters* counters(void* stream) override {
    const std::lock_guard lock(machine.turn);
    counters_ = counters_ ? counters_ : allocate(std::array<std::byte, sizeof(Counters)>{});
    keep_for_graph(counters_, stream);
    return reinterpret_cast<Counters*>(counters_.get());
  }

  // These GPCs hold 30 clusters of four, as an H100's do.
  int clusters_at_once(int size) override {
    int clusters = 0;
    for (const int multiprocessors : {18, 18, 18, 18, 18, 16, 16, 10}) {
      clusters += multiprocessors / size;
    }
    return clusters;
  }

  void copy(void* to, const void* from, size_t bytes, void* stream) override {
    require(!is_capturing(stream), "the host waits for a stream that is being captured");
    standin_copy(to, from, bytes);
    finish();
  }

  void finish() override {
    const std::lock_guard lock(machine.turn);
    ++machine.counts.waits;
  }

 private:
  std::shared_ptr<std::byte> counters_;
};

}  // namespace
}  // namespace lotcast::standin

using lotcast::standin::machine;

std::shared_ptr<lotcast::cuda::Gpu> lotcast::cuda::open_gpu(const DeviceSettings& settings,
                                                            std::string& why_not) {
  if (settings.index > 1) {
    why_not = "CUDA has no GPU " + std::to_string(settings.index);
    return nullptr;
  }
  return std::make_shared<standin::StandinGpu>(settings.index);
}

void standin_begin_capture(void* stream) {
  const std::lock_guard lock(machine.turn);
  for (std::byte* memory : machine.graphs[stream].borrowed) {
    machine.memory.erase(memory);
  }
  machine.graphs[stream] = {true, {}, {}, {}};
}

void standin_end_capture(void* stream) {
  const std::lock_guard lock(machine.turn);
  machine.graphs[stream].capturing = false;
}

void standin_replay(void* stream) {
  const std::lock_guard lock(machine.turn);
  for (const std::function<void()>& launch : machine.graphs[stream].launches) {
    machine.with_memory(launch);
  }
}

StandinCounts* standin_counts() {
  return &machine.counts;
}

void standin_copy(void* to, const void* from, uint64_t bytes) {
  machine.with_memory([&] {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  });
}
