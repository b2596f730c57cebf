#include "tests/bench/floor.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <span>
#include <vector>

#include "tests/bench/floor_loop.h"

namespace poold::bench {
namespace {

// Returns the part of `bytes` between `from / whole` and `to / whole`, cut between blocks.
template <typename Byte>
std::span<Byte> Part(std::span<Byte> bytes, size_t from, size_t to, size_t whole) {
  const auto cut = [&](size_t at) {
    if (at == whole) return bytes.size();
    const double share = static_cast<double>(at) / static_cast<double>(whole);
    return static_cast<size_t>(share * static_cast<double>(bytes.size())) / kFloorBlock *
           kFloorBlock;
  };
  return bytes.subspan(cut(from), cut(to) - cut(from));
}

// One thread's share of the buffers. Every input meets every output, both cut in proportion.
std::vector<Traffic> Share(const Buffers& buffers, size_t thread, size_t threads) {
  const size_t all_in = buffers.x.size() + buffers.indices.size() + buffers.grad.size();
  const size_t all_out = buffers.y.size() + buffers.y_indices.size();
  std::vector<Traffic> share;
  size_t in_at = 0;
  for (const auto input : {buffers.x, buffers.indices, buffers.grad}) {
    size_t out_at = 0;
    for (const auto output : {buffers.y, buffers.y_indices}) {
      if (input.empty() || output.empty()) continue;
      const auto in =
          Part(Part(input, out_at, out_at + output.size(), all_out), thread, thread + 1, threads);
      const auto out =
          Part(Part(output, in_at, in_at + input.size(), all_in), thread, thread + 1, threads);
      share.push_back({reinterpret_cast<const uint8_t*>(in.data()), in.size(),
                       reinterpret_cast<uint8_t*>(out.data()), out.size()});
      out_at += output.size();
    }
    in_at += input.size();
  }
  return share;
}

Call Variant(const Buffers& buffers, size_t threads, bool far) {
  std::vector<std::vector<Traffic>> shares(threads);
  for (size_t thread = 0; thread < threads; ++thread) {
    shares[thread] = Share(buffers, thread, threads);
  }
  return [shares = std::move(shares), far] {
    const auto run = [&](size_t thread) {
      for (const Traffic& traffic : shares[thread]) Touch(traffic, far);
    };
    if (shares.size() == 1) return run(0);
    tbb::parallel_for(size_t{0}, shares.size(), run, tbb::static_partitioner());
  };
}

}  // namespace

Call MakeFloor(const Buffers& buffers) {
  std::vector<Call> variants;
  const size_t threads = tbb::this_task_arena::max_concurrency();
  for (const bool far : {false, true}) {
    variants.push_back(Variant(buffers, 1, far));
    if (threads > 1) variants.push_back(Variant(buffers, threads, far));
  }
  return variants[Quickest(variants)];
}

}  // namespace poold::bench
