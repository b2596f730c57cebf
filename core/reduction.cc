#include "core/reduction.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/divisors.h"
#include "core/kernels/elements.h"
#include "core/kernels/nan_watch.h"

namespace poold {
namespace {

constexpr int64_t kIndexBytes = sizeof(int64_t);
// Tensors larger than these come from beyond the caches, and leave no results there for the caller.
constexpr int64_t kFarBytes = 10 << 20;
constexpr int64_t kFleetingBytes = 48 << 20;

// Data that has gone wrong is mostly NaN throughout, and not worth a hopeful try.
bool StartsWithNan(const Region& input) {
  return input.steps[kInner] == sizeof(float) ? std::isnan(kernels::Get<float>(input.data, 0))
                                              : std::isnan(kernels::Get<double>(input.data, 0));
}

int64_t DivisorBytes(const kernels::Reducer& reducer) {
  return reducer.lane_bytes <= 4 ? sizeof(float) : sizeof(double);
}

// `data` holds the element at the corner of the whole array.
Region RegionOf(std::byte* data, const Sizes& steps, int64_t unit, const Box& box) {
  Region region{data, SizesOf(box), steps};
  for (int64_t& step : region.steps) step *= unit;
  region.data += Dot(CornerOf(box), region.steps);
  return region;
}

// A copy of a box of inputs at `data`: dense, or with the steps of x.
Region CopyRegion(const Space& space, std::byte* data, const Sizes& size, int64_t unit,
                  bool keeps_gaps) {
  if (!keeps_gaps) return Region::Dense(data, size, unit);
  const Box box = BoxOf(size);
  Region region = RegionOf(data, space.in_steps, unit, box);
  region.begin = data;
  region.end = data + SpanOf(box, region.steps).end;
  return region;
}

}  // namespace

// Takes the tiles of one task through one pipeline.
class Reduction::Runner {
 public:
  Runner(const Reduction& reduction, const Pipeline& pipeline, const Outputs& outputs,
         std::byte* scratch)
      : owner_(reduction),
        space_(reduction.space_),
        pipeline_(pipeline),
        arithmetic_(pipeline.arithmetic),
        lane_bytes_(arithmetic_.reducer->lane_bytes),
        outputs_(outputs),
        scratch_(scratch),
        reducer_(space_, pipeline.passes, *arithmetic_.reducer, pipeline.reducer_scratch, scratch),
        divisors_(space_, DivisorBytes(*arithmetic_.reducer), scratch + pipeline.divisors) {}

  // Returns false if the tile needs the safer pipeline. `input` holds the inputs of `task`.
  bool Run(const Task& task, Region input, const Box& tile, std::byte* workspace) {
    Box inputs = space_.InputsOf(tile);
    const int64_t origin = Dot(CornerOf(inputs), space_.in_steps);
    for (int dim = 0; dim < kDims; ++dim) {
      const Range limit = task.inputs[dim];
      inputs[dim] = {std::max(inputs[dim].begin, limit.begin),
                     std::min(inputs[dim].end, limit.end)};
      input.data += (inputs[dim].begin - limit.begin) * input.steps[dim];
      input.size[dim] = inputs[dim].size();
    }
    if (arithmetic_.lift != nullptr && !Lift(inputs, origin, input)) return false;
    if (!owner_.sliced()) {
      const Region results = ResultsOf(tile);
      std::byte* const winners =
          owner_.finds_winners_ ? outputs_.winners + OutputOffset(tile) * kIndexBytes : nullptr;
      return reducer_.Reduce(input, inputs, results, tile, winners) &&
             Finish(results, tile, origin);
    }
    const Region partials = owner_.Partials(tile, task.slice, workspace);
    if (arithmetic_.promote == nullptr || &pipeline_ == &owner_.last_resort()) {
      return reducer_.Reduce(input, inputs, partials, tile);
    }
    const Region results = ResultsOf(tile);
    if (!reducer_.Reduce(input, inputs, results, tile)) return false;
    bool trusted = true;
    ForEachRun(
        results.size, partials.steps, [&](const Sizes& index, int64_t earlier, int64_t count) {
          trusted &= arithmetic_.promote({results.data + earlier * lane_bytes_,
                                          partials.data + Dot(index, partials.steps), count});
        });
    return trusted;
  }

  void Clear(const Region& partials) const { reducer_.Combine(partials, 0, 0, partials); }

  void Merge(const Box& tile, std::byte* workspace) {
    const Region results = ResultsOf(tile);
    reducer_.Combine(owner_.Partials(tile, 0, workspace), owner_.tiling_.slices(),
                     Volume(space_.out) * lane_bytes_, results);
    Finish(results, tile, Dot(CornerOf(space_.InputsOf(tile)), space_.in_steps));
  }

