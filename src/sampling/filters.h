// One row's filters, and the only code that knows what filter_order means.
#pragma once

#include "lotcast/options.h"
#include "numerics/ln.h"
#include "sampling/row.h"

namespace lotcast::sampling {

struct Filters {
  float temperature = 1.0F;
  int32_t top_k = 0;  // 0 is off.
  float top_p = 1.0F;
  float min_p = 0.0F;
  FilterOrder order = FilterOrder::transformers;

  bool operator==(const Filters&) const = default;

  // Whether any filter is on. It names only the fields that drop no token, so a new one counts.
  LOTCAST_HD bool any() const {
    return *this != Filters{.temperature = temperature, .order = order};
  }

  LOTCAST_HD bool greedy() const { return temperature == 0.0F || top_k == 1 || top_p == 0.0F; }

  // The weights of the draw. At temperature 0 they only serve logprobs.
  LOTCAST_HD Scale draw_scale(float max) const {
    return numerics::make_scale(max, temperature == 0.0F ? 1.0F : temperature);
  }

  // Top-p and min-p judge the draw's weights, but in llama.cpp's order those at temperature 1.
  LOTCAST_HD bool filters_judge_draw() const { return order != FilterOrder::llama_cpp; }
  LOTCAST_HD Scale filter_scale(float max) const {
    return filters_judge_draw() ? draw_scale(max) : numerics::make_scale(max, 1.0F);
  }

  // Whether top-p's total is limited by top-k, and by min-p.
  LOTCAST_HD bool top_p_follows_top_k() const { return order != FilterOrder::sglang; }
  LOTCAST_HD bool top_p_follows_min_p() const { return order == FilterOrder::vllm; }

  LOTCAST_HD Key min_p_floor(float max) const {
    if (max == numerics::kInfinity) {
      return numerics::floor_at(max);  // No finite logit has any probability.
    }
    if (min_p == 0.0F) {
      return numerics::kEveryToken;
    }
    const double least = max + filter_scale(max).temperature * numerics::ln(min_p);
    const auto nearest =
        static_cast<float>(numerics::larger<double>(least, numerics::kLowestFinite));
    return numerics::floor_at(nearest < least ? numerics::next_above(nearest) : nearest);
  }

  // float32 may have rounded p up by 2^-24 of itself, and 0.8 of ten equal tokens must be eight.
  LOTCAST_HD double top_p_share() const { return top_p * (1.0 - 0x1p-24); }

  // Top-p keeps a token while the mass before it is below this.
  LOTCAST_HD Mass top_p_limit(Mass total) const {
    const double limit = static_cast<double>(total) * top_p_share();
    const auto whole = static_cast<Mass>(limit);
    return static_cast<double>(whole) < limit ? whole + 1 : whole;
  }
};

}  // namespace lotcast::sampling
