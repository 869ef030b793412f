// Eight consecutive logits, which is what one thread reads at a time.
#pragma once

#include "backend/cuda/kernels/intrinsics.h"
#include "sampling/slice.h"

namespace lotcast::cuda {

struct Octet {
  float z[8];

  LOTCAST_DEVICE float max() const {
    return max_or_nan(max_or_nan(max_or_nan(z[0], z[1]), max_or_nan(z[2], z[3])),
                      max_or_nan(max_or_nan(z[4], z[5]), max_or_nan(z[6], z[7])));
  }
};

// Whether each id that is a multiple of 8 lies on a 16-byte boundary.
LOTCAST_DEVICE bool is_aligned(const sampling::Slice& slice) {
  return (reinterpret_cast<uintptr_t>(slice.data) - slice.begin * size_of(slice.dtype)) % 16 == 0;
}

// A reader's `load` only starts the reads, so that a loop can have kDepth in flight before it
// calls `widen` on the first. This one is for whole octets of an aligned slice.
template <DType kType>
struct VectorReader {
  static constexpr int kVectors = kType == DType::float32 ? 2 : 1;
  static constexpr int kDepth = 8 / kVectors;
  struct Loaded {
    Vector vectors[kVectors];
  };

  sampling::Slice slice;

  LOTCAST_DEVICE Loaded load(int32_t id) const {
    const char* from = static_cast<const char*>(slice.data) + (id - slice.begin) * 2 * kVectors;
    Loaded loaded;
    LOTCAST_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      loaded.vectors[i] = load_vector(from + 16 * i);
    }
    return loaded;
  }

  LOTCAST_DEVICE static Octet widen(const Loaded& loaded) {
    Octet octet;
    LOTCAST_UNROLL
    for (int i = 0; i < 8; ++i) {
      if constexpr (kType == DType::float32) {
        octet.z[i] = numerics::as_floats(loaded.vectors[i / 4].words[i % 4]);
      } else {
        const auto bits = static_cast<uint16_t>(loaded.vectors[0].words[i / 2] >> (i % 2 * 16));
        octet.z[i] = kType == DType::bfloat16 ? numerics::widen_bfloat(bits) : from_half(bits);
      }
    }
    return octet;
  }
};

template <class Use>
LOTCAST_DEVICE auto with_vector_reader(const sampling::Slice& slice, const Use& use) {
  if (slice.dtype == DType::bfloat16) {
    return use(VectorReader<DType::bfloat16>{slice});
  }
  return slice.dtype == DType::float32 ? use(VectorReader<DType::float32>{slice})
                                       : use(VectorReader<DType::float16>{slice});
}

// For any octet of any slice. Ids outside it read as `fill`.
struct AnyReader {
  static constexpr int kDepth = 1;
  using Loaded = Octet;

  sampling::Slice slice;
  float fill;

  LOTCAST_DEVICE Octet load(int32_t id) const {
    if (is_aligned(slice) && id >= slice.begin && id + 8 <= slice.end) {
      return with_vector_reader(slice, [&](auto reader) { return reader.widen(reader.load(id)); });
    }
    // With no branch between them, the eight reads overlap.
    const auto each = [&](const auto* values, const auto& to_float) {
      Octet octet;
      LOTCAST_UNROLL
      for (int i = 0; i < 8; ++i) {
        const bool held = slice.holds(id + i);
        const float value = to_float(values[held ? id + i - slice.begin : 0]);
        octet.z[i] = held ? value : fill;
      }
      return octet;
    };
    if (slice.dtype == DType::float32) {
      return each(static_cast<const float*>(slice.data), [](float value) { return value; });
    }
    return each(static_cast<const uint16_t*>(slice.data), [&](uint16_t bits) {
      return slice.dtype == DType::bfloat16 ? numerics::widen_bfloat(bits) : from_half(bits);
    });
  }

  LOTCAST_DEVICE static Octet widen(const Octet& loaded) { return loaded; }
};

}  // namespace lotcast::cuda
