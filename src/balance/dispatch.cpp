// Draws each token's replica at random.
#include "balance/inputs.h"
#include "check/seeds.h"
#include "device/float_mode.h"
#include "lotcast/balance.h"

namespace lotcast {
namespace {

constexpr const char* kOperation = "dispatch_probability";

// For each expert, the replicas that can be drawn and the sum before each. The padding is NaN,
// which no value reaches, so a draw is a count with no branch.
class Table {
 public:
  void fill(const check::Matrix& probabilities, const check::Matrix& replicas) {
    stride_ = replicas.columns;
    steps_ = 0;
    // Row 0 is for id -1.
    slots_.assign((replicas.rows + 1) * stride_, -1);
    sums_.assign(slots_.size(), std::numeric_limits<float>::quiet_NaN());
    for (int64_t expert = 0; expert < replicas.rows; ++expert) {
      if (!fill_row(probabilities, replicas, expert, false) &&
          !fill_row(probabilities, replicas, expert, true)) {
        check::fail(kOperation, "each expert must have a slot, but expert ", expert, " has none");
      }
    }
  }

  // Calls use(draw), where draw(id, uniform) is the slot. Short rows get a loop of fixed length.
  template <class Use>
  void with_draw(const Use& use) const {
    const auto with_steps = [&](auto steps) {
      use([steps, stride = stride_, slots = slots_.data(), sums = sums_.data()](int64_t id,
                                                                                float u) {
        const int64_t row = (id + 1) * stride;
        const float target = u * sums[row];
        int64_t copy = 0;
        for (int64_t i = 1; i <= steps; ++i) {
          copy += sums[row + i] <= target ? 1 : 0;
        }
        return slots[row + copy];
      });
    };
    steps_ == 1   ? with_steps(std::integral_constant<int64_t, 1>())
    : steps_ == 2 ? with_steps(std::integral_constant<int64_t, 2>())
    : steps_ == 3 ? with_steps(std::integral_constant<int64_t, 3>())
                  : with_steps(steps_);
  }

 private:
  // A row of sums starts with the total.
  bool fill_row(const check::Matrix& probabilities, const check::Matrix& replicas, int64_t expert,
                bool evenly) {
    const int64_t row = (expert + 1) * stride_;
    float total = 0;
    int64_t size = 0;
    for (int64_t copy = 0; copy < stride_; ++copy) {
      const int64_t slot = replicas.integer(expert, copy);
      const auto share = static_cast<float>(slot < 0 ? 0
                                            : evenly ? 1
                                                     : probabilities.real(expert, copy));
      if (!(share >= 0) || std::isinf(total + share)) {
        check::fail(kOperation, "probabilities must be finite and at least 0, but expert ", expert,
                    " has ", share);
      }
      if (share > 0) {
        sums_[row + size] = total;
        slots_[row + size++] = static_cast<int32_t>(slot);
        total += share;
      }
    }
    sums_[row] = total;
    steps_ = std::max(steps_, size - 1);
    return size > 0;
  }

  int64_t stride_ = 0;
  int64_t steps_ = 0;
  std::vector<int32_t> slots_;
  std::vector<float> sums_;
};

// The random values as packed float32: the caller's own memory, if it is already that.
const float* given_uniforms(const View& given, std::vector<float>& copy) {
  const int64_t size = given.shape.product();
  const auto* values = static_cast<const float*>(given.data);
  if (given.dtype != DType::float32 || given.strides != View(values, given.shape).strides) {
    const check::Matrix from(given);
    copy.resize(size);
    for (int64_t row = 0, i = 0; row < from.rows; ++row) {
      for (int64_t column = 0; column < from.columns; ++column) {
        copy[i++] = static_cast<float>(from.real(row, column));
      }
    }
    values = copy.data();
  }
  int inside = 1;
  for (int64_t i = 0; i < size; ++i) {
    inside &= static_cast<int>(values[i] >= 0) & static_cast<int>(values[i] <= 1);
  }
  if (inside == 0) {
    const float* bad =
        std::find_if(values, values + size, [](float u) { return !(u >= 0 && u <= 1); });
    check::fail(kOperation, "random_vals must be in [0, 1], but entry ", bad - values, " is ",
                *bad);
  }
  return values;
}

const float* drawn_uniforms(const DispatchOptions& options, int64_t size, std::vector<float>& out) {
  check::Seeds seeds(kOperation, options, 1);
  seeds.draw_entropy(options.entropy);
  const rules::Noise noise = seeds.noise(0);
  out.resize(size + 3);
  for (int64_t i = 0; i < size; i += 4) {
    const auto x = rules::random_words(noise, rules::kReplicaDraw + static_cast<uint32_t>(i / 4));
    float* to = out.data() + i;
    for (const uint64_t word : {x.w0, x.w1, x.w2, x.w3}) {
      *to++ = static_cast<float>(static_cast<uint32_t>(word) >> 8) * 0x1p-24F;
    }
  }
  return out.data();
}

}  // namespace

void dispatch_probability(const View& ids, const View& probabilities, const View& replicas,
                          const DispatchOptions& options, const MutableView& out) {
  const device::IeeeMode mode;
  if (replicas.shape.count != 2 || replicas.shape[1] < 1 ||
      replicas.shape[0] > balance::kMaxSlots || replicas.shape[1] > balance::kMaxSlots ||
      ids.shape.product() > int64_t{1} << 30) {
    check::fail(kOperation, "replicas must have shape [experts, max_copies], and ids at most 2^30 ",
                "entries, but they have ", replicas.shape, " and ", ids.shape);
  }
  balance::require_shape(kOperation, "probabilities", probabilities, replicas.shape);
  check::require_ids(kOperation, "replicas", check::Matrix(replicas), balance::kMaxSlots);
  const balance::Ids checked(kOperation, ids, {}, replicas.shape[0]);
  if (options.random_vals.present) {
    balance::require_shape(kOperation, "random_vals", options.random_vals, ids.shape);
    if (options.seed.present()) {
      check::fail(kOperation, "random_vals takes the place of a seed, so give only one");
    }
  }
  thread_local Table table;
  thread_local std::vector<float> memory;
  table.fill(check::Matrix(probabilities), check::Matrix(replicas));
  const float* uniforms = options.random_vals.present
                              ? given_uniforms(options.random_vals, memory)
                              : drawn_uniforms(options, ids.shape.product(), memory);
  table.with_draw([&](const auto& draw) {
    checked.map(out, [=](int64_t id, int64_t place) { return draw(id, uniforms[place]); });
  });
}

}  // namespace lotcast
