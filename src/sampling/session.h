// What one entry point runs with: a sampler's limits and memory, an open device, and threads.
#pragma once

#include <mutex>

#include "arrays/overlap.h"
#include "backend/cpu/backend.h"
#include "backend/cpu/scratch.h"
#include "backend/cuda/backend.h"
#include "backend/device.h"
#include "backend/memory.h"
#include "lotcast/sampler.h"
#include "parallel/float_mode.h"
#include "parallel/threads.h"
#include "parallel/workspace.h"

namespace lotcast::sampling {

struct Context {
  SamplerConfig config;                    // A vocab_size of 0 takes any.
  std::shared_ptr<backend::State> device;  // Null for the default one.
  parallel::Workspace workspace;
  ShardState shards;

  // A call that a fork cut short may have left the memory half freed, so the child forgets it.
  std::mutex& turn() {
    return turn_.get([this] {
      std::construct_at(&workspace);
      std::construct_at(&shards);
    });
  }

 private:
  parallel::ForkSafe<std::mutex> turn_;
};

class Call {
 public:
  Call(const char* operation, Context& context, const Device* device)
      : operation_(operation),
        context_(context),
        turn_(context.turn()),
        device_(device != nullptr ? *device->state()
                : context.device  ? *context.device
                                  : *default_device().state()),
        use_(operation, device_) {}

  const char* operation() const { return operation_; }
  cuda::Gpu& gpu(int index) const {
    return *static_cast<cuda::Backend&>(device_.at(operation_, {index})).gpu;
  }
  const SamplerConfig& config() const { return context_.config; }

  // A caller's buffer is one more output. inputs(require) calls require(name, array) for each
  // input.
  template <class Inputs>
  void require_buffer_apart(const arrays::Outputs& outputs, const Inputs& inputs) const {
    if (const std::span<std::byte> bytes = config().buffer; !bytes.empty()) {
      const MutableView buffer(bytes.data(), DType::boolean, {std::ssize(bytes)});
      outputs.require_apart("the Sampler's buffer", buffer);
      const arrays::Outputs scratch(operation_, {{"the Sampler's buffer", buffer}});
      inputs([&](const char* name, const auto& input) { scratch.require_apart(name, input); });
    }
  }

  // Calls body(worker, row) for each row. A `cheap` body reads no logits.
  template <class Body>
  void for_each_row(int64_t rows, const cpu::ScratchNeeds& needs, const Body& body,
                    bool cheap = false) {
    if (rows == 0) {
      return;
    }
    const Split split = choose_split(rows, cheap ? 0 : needs.width);
    const size_t each = cpu::Scratch(needs, nullptr).bytes;
    const std::span<std::byte> buffer = config().buffer;
    const size_t padded = each * split.across_rows + parallel::Workspace::kAlignment;
    if (!buffer.empty() && padded > buffer.size()) {
      fail(operation_, "this call needs a buffer of ", padded, " bytes, but the Sampler's has ",
           buffer.size());
    }
    std::byte* memory = buffer.empty() ? context_.workspace.reserve(each * split.across_rows)
                                       : parallel::Workspace::aligned(buffer.data());
    // Short rows go out in runs, which share the cost of laying out the scratch.
    const int64_t run = std::max<int64_t>(1, rows / (64 * split.across_rows));
    parallel::parallel_for(
        split.across_rows, (rows + run - 1) / run, [&](int thread, int64_t index) {
          const cpu::Scratch scratch(needs, memory + each * thread);
          const cpu::Worker worker = {static_cast<cpu::Backend&>(*device_.host).kernels, scratch,
                                      split.within_row};
          for (int64_t row = index * run; row < std::min(rows, (index + 1) * run); ++row) {
            body(worker, row);
          }
        });
    if (split.divisible) {
      last_divisible_ = std::chrono::steady_clock::now();
    }
  }

 private:
  struct Split {
    int across_rows = 1;
    int within_row = 1;
    bool divisible = true;  // There is work for two threads that are awake.
  };

  // A thread needs a few microseconds of work to repay its start, and a hundred to repay waking it
  // for one call. Only a row's passes are shared, so a row is split only where that puts many more
  // threads to use.
  Split choose_split(int64_t rows, int64_t width) const {
    constexpr int64_t kLogitsPerThread = 96 << 10;
    constexpr int64_t kRowOverhead = 8 << 10;
    const int64_t worthwhile = rows * (width + kRowOverhead) / kLogitsPerThread;
    if (worthwhile < 2) {
      return {.divisible = false};
    }
    if (worthwhile < 8 &&
        std::chrono::steady_clock::now() - last_divisible_ > parallel::kPatience) {
      return {};
    }
    const int64_t threads = std::min<int64_t>(device_.threads(), worthwhile);
    const auto within =
        std::min<int64_t>({threads, width / kLogitsPerThread, parallel::kMaxThreadsPerRow});
    if (within >= 2 * rows) {
      return {1, static_cast<int>(within)};
    }
    return {static_cast<int>(std::min(threads, rows)), 1};
  }

  static inline thread_local std::chrono::steady_clock::time_point last_divisible_;
  const char* operation_;
  Context& context_;
  std::lock_guard<std::mutex> turn_;
  backend::State& device_;
  backend::Use use_;
  parallel::IeeeMode mode_;
};

}  // namespace lotcast::sampling
