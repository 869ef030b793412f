// dispatch_probability on host arrays: draws a replica for each expert id that the router chose.
#include "arrays/seeds.h"
#include "backend/cpu/backend.h"
#include "backend/cpu/router_ids.h"

namespace lotcast::cpu {
namespace {

constexpr const char* kOperation = "dispatch_probability";

// For each expert, the replicas that can be drawn.
class Table {
 public:
  ReplicaTable fill(const balance::Replicas& replicas) {
    // Few replicas have any probability after an exact solve, so a narrow table is tried first.
    for (width_ = 4; !fill_rows(replicas);) {
      width_ *= 2;
    }
    return {width_, totals_.data(), sums_.data(), slots_.data()};
  }

 private:
  // Returns false if some expert has more than width_ + 1 replicas that can be drawn.
  bool fill_rows(const balance::Replicas replicas) {
    totals_.assign(replicas.slots.rows + 1, 0);
    sums_.assign(totals_.size() * width_, numerics::kNotANumber);
    slots_.assign(totals_.size() * (width_ + 1), -1);
    for (int64_t expert = 0; expert < replicas.slots.rows; ++expert) {
      const int64_t row = expert + 1;
      const auto total = replicas.each(expert, [&](int64_t index, int32_t slot, float before) {
        if (index <= width_) {
          slots_[row * (width_ + 1) + index] = slot;
          if (index > 0) {
            sums_[row * width_ + index - 1] = before;
          }
        }
      });
      if (!total.valid) {
        fail(kOperation, "probabilities must be finite and at least 0, but expert ", expert,
             " has ", total.sum);
      }
      if (total.count == 0) {
        fail(kOperation, "each expert must have a slot, but expert ", expert, " has none");
      }
      if (total.count > width_ + 1) {
        return false;
      }
      totals_[row] = total.sum;
    }
    return true;
  }

  int64_t width_ = 0;
  std::vector<float> totals_;
  std::vector<float> sums_;
  std::vector<int32_t> slots_;
};

// The random values as packed float32: the caller's own memory, if it is already that.
const float* given_uniforms(const Kernels& kernels, const View& given, std::vector<float>& copy) {
  const int64_t size = given.shape.product();
  const auto* values = static_cast<const float*>(given.data);
  if (given.dtype != DType::float32 || given.strides != View(values, given.shape).strides) {
    const arrays::Matrix from(given);
    copy.resize(size);
    for (int64_t row = 0, i = 0; row < from.rows; ++row) {
      for (int64_t column = 0; column < from.columns; ++column) {
        copy[i++] = static_cast<float>(from.real(row, column));
      }
    }
    values = copy.data();
  }
  if (!kernels.all_shares(values, size)) {
    const float* bad =
        std::find_if(values, values + size, [](float u) { return !(u >= 0 && u <= 1); });
    fail(kOperation, "random_vals must be in [0, 1], but entry ", bad - values, " is ", *bad);
  }
  return values;
}

const float* drawn_uniforms(const numerics::Noise& noise, int64_t size, std::vector<float>& out) {
  out.resize(size + 3);
  for (int64_t i = 0; i < size; i += 4) {
    const numerics::PhiloxWords x = balance::replica_words(noise, i);
    float* to = out.data() + i;
    for (const uint64_t word : {x.w0, x.w1, x.w2, x.w3}) {
      *to++ = balance::replica_uniform(word);
    }
  }
  return out.data();
}

}  // namespace

void Backend::dispatch_probability(const balance::DispatchCall& call, Location /*where*/) {
  thread_local Table table;
  thread_local std::vector<float> memory;
  const RouterIds ids(kOperation, kernels, call.ids, {}, call.replicas.slots.rows);
  const ReplicaTable filled = table.fill(call.replicas);
  const float* uniforms =
      call.options.random_vals.present
          ? given_uniforms(kernels, call.options.random_vals, memory)
          : drawn_uniforms(arrays::noise_of(call.options, {0}), call.ids.size(), memory);
  ids.for_each_run(call.out, [&](const Numbers& run, int64_t first, void* slots) {
    kernels.draw_replicas(filled, run, uniforms + first, slots, call.out.column_stride);
  });
}

}  // namespace lotcast::cpu
