// Copies of host arrays on a GPU, with the same strides and alignment, and the calls on them.
#pragma once

#include <gtest/gtest.h>

#include "backend/cuda/backend.h"
#include "backend/device.h"
#include "machine.h"
#include "random_request.h"

namespace lotcast::test {

inline cuda::Gpu& gpu_at(int index) {
  return *dynamic_cast<cuda::Backend&>(backend::default_at("test", {index})).gpu;
}

class Mirror {
 public:
  explicit Mirror(int index) : location{index, new_stream()}, gpu(gpu_at(index)) {}

  // Strides must not be negative.
  MutableView in(const View& host) {
    if (!host.present) {
      return {};
    }
    const size_t skew = reinterpret_cast<uintptr_t>(host.data) % 16;
    std::vector<std::byte> contents(skew + std::max<size_t>(bytes_of(host), 1));
    std::copy_n(static_cast<const std::byte*>(host.data), bytes_of(host), contents.data() + skew);
    std::byte* data = held_.emplace_back(gpu.allocate(contents)).get() + skew;
    return MutableView(data, host.dtype, host.shape, host.strides).at(location);
  }

  // Numbers go there too, where the host cannot check them. The width of logprobs stays known.
  SampleOptions in(SampleOptions options) {
    for (PerRow* values :
         {&options.temperature, &options.top_k, &options.top_p, &options.min_p, &options.seed,
          &options.position, &options.stream, &options.prompt_length, &options.repetition_penalty,
          &options.frequency_penalty, &options.presence_penalty}) {
      if (values->present()) {
        const bool scalar = values->size() == PerRow::kScalar;
        *values = View(
            in(View(values->address(0), values->dtype(), scalar ? Dims() : Dims{values->size()})));
      }
    }
    for (View* view : {&options.allowed, &options.allowed_ids, &options.bias.ids,
                       &options.bias.values, &options.history}) {
      *view = in(*view);
    }
    return options;
  }

  // A copy that fetch() writes back.
  MutableView out(const MutableView& host) {
    return outputs_.emplace_back(host, in(View(host))).second;
  }
  DrawView out(const DrawView& host) {
    return {out(host.tokens),     out(host.status),       out(host.logprobs), out(host.ranks),
            out(host.top_tokens), out(host.top_logprobs), out(host.accepted), out(host.nodes)};
  }

  void fetch() {
    for (const auto& [host, copy] : outputs_) {
      if (host.present) {
        gpu.copy(host.data, copy.data, bytes_of(host), location.stream);
      }
    }
  }
  void send(const MutableView& copy, const View& host) {
    gpu.copy(copy.data, host.data, bytes_of(host), location.stream);
  }

  // Runs call(out), and forgets the outputs afterwards.
  template <class Call>
  Draw draw(const DrawShape& shape, const Call& call) {
    Draw result;
    outputs_.clear();  // Those of a call that threw are gone.
    call(out(result.resize(shape)));
    finish();
    return result;
  }
  template <class T, class Call>
  Values<T> values(const Dims& shape, int64_t rows, const Call& call) {
    Values<T> result = {std::vector<T>(shape.product(), 7), std::vector<Status>(rows)};
    call(
        ValuesView{out(MutableView{result.values.data(), shape}), out(MutableView(result.status))});
    finish();
    return result;
  }
  void finish() {
    fetch();
    outputs_.clear();
  }

  const Location location;
  cuda::Gpu& gpu;

 private:
  static size_t bytes_of(const View& view) {
    int64_t last = 0;
    for (int axis = 0; axis < view.shape.count; ++axis) {
      last += (view.shape[axis] - 1) * view.strides[axis];
    }
    return view.shape.product() == 0 ? 0 : (last + 1) * size_of(view.dtype);
  }

  std::vector<std::shared_ptr<std::byte>> held_;
  std::vector<std::pair<MutableView, MutableView>> outputs_;
};

inline void expect_same(const Draw& a, const Draw& b) {
  EXPECT_EQ(a.status, b.status);
  EXPECT_EQ(a.tokens, b.tokens);
  EXPECT_EQ(a.ranks, b.ranks);
  EXPECT_EQ(a.top_tokens, b.top_tokens);
  EXPECT_EQ(a.accepted, b.accepted);
  EXPECT_EQ(a.nodes, b.nodes);
  EXPECT_TRUE(same_bits(a.logprobs, b.logprobs));
  EXPECT_TRUE(same_bits(a.top_logprobs, b.top_logprobs));
}

template <class T>
void expect_same(const Values<T>& a, const Values<T>& b) {
  EXPECT_EQ(a.status, b.status);
  EXPECT_TRUE(same_bits(a.values, b.values));
}

// Calls body(a GPU, seed) for each seed, with the GPUs in turn, until a check fails.
template <class Body>
void for_each_seed(int seeds, const Body& body) {
  for (int seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Mirror gpu(gpus()[seed % gpus().size()]);
    body(gpu, seed);
  }
}

}  // namespace lotcast::test
