// The sampling calls, with working memory that lasts between them.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "lotcast/mesh.h"
#include "lotcast/results.h"

namespace lotcast {

namespace api {
struct SamplerState;
}

/// A Sampler's fixed limits, and where it works.
struct SamplerConfig {
  int64_t vocab_size = 0;                     ///< The logits' width, with any padding. Required.
  std::optional<int64_t> valid_vocab_size{};  ///< The default for the option of that name.
  int64_t max_batch_size = kMaxBatchSize;     ///< A call with more rows is an error.
  std::optional<int64_t> max_top_k{};         ///< A larger k is an error. By default, no limit.
  const Device* device = nullptr;  ///< For calls that name none. By default, default_device().
  /// Working memory, which must outlive the sampler. By default the sampler allocates its own. Only
  /// the messages between a group's ranks are kept elsewhere.
  std::span<std::byte> buffer{};
};

/// Holds no sampling state: equal calls give equal results. Its buffers come on first use, and a
/// call with `out` allocates nothing after that. Calls from several threads take turns.
///
/// Logits are `[B, V]` or `[V]`, as float32, bfloat16 or float16, with adjacent columns and any row
/// stride. A bad argument throws; a bad row only sets its status.
class Sampler {
 public:
  explicit Sampler(const SamplerConfig& config);
  Sampler(Sampler&&) noexcept;
  Sampler& operator=(Sampler&&) noexcept;
  ~Sampler();

  /// Draws one token for each row.
  Draw sample(const Logits& logits, const SampleOptions& options = {});
  void sample(const Logits& logits, const SampleOptions& options, const DrawView& out);

  /// Draws by inverting each row's CDF in id order. Rows need not sum to 1.
  Draw sample_from_probs(const View& probs, const ProbsOptions& options = {});
  void sample_from_probs(const View& probs, const ProbsOptions& options, const DrawView& out);

  /// Checks draft tokens against target logits `[B, n + 1, V]`, or flat ones: see Drafts.
  Draw verify(const Logits& logits, const Drafts& drafts, const SampleOptions& options = {});
  void verify(const Logits& logits, const Drafts& drafts, const SampleOptions& options,
              const DrawView& out);

  /// The logprobs of `tokens`, `[B]` or `[B, n]`, with the bits that sample reports for them.
  Values<float> score(const Logits& logits, const View& tokens, const SampleOptions& options = {});
  void score(const Logits& logits, const View& tokens, const SampleOptions& options,
             const ValuesView& out);

  /// What sample would report had it drawn `tokens`, `[B]`: their logprobs and ranks, and as many
  /// top tokens as `logprobs` asks for, by default none.
  Draw score_ranked(const Logits& logits, const View& tokens, const SampleOptions& options = {});
  void score_ranked(const Logits& logits, const View& tokens, const SampleOptions& options,
                    const DrawView& out);

  /// The distribution that sample draws from: float32, shaped like the logits.
  Values<float> probabilities(const Logits& logits, const SampleOptions& options = {});
  void probabilities(const Logits& logits, const SampleOptions& options, const ValuesView& out);

  /// The tokens that sample can draw, as an `allowed` mask: int32 `[B, ceil(V / 32)]`.
  Values<int32_t> kept(const Logits& logits, const SampleOptions& options = {});
  void kept(const Logits& logits, const SampleOptions& options, const ValuesView& out);

  /// The same calls on a DistributedArray, whose conversion to Logits would otherwise allocate.
  template <class T>
  void sample(const DistributedArray<T>& logits, const SampleOptions& options,
              const DrawView& out) {
    sample(spare_logits().assign(logits), options, out);
  }
  template <class T>
  void verify(const DistributedArray<T>& logits, const Drafts& drafts, const SampleOptions& options,
              const DrawView& out) {
    verify(spare_logits().assign(logits), drafts, options, out);
  }
  template <class T>
  void score(const DistributedArray<T>& logits, const View& tokens, const SampleOptions& options,
             const ValuesView& out) {
    score(spare_logits().assign(logits), tokens, options, out);
  }

  /// Frees the buffers. The next call makes them again.
  void release();
  /// How much memory the sampler owns now.
  size_t held_bytes() const;
  /// The size of a `buffer` that is enough for any call with this configuration and up to
  /// 4,096 drafts a row. A call that needs more than it is given says how much.
  static size_t buffer_bytes(const SamplerConfig& config);

  /// The sampler behind the free functions: one per thread, for logits of any size.
  static Sampler& for_this_thread();

  api::SamplerState& state() { return *state_; }  ///< For the library's own bindings.

 private:
  Sampler();
  static Logits& spare_logits();  // One for each thread.

  std::unique_ptr<api::SamplerState> state_;
};

/// Joins a sharded call that this rank cannot make, so that the other ranks get an error and do not
/// wait. The calls above do this themselves when they refuse an argument.
void refuse(Group& group, const Dims& logits, Location where = {}) noexcept;

}  // namespace lotcast
