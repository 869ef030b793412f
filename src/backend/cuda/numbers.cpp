// Lists a request's numbers for its kernels.
#include "backend/cuda/numbers.h"

namespace lotcast::cuda {

static constexpr int count_numbers() {
  int count = 0;
  each_number(sampling::Arguments(), [&](int, const PerRow&, const auto&) { ++count; });
  return count;
}
static_assert(count_numbers() <= kNumbers && kNumbers <= 32, "a lane loads each number");

NumberTable list_numbers(const sampling::Request& request, int64_t top_width) {
  NumberTable table{};
  each_number(request, [&]<class Kind>(int index, const PerRow& values, const Kind& kind) {
    if (!values.present()) {
      return;
    }
    Number& number = table[index];
    number = {nullptr, 0, INT64_MIN, INT64_MAX, DType::int64, 0, true, false, false};
    bool per_row = true;
    bool is_plain = true;
    if constexpr (std::is_same_v<Kind, arrays::Bits>) {
      per_row = kind.per_row;
      number.step = values.gpu() == kHost ? arrays::bits_at(values, 0) : 0;
    } else {
      const auto bits = [](auto value) -> int64_t {
        return std::is_same_v<Kind, arrays::Reals> ? numerics::as_words(value)
                                                   : static_cast<int64_t>(value);
      };
      number.is_real = std::is_same_v<Kind, arrays::Reals>;
      number.step = values.gpu() == kHost ? bits(arrays::value_at(values, 0, kind)) : 0;
      number.least = bits(kind.least);
      number.most = &values == &request.logprobs ? top_width : bits(kind.most);
      is_plain =
          number.is_real ? values.dtype() == DType::float32 : values.dtype() != DType::uint64;
    }
    if (values.gpu() != kHost) {
      number.data = static_cast<const char*>(values.address(0));
      number.dtype = values.dtype();
      number.bytes = size_of(values.dtype());
      number.step = per_row ? values.stride() * number.bytes : 0;
      number.converts = !is_plain;
    }
  });
  return table;
}

}  // namespace lotcast::cuda
