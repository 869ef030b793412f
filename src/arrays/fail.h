// Errors for the caller to fix. Each names the operation, what was expected and what came.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "lotcast/view.h"

namespace lotcast {

inline std::ostream& operator<<(std::ostream& out, DType dtype) {
  constexpr const char* kNames[] = {"float32", "bfloat16", "float16", "float64", "int32",
                                    "int64",   "uint32",   "uint64",  "bool"};
  return out << kNames[static_cast<int>(dtype)];
}

inline std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '[';
  for (int axis = 0; axis < dims.count; ++axis) {
    out << (axis == 0 ? "" : ", ") << dims[axis];
  }
  return out << ']';
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.precision(8);
  (out << ... << parts);
  return out.str();
}

template <class Error = std::invalid_argument, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* operation, const Parts&... parts) {
  throw Error(text(operation, ": ", parts...));
}

}  // namespace lotcast