 private:
  // Replaces `input` with its accumulators.
  bool Lift(const Box& inputs, int64_t origin, Region& input) const {
    // The gaps must be there to keep.
    const bool keeps_gaps = pipeline_.lifted_size.keeps_gaps && owner_.gathered_size_.keeps_gaps;
    Region lifted =
        CopyRegion(space_, scratch_ + pipeline_.lifted, input.size, lane_bytes_, keeps_gaps);
    const int64_t corner = Dot(CornerOf(inputs), space_.in_steps) - origin;
    bool trusted = true;
    const auto lift = [&](const Sizes& index, int64_t earlier, int64_t count) {
      trusted &= arithmetic_.lift({.src = input.data + Dot(index, input.steps),
                                   .dst = lifted.data + earlier * lane_bytes_,
                                   .count = count,
                                   .parameter = owner_.strategy_.parameter,
                                   .position = corner + Dot(index, space_.in_steps)});
    };
    if (keeps_gaps) {
      lift({}, 0, (lifted.end - lifted.data) / lane_bytes_);
    } else {
      ForEachRun(input.size, space_.in_steps, lift);
    }
    lifted.begin = scratch_;
    lifted.end += 2 * kernels::kMaxVectorBytes;
    input = lifted;
    return trusted;
  }

  int64_t OutputOffset(const Box& tile) const {
    return Dot(CornerOf(tile), space_.out_steps) - outputs_.first;
  }

  // Accumulators that need no finishing go straight to y.
  Region ResultsOf(const Box& tile) const {
    if (arithmetic_.finish != nullptr) {
      return Region::Dense(scratch_ + pipeline_.reduced, SizesOf(tile), lane_bytes_);
    }
    std::byte* const data = outputs_.y != nullptr
                                ? outputs_.y + OutputOffset(tile) * lane_bytes_
                                : outputs_.winners + OutputOffset(tile) * kIndexBytes;
    return {data, SizesOf(tile), DenseSteps(space_.out, lane_bytes_)};
  }

  bool Finish(const Region& results, const Box& tile, int64_t origin) {
    if (arithmetic_.finish == nullptr && owner_.digits_.empty()) return true;
    if (owner_.divides_) divisors_.Prepare(tile);
    const int64_t corner = OutputOffset(tile);
    bool trusted = true;
    ForEachRun(
        results.size, space_.out_steps, [&](const Sizes& index, int64_t earlier, int64_t count) {
          const int64_t offset = corner + Dot(index, space_.out_steps);
          const kernels::MapArgs args{
              .src = results.data + earlier * lane_bytes_,
              .dst = outputs_.y != nullptr ? outputs_.y + offset * owner_.element_bytes_
                                           : scratch_ + pipeline_.discarded,
              .count = count,
              .parameter = owner_.strategy_.parameter,
              .divisors = divisors_.From(earlier),
              .divisor = divisors_.uniform(),
              .position = origin,
              .winners = owner_.finds_winners_ ? outputs_.winners + offset * kIndexBytes : nullptr};
          if (arithmetic_.finish != nullptr) trusted &= arithmetic_.finish(args);
          if (!owner_.digits_.empty()) owner_.renumber_(args.winners, count, owner_.digits_);
        });
    return trusted;
  }

