// poold-bench: times the core's public API, and the floor, on a workloads file or a random sweep.
#include <hwy/targets.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "core/errors.h"
#include "poold/plan.h"
#include "tests/bench/fixture.h"
#include "tests/bench/floor.h"
#include "tests/bench/sweep.h"
#include "tests/bench/worker.h"

namespace poold::bench {
namespace {

struct Options {
  std::string workloads;
  SweepOptions sweep;
  std::string filter;
  int threads = 1;
  double seconds = 0.1;
  std::string target;
  bool nan = false;
  bool json = false;
  bool floor = false;
  bool list = false;
  bool worker = false;
};

// Holds poold and the floor to the instruction set `name`, by disabling all that are better.
absl::Status HoldToTarget(const std::string& name) {
  std::vector<std::string> names;
  int64_t better = 0;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    names.emplace_back(hwy::TargetName(target));
    if (!absl::EqualsIgnoreCase(names.back(), name)) continue;
    better = target - 1;  // the better a target, the lower its bit
  }
  hwy::DisableTargets(better);
  if (absl::EqualsIgnoreCase(SimdTarget(), name)) return absl::OkStatus();
  return Invalid("--target is %s, which this processor or build lacks; choose from %s", Quote(name),
                 absl::StrJoin(names, ", "));
}

absl::StatusOr<Call> PreparePoold(const Fixture& fixture) {
  POOLD_ASSIGN_OR_RETURN(const Plan plan, Plan::Create(fixture.workload.spec, fixture.workload.x));
  const Buffers buffers = fixture.buffers();
  POOLD_RETURN_IF_ERROR(plan.Run(buffers));
  // The same buffers give the same status every time.
  return Call([plan, buffers] { plan.Run(buffers).IgnoreError(); });
}

absl::StatusOr<Call> PrepareFloor(const Fixture& fixture) { return MakeFloor(fixture.buffers()); }

absl::Status PrintJson(const std::vector<Workload>& workloads, const Options& options) {
  auto times = nlohmann::ordered_json::object();
  for (const Workload& workload : workloads) {
    POOLD_ASSIGN_OR_RETURN(const Fixture fixture, Fixture::Create(workload, options.nan));
    POOLD_ASSIGN_OR_RETURN(const Call call, (options.floor ? PrepareFloor : PreparePoold)(fixture));
    times[workload.name] = MedianMicroseconds(call, options.seconds);
  }
  std::cout << times.dump(2) << '\n';
  return absl::OkStatus();
}

struct Row {
  const Workload* workload;
  double poold;
  double floor;

