#include "golden.h"

#include "devices.h"

namespace lotcast {
namespace {

struct OnDevice {
  const Device& device;

  Draw sample(const View& row, SampleOptions options) const {
    options.device = &device;
    return lotcast::sample(row, options);
  }
  Draw verify(const View& nodes, const Drafts& drafts, SampleOptions options) const {
    options.device = &device;
    return lotcast::verify(nodes, drafts, options);
  }
  Draw sample_from_probs(const View& row, ProbsOptions options) const {
    options.device = &device;
    return lotcast::sample_from_probs(row, options);
  }
};

TEST(Golden, EveryTargetGivesTheFrozenBits) {
  for (const Device& device : all_devices()) {
    SCOPED_TRACE(device.describe().opened.simd);
    const OnDevice calls = {device};
    golden::check_all(calls);
  }
}

}  // namespace
}  // namespace lotcast
