// Runs a call's rows on threads, and decides how many are worth using. No choice here changes a
// result.
#pragma once

#include "backend/cpu/backend.h"
#include "backend/cpu/scratch.h"
#include "parallel/cores.h"
#include "parallel/threads.h"

namespace lotcast::cpu {

struct RowLoop {
  const Backend& backend;
  const Call& call;
  Memory& memory;

  // The shards' messages grow with the batch and the mesh, so they may not fit a caller's fixed
  // buffer. Given a buffer and no group, each row's shards are instead copied end to end into it.
  bool joins_shards() const {
    return call.is_sharded() && call.request.group == nullptr && !call.config->buffer.empty();
  }

  // Calls body(worker, index) for `rows` rows of `width` logits. A `cheap` body reads no logits.
  template <class Body>
  void run(int64_t rows, int64_t width, bool cheap, const Body& body) const {
    if (rows == 0) {
      return;
    }
    ScratchNeeds needs = call.scratch_needs(width, call.top_n);
    needs.joins = joins_shards();
    const Sharing sharing = choose_sharing(rows, cheap ? 0 : width);
    const size_t each = Scratch(needs, nullptr).bytes;
    std::byte* room = reserve(each * sharing.across_rows);
    // Short rows go out in runs, which share the cost of laying out the scratch.
    const int64_t length = std::max<int64_t>(1, rows / (64 * sharing.across_rows));
    parallel::parallel_for(
        sharing.across_rows, (rows + length - 1) / length, [&](int thread, int64_t run) {
          const Scratch scratch(needs, room + each * thread);
          const Worker worker = {backend.kernels, scratch, sharing.within_row};
          for (int64_t row = run * length; row < std::min(rows, (run + 1) * length); ++row) {
            body(worker, row);
          }
        });
    if (sharing.divisible) {
      last_divisible_ = std::chrono::steady_clock::now();
    }
  }

 private:
  struct Sharing {
    int across_rows = 1;
    int within_row = 1;
    bool divisible = true;  // The work would repay a second thread that is already awake.
  };

  // A thread that is awake needs a few microseconds of work to repay its start, and a sleeping one
  // needs a hundred. Only some of a row's passes run in parallel, so a row is split only where that
  // puts at least twice as many threads to use.
  Sharing choose_sharing(int64_t rows, int64_t width) const {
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
    const int64_t threads = std::min<int64_t>(parallel::thread_count(backend.threads), worthwhile);
    const auto within =
        std::min<int64_t>({threads, width / kLogitsPerThread, parallel::kMaxThreadsPerRow});
    if (within >= 2 * rows) {
      return {1, static_cast<int>(within)};
    }
    return {static_cast<int>(std::min(threads, rows)), 1};
  }

  std::byte* reserve(size_t bytes) const {
    const std::span<std::byte> buffer = call.config->buffer;
    if (buffer.empty()) {
      return memory.workspace.reserve(bytes);
    }
    if (const size_t padded = bytes + parallel::Workspace::kAlignment; padded > buffer.size()) {
      fail(call.name(), "this call needs a buffer of ", padded, " bytes, but the Sampler's has ",
           buffer.size());
    }
    return parallel::Workspace::aligned(buffer.data());
  }

  // When this thread's last divisible call ended. Workers stay awake for kPatience after a loop.
  static inline thread_local std::chrono::steady_clock::time_point last_divisible_;
};

}  // namespace lotcast::cpu
