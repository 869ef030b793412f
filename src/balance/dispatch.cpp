// Draws each token's replica at random.
#include "balance/inputs.h"
#include "check/seeds.h"
#include "device/float_mode.h"
#include "lotcast/balance.h"

namespace lotcast {
namespace {

constexpr const char* kOperation = "dispatch_probability";

// For each expert, the replicas that can be drawn.
class Table {
 public:
  cpu::ReplicaTable fill(const check::Matrix& probabilities, const check::Matrix& replicas) {
    // Few replicas have any probability after an exact solve, so a narrow table is tried first.
    for (width_ = 4; !fill_rows(probabilities, replicas);) {
      width_ *= 2;
    }
    return {width_, totals_.data(), sums_.data(), slots_.data()};
  }

 private:
  // False if a row does not fit.
  bool fill_rows(const check::Matrix& probabilities, const check::Matrix& replicas) {
    totals_.assign(replicas.rows + 1, 0);
    sums_.assign(totals_.size() * width_, std::numeric_limits<float>::quiet_NaN());
    slots_.assign(totals_.size() * (width_ + 1), -1);
    for (int64_t expert = 0; expert < replicas.rows; ++expert) {
      int64_t size = fill_row(probabilities, replicas, expert, false);
      size = size > 0 ? size : fill_row(probabilities, replicas, expert, true);
      if (size == 0) {
        check::fail(kOperation, "each expert must have a slot, but expert ", expert, " has none");
      }
      if (size > width_ + 1) {
        return false;
      }
    }
    return true;
  }

  int64_t fill_row(const check::Matrix probabilities, const check::Matrix replicas, int64_t expert,
                   bool evenly) {
    const int64_t row = expert + 1;
    float total = 0;
    int64_t size = 0;
    for (int64_t copy = 0; copy < replicas.columns; ++copy) {
      const int64_t slot = replicas.integer(expert, copy);
      if (slot < 0) {
        continue;
      }
      const auto share = static_cast<float>(evenly ? 1 : probabilities.real(expert, copy));
      if (!(share >= 0) || std::isinf(total + share)) {
        check::fail(kOperation, "probabilities must be finite and at least 0, but expert ", expert,
                    " has ", share);
      }
      if (share > 0 && size++ <= width_) {
        slots_[row * (width_ + 1) + size - 1] = static_cast<int32_t>(slot);
        if (size > 1) {
          sums_[row * width_ + size - 2] = total;
        }
      }
      total += share;
    }
    totals_[row] = total;
    return size;
  }

  int64_t width_ = 0;
  std::vector<float> totals_;
  std::vector<float> sums_;
  std::vector<int32_t> slots_;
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
  if (!device::default_kernels().all_shares(values, size)) {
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
  const cpu::ReplicaTable filled =
      table.fill(check::Matrix(probabilities), check::Matrix(replicas));
  const float* uniforms = options.random_vals.present
                              ? given_uniforms(options.random_vals, memory)
                              : drawn_uniforms(options, ids.shape.product(), memory);
  checked.write_runs(out, [&](const cpu::Numbers& run, int64_t place, void* slots) {
    device::default_kernels().draw_replicas(filled, run, uniforms + place, slots,
                                            out.strides.back());
  });
}

}  // namespace lotcast