  const Reduction& owner_;
  const Space& space_;
  const Pipeline& pipeline_;
  const kernels::Arithmetic& arithmetic_;
  const int64_t lane_bytes_;
  const Outputs& outputs_;
  std::byte* const scratch_;
  TileReducer reducer_;
  Divisors divisors_;
};

Reduction::Reduction(const Problem& problem, int64_t held_input_bytes)
    : space_(problem),
      element_bytes_(SizeOf(problem.x.dtype)),
      finds_winners_(problem.spec.indices || problem.spec.op == Operation::kMaxGrad),
      divides_(problem.spec.op == Operation::kAverage),
      strategy_(finds_winners_ ? Strategy{} : ChooseStrategy(problem, space_)),
      tiling_(space_, element_bytes_,
              finds_winners_ ? 2 * element_bytes_ : strategy_.fast.reducer->lane_bytes,
              element_bytes_ + (finds_winners_ ? kIndexBytes : 0), held_input_bytes) {
  if (finds_winners_) {
    if (problem.spec.indices) digits_ = DigitsOf(problem);
    renumber_ = kernels::RenumberKernel();
    fast_ = WinnerPipeline(problem.x.dtype);
    // Only values that are kept are sure to meet the NanWatch.
    if (const kernels::Reducer* hopeful = kernels::HopefulMaxReducer(problem.x.dtype);
        hopeful != nullptr && problem.spec.op == Operation::kMax && IsOneStencil(fast_.passes)) {
      safe_ = fast_;
      fast_.arithmetic.reducer = hopeful;
      fast_.passes[0].stencil = kernels::Float32WinnerStencils(true)(fast_.passes[0].shape);
    }
  } else {
    fast_ = PipelineOf(strategy_.fast);
    if (strategy_.safe) safe_ = PipelineOf(*strategy_.safe);
  }
  const int64_t traffic = problem.x.bytes() + problem.y.bytes() + problem.ResultIndicesBytes();
  fast_.passes.front().prefetches = fast_.arithmetic.lift == nullptr && traffic > kFarBytes;
  // A stream sends each part of its result at once.
  fast_.passes.back().streams = traffic > kFleetingBytes && fast_.arithmetic.finish == nullptr &&
                                digits_.empty() && !sliced() &&
                                held_input_bytes == std::numeric_limits<int64_t>::max();
  scratch_bytes_ = std::max(LayOutScratch(fast_), safe_ ? LayOutScratch(*safe_) : 0);
  gathered_size_ = space_.FootprintOf(tiling_.SlicedInputs(space_, tiling_.task_outputs()));
  gathered_ = Reserve(scratch_bytes_, gathered_size_.elements * element_bytes_);
}

Reduction::Pipeline Reduction::PipelineOf(kernels::Arithmetic arithmetic) const {
  Passes passes = ChoosePasses(space_, arithmetic);
  const bool converts = arithmetic.lift != nullptr;
  if (passes[0].lifting_fold != nullptr) arithmetic.lift = nullptr;
  // A stencil can divide a float32 average on its way out.
  const auto counts_itself = [&](Dim dim) {
    return !space_.counted[dim] || (dim >= passes.back().dim && !space_.count_pads);
  };
  if (Pass& last = passes.back();
      divides_ && last.method == Method::kStencil && !converts && !sliced() &&
      std::ranges::all_of(std::array{kDepth, kHeight, kWidth}, counts_itself)) {
    last.finishes = true;
    arithmetic.finish = nullptr;
  }
  const Sizes tile = tiling_.TileSize(space_, passes, arithmetic);
  return {arithmetic, std::move(passes), tile};
}

// Takes a stencil if there is one, else the narrowest keys that tell the positions of a tile apart.
Reduction::Pipeline Reduction::WinnerPipeline(DataType dtype) {
  const auto fits = [&](const Pipeline& pipeline, int64_t bits) {
    Sizes last = space_.InputSizes(pipeline.tile);
    for (int64_t& size : last) --size;
    return Dot(last, space_.in_steps) + 1 < int64_t{1} << bits;
  };
  if (dtype == DataType::kFloat32) {
    Pipeline direct = PipelineOf({.reducer = kernels::MaxReducer(dtype),
                                  .stencils = kernels::Float32WinnerStencils(false),
                                  .prefers_stencils = true});
    if (IsOneStencil(direct.passes) && space_.in_steps[kOuter] < 1 << 28) {
      // It can do the numbering itself if that is linear along its vectors, which may cross pixels.
      const std::optional<Sizes> steps = IndexSteps(digits_, space_);
      const int64_t inner = space_.out[kInner];
      Sizes item = space_.InputSizes(space_.out);
      item[kOuter] = 0;
      const bool numbers =
          steps && Dot(item, *steps) < 1 << 30 &&
          (inner == 1 || direct.passes[0].shape.spacing == kernels::Spacing::kWide ||
           (*steps)[kWidth] == inner * (*steps)[kInner]);
      direct.passes[0].index_steps = numbers ? *steps : space_.in_steps;
      if (numbers) digits_.clear();
      return direct;
    }
  }
  for (int64_t key_bytes = std::max<int64_t>(4, 2 * element_bytes_);; key_bytes *= 2) {
    Pipeline keyed = PipelineOf(kernels::WinnerArithmetic(dtype, key_bytes));
    if (key_bytes == 16 || fits(keyed, 4 * key_bytes - 1)) return keyed;
  }
}

int64_t Reduction::LayOutScratch(Pipeline& pipeline) const {
  const kernels::Arithmetic& arithmetic = pipeline.arithmetic;
  const int64_t lane_bytes = arithmetic.reducer->lane_bytes;
  const Sizes& outputs = pipeline.tile;
  const Sizes inputs = tiling_.SlicedInputs(space_, outputs);
  pipeline.reducer_scratch = {space_, pipeline.passes, *arithmetic.reducer, inputs, outputs};
  int64_t bytes = pipeline.reducer_scratch.bytes;
  if (arithmetic.lift != nullptr) {
    pipeline.lifted_size = space_.FootprintOf(inputs);
    pipeline.lifted =
        Reserve(bytes, pipeline.lifted_size.elements * lane_bytes + 2 * kernels::kMaxVectorBytes);
  }
  if (arithmetic.finish != nullptr) pipeline.reduced = Reserve(bytes, Volume(outputs) * lane_bytes);
  if (divides_)
    pipeline.divisors = Reserve(bytes, Volume(outputs) * DivisorBytes(*arithmetic.reducer));
  if (finds_winners_) pipeline.discarded = Reserve(bytes, Volume(outputs) * element_bytes_);
  return bytes;
}

Region Reduction::InputOf(const Task& task, const Rope& x, std::byte* scratch) const {
  Sizes steps = space_.in_steps;
  for (int64_t& step : steps) step *= element_bytes_;
  const Range span = SpanOf(task.inputs, steps);
  const Sizes size = SizesOf(task.inputs);
  if (const Bytes piece = x.From(span.begin); std::ssize(piece) >= span.size()) {
    return {const_cast<std::byte*>(piece.data()), size, steps, piece.data(),
            piece.data() + piece.size()};
  }
  const Region gathered =
      CopyRegion(space_, scratch + gathered_, size, element_bytes_, gathered_size_.keeps_gaps);
  if (gathered_size_.keeps_gaps) {
    x.CopyTo(span, gathered.data);
    return gathered;
  }
  ForEachRun(size, steps, [&](const Sizes& index, int64_t earlier, int64_t count) {
    const int64_t begin = span.begin + Dot(index, steps);
    x.CopyTo({begin, begin + count * element_bytes_}, gathered.data + earlier * element_bytes_);
  });
  return gathered;
}

Region Reduction::Partials(const Box& outputs, int64_t slice, std::byte* workspace) const {
  const int64_t lane_bytes = last_resort().arithmetic.reducer->lane_bytes;
  return RegionOf(workspace + slice * Volume(space_.out) * lane_bytes, space_.out_steps, lane_bytes,
                  outputs);
}

void Reduction::RunTask(int64_t index, const Rope& x, const Outputs& outputs, std::byte* workspace,
                        std::byte* scratch) const {
  const Task task = tiling_.TaskAt(space_, index);
  if (Volume(SizesOf(task.inputs)) == 0) {
    return Runner(*this, last_resort(), outputs, scratch)
        .Clear(Partials(task.outputs, task.slice, workspace));
  }
  const Region input = InputOf(task, x, scratch);
  const auto run = [&](const Pipeline& pipeline) {
    Runner runner(*this, pipeline, outputs, scratch);
    // Doubts about the last resort mean only that the input holds infinities.
    return AllTiles(space_, task.outputs, pipeline.tile, [&](const Box& tile) {
      return runner.Run(task, input, tile, workspace) || &pipeline == &last_resort();
    });
  };
  std::optional<kernels::NanWatch> watch;
  if (fast_.arithmetic.reducer->hopeful) watch.emplace();
  if ((watch && StartsWithNan(input)) || !run(fast_)) run(last_resort());
}

void Reduction::RunMerge(int64_t index, const Outputs& outputs, std::byte* workspace,
                         std::byte* scratch) const {
  Runner runner(*this, last_resort(), outputs, scratch);
  AllTiles(space_, tiling_.OutputBoxAt(space_, index), last_resort().tile, [&](const Box& tile) {
    runner.Merge(tile, workspace);
    return true;
  });
}

int64_t Reduction::workspace_bytes() const {
  if (!sliced()) return 0;
  return tiling_.slices() * Volume(space_.out) * last_resort().arithmetic.reducer->lane_bytes;
}

double Reduction::work() const {
  const Sizes& outputs = tiling_.task_outputs();
  Sizes size = tiling_.SlicedInputs(space_, outputs);
  auto work = static_cast<double>(Volume(size)) *
              static_cast<double>(element_bytes_ + fast_.arithmetic.lift_cost);
  // A vector load from the cache takes about as long as 8 bytes do from memory.
  for (const Pass& pass : fast_.passes) {
    size = SizeAfter(pass, size, outputs);
    work += static_cast<double>(Volume(size)) * pass.loads * 8 /
            static_cast<double>(tiling_.slices(pass.dim));
  }
  work += static_cast<double>(Volume(size)) *
          static_cast<double>(element_bytes_ + fast_.arithmetic.lift_cost);
  // Adaptive windows are worked out one by one.
  for (int dim = kDepth; dim <= kWidth; ++dim)
    work += space_.axes[dim].adaptive ? 1000 * static_cast<double>(size[dim]) : 0;
  return work * static_cast<double>(tasks());
}

}  // namespace poold
