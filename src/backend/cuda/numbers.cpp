// Lists a request's numbers for its kernels.
#include "backend/cuda/numbers.h"

#include <cstring>

namespace lotcast::cuda {

static_assert([] {
  int count = 0;
  each_number(sampling::Arguments(), [&](int, const PerRow&, const auto&) { ++count; });
  return count;
}() == kNumbers &&
              kNumbers <= 32);

NumberTable list_numbers(const sampling::Request& request, int64_t top_width) {
  NumberTable table{};
  each_number(request, [&]<class Kind>(int index, const PerRow& values, const Kind& kind) {
    Number& number =
        table[index] = {nullptr, 0, INT64_MIN, INT64_MAX, DType::int64, Number::absent};
    if (!values.present()) {
      return;
    }
    number.dtype = values.dtype();
    if (values.gpu() == kHost) {
      std::memcpy(&number.step, values.address(0), size_of(values.dtype()));
    } else {
      number.data = static_cast<const char*>(values.address(0));
      number.step = values.stride() * size_of(values.dtype());
    }
    if constexpr (std::is_same_v<Kind, arrays::Reals>) {
      number.kind = Number::real;
      number.least = numerics::as_words(kind.least);
      number.most = numerics::as_words(kind.most);
    } else if constexpr (std::is_same_v<Kind, arrays::Integers>) {
      number.kind = Number::integer;
      number.least = kind.least;
      number.most = &values == &request.logprobs ? top_width : kind.most;
    } else {
      number.kind = Number::bits;
      number.step = kind.per_row || number.data == nullptr ? number.step : 0;
    }
  });
  return table;
}

}  // namespace lotcast::cuda
