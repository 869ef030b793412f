// Draws each token's replica at random.
#include "backend/cuda/gpu_tables.h"
#include "balance/inputs.h"
#include "lotcast/balance.h"
#include "parallel/float_mode.h"

namespace lotcast {
namespace {

constexpr const char* kOperation = "dispatch_probability";

// For each expert, the replicas that can be drawn.
class Table {
 public:
  cpu::ReplicaTable fill(const balance::Replicas& replicas) {
    // Few replicas have any probability after an exact solve, so a narrow table is tried first.
    for (width_ = 4; !fill_rows(replicas);) {
      width_ *= 2;
    }
    return {width_, totals_.data(), sums_.data(), slots_.data()};
  }

 private:
  // False if a row does not fit.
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

// One value for each id may also come as a flat array.
View shaped_like(const View& ids, View values) {
  if (ids.shape.count == 2 && values.shape == Dims{ids.shape.product()}) {
    values.strides = {values.strides[0] * ids.shape[1], values.strides[0]};
    values.shape = ids.shape;
  }
  return values;
}

// The random values as packed float32: the caller's own memory, if it is already that.
const float* given_uniforms(const View& given, std::vector<float>& copy) {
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
  if (!backend::default_kernels().all_shares(values, size)) {
    const float* bad =
        std::find_if(values, values + size, [](float u) { return !(u >= 0 && u <= 1); });
    fail(kOperation, "random_vals must be in [0, 1], but entry ", bad - values, " is ", *bad);
  }
  return values;
}

const float* drawn_uniforms(arrays::Seeds seeds, int64_t size, std::vector<float>& out) {
  seeds.draw_entropy();
  const numerics::Noise noise = seeds.noise(0);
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

void dispatch_on_gpu(const Location& where, cuda::Dispatch kernel) {
  cuda::Queue queue(kOperation, backend::default_gpu(kOperation, where.gpu), where.stream);
  queue.stage("probabilities", kernel.replicas.probabilities);
  queue.stage("replicas", kernel.replicas.slots);
  queue.stage("random_vals", kernel.uniforms);
  queue.stage(kernel.seeds, kernel.uniforms.data == nullptr);
  kernel.faults = balance::dispatch_faults(queue.gpu());
  constexpr int kThreads = 128;
  queue.launch(kernel,
               cuda::launch_ctas(queue.properties(), (kernel.ids.size() + kThreads - 1) / kThreads,
                                 kThreads, 0));
}

}  // namespace

void dispatch_probability(const View& ids, const View& probabilities, const View& replicas,
                          const DispatchOptions& options, const MutableView& out) {
  const parallel::IeeeMode mode;
  const int gpu = ids.location.gpu;
  if (replicas.shape.count != 2 || replicas.shape[0] < 0 || replicas.shape[1] < 1 ||
      replicas.shape[0] > balance::kMaxSlots || replicas.shape[1] > balance::kMaxSlots) {
    fail(kOperation, "replicas must have shape [experts, max_copies], but has ", replicas.shape);
  }
  arrays::require_readable(kOperation, "replicas", replicas, gpu);
  balance::require_shape(kOperation, "probabilities", probabilities, replicas.shape, gpu);
  const balance::Replicas given = {arrays::Matrix(probabilities), arrays::Matrix(replicas)};
  arrays::require_ids(kOperation, "replicas", given.slots, balance::kMaxSlots);
  const balance::Ids checked(kOperation, ids, {}, replicas.shape[0]);
  const arrays::Seeds seeds(kOperation, options, 1, gpu);
  const View random_vals = shaped_like(ids, options.random_vals);
  if (random_vals.present) {
    balance::require_shape(kOperation, "random_vals", random_vals, ids.shape, gpu);
    if (options.seed.present() || options.position.present() || options.stream.present()) {
      fail(kOperation, "random_vals takes the place of seed, position and stream, so they ",
           "must be absent");
    }
  }
  const arrays::Outputs outputs = checked.require_output(out);
  const auto apart = [&](const char* name, const auto& input) {
    outputs.require_apart(name, input);
  };
  apart("probabilities", probabilities);
  apart("replicas", replicas);
  apart("random_vals", random_vals);
  seeds.each_array(apart);
  if (gpu != kHost) {
    const arrays::Matrix uniforms =
        random_vals.present ? arrays::Matrix(random_vals) : arrays::Matrix();
    if (checked.size() > 0) {
      dispatch_on_gpu(ids.location,
                      {cuda::IdArray(ids), cuda::IdArray(out), given, uniforms, seeds, nullptr});
    }
    return;
  }
  thread_local Table table;
  thread_local std::vector<float> memory;
  const cpu::ReplicaTable filled = table.fill(given);
  const float* uniforms = random_vals.present ? given_uniforms(random_vals, memory)
                                              : drawn_uniforms(seeds, checked.size(), memory);
  checked.write_runs(out, [&](const arrays::Numbers& run, int64_t place, void* slots) {
    backend::default_kernels().draw_replicas(filled, run, uniforms + place, slots,
                                             out.strides.back());
  });
}

}  // namespace lotcast