  double ratio() const { return poold / floor; }
};

// Times poold and the floor in turns, so that a noisy moment does not hit just one of them.
absl::StatusOr<Row> Measure(const Workload& workload, const Options& options) {
  constexpr int kRounds = 3;
  POOLD_ASSIGN_OR_RETURN(const Fixture fixture, Fixture::Create(workload, options.nan));
  POOLD_ASSIGN_OR_RETURN(const Call pool, PreparePoold(fixture));
  const Call floor = MakeFloor(fixture.buffers());
  std::vector<double> pool_times;
  std::vector<double> floor_times;
  for (int round = 0; round < kRounds; ++round) {
    pool_times.push_back(MedianMicroseconds(pool, options.seconds / kRounds));
    floor_times.push_back(MedianMicroseconds(floor, options.seconds / kRounds / 2));
  }
  return Row{&workload, Median(pool_times), Median(floor_times)};
}

// A file's rows come in its order, as they are measured. A sweep's come at the end, worst first.
absl::Status PrintTable(const std::vector<Workload>& workloads, const Options& options) {
  const bool ranked = options.sweep.count > 0;
  const auto print = [&](const Row& row) {
    absl::PrintF("%12.3f %12.3f %9.2f %10s  %s\n", row.poold, row.floor, row.ratio(),
                 FormatBytes(row.workload->x.bytes()),
                 ranked ? FormatWorkload(*row.workload) : row.workload->name);
    std::fflush(stdout);
  };
  absl::PrintF("%12s %12s %9s %10s  %s\n", "poold, us", "floor, us", "/ floor", "x", "workload");
  std::vector<Row> rows;
  double log_sum = 0;
  for (const Workload& workload : workloads) {
    POOLD_ASSIGN_OR_RETURN(const Row row, Measure(workload, options));
    if (!ranked) print(row);
    log_sum += std::log(row.ratio());
    rows.push_back(row);
  }
  if (ranked) {
    std::ranges::sort(rows, std::greater(), &Row::ratio);
    std::ranges::for_each(rows, print);
  }
  absl::PrintF("geometric mean over the floor: %.2f (%s, threads: %d)\n",
               std::exp(log_sum / static_cast<double>(rows.size())), SimdTarget(), options.threads);
  return absl::OkStatus();
}

absl::Status Run(const Options& options) {
  if (!options.target.empty()) {
    POOLD_RETURN_IF_ERROR(HoldToTarget(options.target));
  }
  if (options.worker) {
    return RunWorker({.name = "poold",
                      .prepare = options.floor ? PrepareFloor : PreparePoold,
                      .saves_results = !options.floor && !options.nan,
                      .saves_inputs = !options.floor && !options.nan,
                      .nan = options.nan});
  }
  POOLD_ASSIGN_OR_RETURN(auto workloads, options.sweep.count > 0
                                             ? DrawWorkloads(options.sweep)
                                             : ReadWorkloads(options.workloads));
  std::erase_if(workloads,
                [&](const Workload& w) { return !absl::StrContains(w.name, options.filter); });
  if (workloads.empty()) {
    return Invalid("--filter is %s, which is in no workload's name; --list shows them all",
                   Quote(options.filter));
  }
  if (!options.list) return (options.json ? PrintJson : PrintTable)(workloads, options);
  for (const Workload& workload : workloads) std::cout << FormatWorkload(workload) << '\n';
  return absl::OkStatus();
}

void AddFlags(CLI::App& app, Options& options) {
  app.option_defaults()->always_capture_default();
  const auto size = CLI::AsSizeValue(/*kb_is_1000=*/true);
  const CLI::Range sizes(int64_t{64}, int64_t{1} << 36);
  auto* source = app.add_option_group("Workloads")->require_option(1);
  source->add_option("--workloads", options.workloads, "A file with one workload per line");
  source->add_option("--sweep", options.sweep.count, "Draw this many, and rank them worst first")
      ->check(CLI::Range(1, 1'000'000));
  source->add_flag("--worker", options.worker, "Take them from kernels.py on standard input");
  app.add_option("--seed", options.sweep.seed, "The sweep's seed");
  app.add_option("--min-bytes", options.sweep.min_bytes, "The sweep's smallest size")
      ->transform(size)
      ->check(sizes);
  app.add_option("--max-bytes", options.sweep.max_bytes, "The sweep's largest size")
      ->transform(size)
      ->check(sizes);
  app.add_option("--filter", options.filter, "Keep the workloads whose name contains this");
  app.add_option("--threads", options.threads, "Threads that pool")->check(CLI::Range(1, 1024));
  app.add_option("--seconds", options.seconds, "Time to spend on each workload")
      ->check(CLI::Range(0.0, 60.0));
  app.add_option("--target", options.target, "Use no better instruction set, such as AVX2");
  app.add_flag("--nan", options.nan, "Fill floating-point inputs with NaN");
  app.add_flag("--json", options.json, "Print one object, workload name to median microseconds");
  app.add_flag("--floor", options.floor, "With --json, time the floor in place of poold");
  app.add_flag("--list", options.list, "Print the workloads' lines, and time nothing");
}

}  // namespace
}  // namespace poold::bench

int main(int argc, char** argv) {
  CLI::App app(
      "Times poold's kernels against the floor: reading the input and writing the output.");
  poold::bench::Options options;
  poold::bench::AddFlags(app, options);
  CLI11_PARSE(app, argc, argv);

  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, options.threads);
  const absl::Status status =
      tbb::task_arena(options.threads).execute([&] { return poold::bench::Run(options); });
  if (!status.ok()) std::cerr << "poold-bench: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
