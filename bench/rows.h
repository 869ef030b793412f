// The rows that a benchmark runs over, laid out to come from memory or from cache.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "lotcast/view.h"

namespace bench {

enum class Form { logits, bfloat16, probabilities };

class Rows {
 public:
  // The file holds float32 rows of this width.
  Rows(const std::string& path, int64_t width, Form form) : width_(width), form_(form) {
    std::ifstream file(path, std::ios::binary);
    for (std::vector<float> row(width); file.read(reinterpret_cast<char*>(row.data()), width * 4);
         ++distinct_) {
      append(row);
    }
    if (distinct_ == 0) {
      throw std::runtime_error("no rows in " + path);
    }
    count_ = kPoolBytes / row_bytes() / distinct_ * distinct_;
    const size_t once = bytes_.size();
    bytes_.resize(count_ * row_bytes());
    for (size_t at = once; at < bytes_.size(); at += once) {
      std::copy_n(bytes_.data(), once, bytes_.data() + at);
    }
  }

  int64_t width() const { return width_; }
  int64_t row_bytes() const { return width_ * size_of(dtype()); }

  // The rows of the next call. From memory, each call gets new ones out of a pool far larger than
  // any cache. In cache, each distinct row serves 32 calls running.
  lotcast::View next(bool from_memory, int64_t batch) {
    if (from_memory) {
      cursor_ = cursor_ + 2 * batch <= count_ ? cursor_ + batch : 0;
    }
    const int64_t first = from_memory ? cursor_ : batch > 1 ? 0 : calls_++ / 32 % distinct_;
    return {bytes_.data() + first * row_bytes(), dtype(), {batch, width_}};
  }

 private:
  static constexpr int64_t kPoolBytes = int64_t{512} << 20;

  lotcast::DType dtype() const {
    return form_ == Form::bfloat16 ? lotcast::DType::bfloat16 : lotcast::DType::float32;
  }

  void append(const std::vector<float>& row) {
    const float max = *std::max_element(row.begin(), row.end());
    for (const float logit : row) {
      auto bits =
          std::bit_cast<uint32_t>(form_ == Form::probabilities ? std::exp(logit - max) : logit);
      if (form_ == Form::bfloat16) {
        bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
      }
      const auto* first = reinterpret_cast<const char*>(&bits);
      bytes_.insert(bytes_.end(), first, first + size_of(dtype()));
    }
  }

  int64_t width_;
  Form form_;
  int64_t distinct_ = 0;
  int64_t count_ = 0;
  int64_t cursor_ = 0;
  int64_t calls_ = 0;
  std::vector<char> bytes_;
};

}  // namespace bench
