#include "tests/bench/floor_loop.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/floor_loop.cc"
#include "hwy/cache_control.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace poold::bench::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kLineLanes = 16;
constexpr size_t kBlockLanes = kFloorBlock / sizeof(uint32_t);

template <bool kFar>
HWY_INLINE uint8_t TouchBlocks(const Traffic& traffic) {
  const hn::CappedTag<uint32_t, kLineLanes> d;
  const size_t lanes = hn::Lanes(d);
  const size_t reads = traffic.in_bytes / kFloorBlock;
  const size_t writes = traffic.out_bytes / kFloorBlock;
  const auto* in = reinterpret_cast<const uint32_t*>(traffic.in);
  auto* out = reinterpret_cast<uint32_t*>(traffic.out);
  // From one of a block's four lines to the next.
  const size_t gap = kFar ? reads * kLineLanes : kLineLanes;
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  const auto read_block = [&]() HWY_ATTR {
    for (size_t i = 0; i < kLineLanes; i += lanes) {
      even = hn::Xor(even, hn::Xor(hn::Load(d, in + i), hn::Load(d, in + i + gap)));
      odd = hn::Xor(odd, hn::Xor(hn::Load(d, in + i + 2 * gap), hn::Load(d, in + i + 3 * gap)));
    }
    in += kFar ? kLineLanes : kBlockLanes;
  };
  const auto write_block = [&]() HWY_ATTR {
    for (size_t i = 0; i < kBlockLanes; i += lanes) {
      if constexpr (kFar) {
        hn::Stream(even, d, out + i);
      } else {
        hn::Store(even, d, out + i);
      }
    }
    out += kBlockLanes;
  };

  // Each side earns its share of every step, and moves a block when it has earned a whole one.
  const size_t steps = std::max(reads, writes);
  for (size_t step = 0, read_credit = 0, write_credit = 0; step < steps; ++step) {
    read_credit += reads;
    if (read_credit >= steps) {
      read_credit -= steps;
      read_block();
    }
    write_credit += writes;
    if (write_credit >= steps) {
      write_credit -= steps;
      write_block();
    }
  }
  if constexpr (kFar) hwy::FlushStream();

  auto digest = static_cast<uint8_t>(hn::GetLane(hn::SumOfLanes(d, hn::Xor(even, odd))));
  for (size_t i = reads * kFloorBlock; i < traffic.in_bytes; ++i) digest ^= traffic.in[i];
  std::memset(out, digest, traffic.out_bytes % kFloorBlock);
  return digest;
}

uint8_t TouchOnTarget(const Traffic& traffic, bool far) {
  return far ? TouchBlocks<true>(traffic) : TouchBlocks<false>(traffic);
}

}  // namespace poold::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace poold::bench {

HWY_EXPORT(TouchOnTarget);

uint8_t Touch(const Traffic& traffic, bool far) {
  return HWY_DYNAMIC_DISPATCH(TouchOnTarget)(traffic, far);
}

}  // namespace poold::bench
#endif
