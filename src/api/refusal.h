// How a rank refuses a collective call that it cannot run. If it only threw, the other ranks would
// wait for it for ever. So it joins the all-gather with a message of zeros, from which they learn
// that it has failed.
#pragma once

#include "lotcast/group.h"

namespace lotcast::api {

// A group that remembers whether this rank has sent anything yet.
class WatchedGroup final : public Group {
 public:
  explicit WatchedGroup(Group* group) : group_(group) {}

  int rank() const override { return group_->rank(); }
  int size() const override { return group_->size(); }
  void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    has_sent = true;
    group_->all_gather(mine, all);
  }
  void all_gather_on_gpu(std::span<const std::byte> mine, std::span<std::byte> all,
                         Location where) override {
    has_sent = true;
    group_->all_gather_on_gpu(mine, all, where);
  }

  bool has_sent = false;

 private:
  Group* group_;
};

// Returns call(g), where g forwards to `group`, or is null if `group` is. If the call throws before
// this rank has sent anything, refuse(*group) tells the other ranks, and the error is rethrown.
template <class Call, class Refuse>
auto call_or_refuse(Group* group, const Call& call, const Refuse& refuse) {
  WatchedGroup watched(group);
  try {
    return call(group != nullptr ? &watched : nullptr);
  } catch (...) {
    if (group != nullptr && !watched.has_sent) {
      refuse(*group);
    }
    throw;
  }
}

}  // namespace lotcast::api
