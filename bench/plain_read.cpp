#include "bench/plain_read.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/plain_read.cpp"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bench::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

unsigned read(const uint32_t* words, size_t count) {
  const hn::ScalableTag<uint32_t> tag;
  const size_t lanes = hn::Lanes(tag);
  auto a = hn::Zero(tag);
  auto b = a;
  for (size_t i = 0; i + 4 * lanes <= count; i += 4 * lanes) {
    a = hn::Or3(a, hn::LoadU(tag, words + i), hn::LoadU(tag, words + i + lanes));
    b = hn::Or3(b, hn::LoadU(tag, words + i + 2 * lanes), hn::LoadU(tag, words + i + 3 * lanes));
  }
  return hn::GetLane(hn::SumOfLanes(tag, hn::Or(a, b)));
}

}  // namespace bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench {
HWY_EXPORT(read);

unsigned dispatch(const void* data, size_t bytes) {
  return HWY_DYNAMIC_DISPATCH(read)(static_cast<const uint32_t*>(data), bytes / 4);
}
}  // namespace bench

unsigned plain_read(const void* data, size_t bytes) {
  return bench::dispatch(data, bytes);
}
#endif
