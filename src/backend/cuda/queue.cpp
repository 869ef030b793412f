// Copies a call's host arrays to the GPU, and returns the memory that the call borrowed.
#include "backend/cuda/queue.h"

#include <cstring>

#include "backend/cuda/sampling_kernels.h"

namespace lotcast::cuda {

Queue::~Queue() {
  for (std::byte* memory : borrowed_) {
    gpu_.give_back(memory, stream_);
  }
}

void Queue::stage(const char* name, View& view) {
  if (!view.present || view.location.on_gpu() || view.shape.product() == 0) {
    return;
  }
  if (is_capturing()) {
    fail(operation_, name, " must be on the GPU while a graph is captured, since a replay ",
         "would not read it again, but is in host memory");
  }
  // The caller may change its array once we return, so the stream copies from one of our own.
  const int64_t size = size_of(view.dtype);
  std::vector<std::byte> packed(view.shape.product() * size);
  std::byte* to = packed.data();
  for (int64_t index = 0; index < arrays::matrices_in(view); ++index) {
    const arrays::Matrix from = arrays::matrix_at(view, index);
    const int64_t run = from.column_stride == 1 ? from.columns : 1;
    for (int64_t i = 0; i < from.rows * from.columns; i += run, to += run * size) {
      std::memcpy(to, from.address(i / from.columns, i % from.columns), run * size);
    }
  }
  borrowed_.reserve(borrowed_.size() + 1);
  view =
      View(borrowed_.emplace_back(gpu_.upload(std::move(packed), stream_)), view.dtype, view.shape)
          .at(location());
}

void Queue::stage(const char* name, arrays::Matrix& matrix) {
  View view = matrix.view();
  stage(name, view);
  matrix = arrays::Matrix(view);
}

// A scalar is stored in `values` itself, so it reaches the GPU in the kernel's arguments.
void Queue::stage(const char* name, PerRow& values) {
  if (arrays::on_host(values) == 0) {
    return;
  }
  if (values.size() != PerRow::kScalar) {
    View view = arrays::view_of(values);
    stage(name, view);
    values = view;
  } else if (values.dtype() <= DType::float64) {
    values = arrays::read_real(values.address(0), values.dtype());
  } else if (const uint64_t bits = arrays::read_bits(values.address(0), values.dtype());
             values.dtype() == DType::uint64) {
    values = bits;
  } else {
    values = static_cast<int64_t>(bits);
  }
}

// A captured graph would replay the host's entropy unchanged, so under capture a kernel derives a
// new value from it on each replay.
void Queue::stage_entropy(PerRow& entropy) {
  if (entropy.gpu() != kHost) {
    return;
  }
  entropy = arrays::bits_at(entropy, 0);
  if (is_capturing()) {
    auto* fresh = borrow<uint64_t>(1);
    launch(FreshEntropy{arrays::bits_at(entropy, 0), &gpu_.counters(stream_)->tickets, fresh}, {});
    entropy = View(fresh, Dims()).at(location());
  }
}

}  // namespace lotcast::cuda
