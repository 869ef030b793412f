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

  // Bit i says whether z[i] is at least `least`.
  LOTCAST_DEVICE uint32_t reaching(float least) const {
    uint32_t bits = 0;
    LOTCAST_UNROLL
    for (int i = 0; i < 8; ++i) {
      bits |= z[i] >= least ? 1U << i : 0;
    }
    return bits;
  }

  // z[i], chosen in a way that keeps the octet in registers.
  LOTCAST_DEVICE float at(int i) const {
    const auto of_pair = [&](float even, float odd) { return (i & 1) != 0 ? odd : even; };
    const float low = (i & 2) != 0 ? of_pair(z[2], z[3]) : of_pair(z[0], z[1]);
    const float high = (i & 2) != 0 ? of_pair(z[6], z[7]) : of_pair(z[4], z[5]);
    return (i & 4) != 0 ? high : low;
  }
};

// Whether each id that is a multiple of 8 lies on a 16-byte boundary.
LOTCAST_DEVICE bool is_aligned(const sampling::Slice& slice) {
  return (reinterpret_cast<uintptr_t>(slice.data) - slice.begin * size_of(slice.dtype)) % 16 == 0;
}

// The logits in 16 bytes.
template <DType kType>
struct Packed {
  static constexpr int kSize = kType == DType::float32 ? 4 : 8;

  LOTCAST_DEVICE static float at(const Vector& vector, int i) {
    if constexpr (kType == DType::float32) {
      return numerics::as_floats(vector.words[i]);
    } else {
      const uint32_t word = vector.words[i / 2];
      return kType == DType::bfloat16
                 ? numerics::as_floats(i % 2 == 0 ? word << 16 : word & 0xFFFF0000)
                 : from_half(static_cast<uint16_t>(word >> (i % 2 * 16)));
    }
  }

  LOTCAST_DEVICE static float max(const Vector& v) {
    if constexpr (kType == DType::float32) {
      return max_or_nan(max_or_nan(at(v, 0), at(v, 1)), max_or_nan(at(v, 2), at(v, 3)));
    } else {
      const auto of = [](uint32_t a, uint32_t b) {
        return kType == DType::bfloat16 ? max_bfloats(a, b) : max_halves(a, b);
      };
      const Vector pair = {{of(of(v.words[0], v.words[1]), of(v.words[2], v.words[3]))}};
      return max_or_nan(at(pair, 0), at(pair, 1));
    }
  }

  // `second` is only read for float32.
  LOTCAST_DEVICE static Octet widen(const Vector& first, const Vector& second) {
    Octet octet;
    LOTCAST_UNROLL
    for (int i = 0; i < 8; ++i) {
      octet.z[i] = at(i < kSize ? first : second, i % kSize);
    }
    return octet;
  }
};

// Calls use(Packed<dtype>()).
template <class Use>
LOTCAST_DEVICE auto with_packed(DType dtype, const Use& use) {
  if (dtype == DType::bfloat16) {
    return use(Packed<DType::bfloat16>());
  }
  return dtype == DType::float32 ? use(Packed<DType::float32>()) : use(Packed<DType::float16>());
}

// A reader's `load` only starts the reads, so that a loop can have kDepth in flight before it
// calls `widen` on the first. This one is for whole octets of an aligned slice.
template <class Type>
struct VectorReader {
  static constexpr int kVectors = 8 / Type::kSize;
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
    return Type::widen(loaded.vectors[0], loaded.vectors[kVectors - 1]);
  }
};

template <class Use>
LOTCAST_DEVICE auto with_vector_reader(const sampling::Slice& slice, const Use& use) {
  return with_packed(slice.dtype,
                     [&](auto type) { return use(VectorReader<decltype(type)>{slice}); });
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
