// Refuses outputs that share memory with an input or with each other. Arrays that only
// interleave, as two columns of a table do, share none.
#pragma once

#include <array>
#include <initializer_list>

#include "arrays/per_row.h"
#include "lotcast/view.h"

namespace lotcast::arrays {

// A call's outputs. They and the inputs must have passed their own checks.
class Outputs {
 public:
  struct Named {
    const char* name;
    const MutableView& view;
  };

  // The views must outlive this object. Absent ones are skipped.
  Outputs(const char* operation, std::initializer_list<Named> outputs);

  void require_apart(const char* name, const View& input) const {
    if (input.data != nullptr) {
      compare(name, input, false);
    }
  }
  void require_apart(const char* name, const PerRow& input) const {
    if (input.present()) {
      require_apart(name, view_of(input));
    }
  }
  // For an input that the call can overwrite exactly in place.
  void require_apart_or_same(const char* name, const View& input) const {
    compare(name, input, true);
  }

 private:
  struct Entry {
    const char* name;
    const MutableView* view;
    uintptr_t begin, end;
  };

  void compare(const char* name, const View& other, bool may_be_same) const;

  const char* operation_;
  std::array<Entry, 8> entries_;
  int size_ = 0;
};

}  // namespace lotcast::arrays
