// poolctl's command line. docs/poolctl.md and docs/load-testing.md are its manual.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <cstdlib>

#include "client/poolctl/flag_values.h"
#include "client/poolctl/load/command.h"
#include "client/poolctl/pool_command.h"
#include "client/poolctl/query_commands.h"
#include "client/poolctl/signals.h"
#include "client/poolctl/terminal.h"
#include "proto/grpc_versions.h"

namespace poold::ctl {
namespace {

enum ExitStatus { kSuccess = 0, kFailure = 1, kBadUsage = 2, kLoadTestFailed = 3, kSignal = 128 };

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

// Leaves out the lists of what each option needs and excludes, which would drown the help.
class BriefHelp : public CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_items_expected_max() == 0 ? "" : " " + option->get_type_name();
  }
};

// Adds options under one heading of a command's help.
class Section {
 public:
  Section(CLI::App& command, const char* heading) : command_(command), heading_(heading) {}

  // `parse` is a reader in the manner of flag_values.h.
  template <typename Field, typename Value>
  CLI::Option* Add(const std::string& names, const char* placeholder, Field& field,
                   absl::StatusOr<Value> (*parse)(absl::string_view, absl::string_view),
                   const std::string& help) {
    const std::string flag = names.substr(names.find(',') + 1);
    const std::function<void(const std::string&)> store = [&field, parse,
                                                           flag](const std::string& text) {
      const absl::StatusOr<Value> value = parse(text, flag);
      if (!value.ok()) throw CLI::ValidationError(std::string(value.status().message()));
      field = *value;
    };
    return Keep(command_.add_option_function(names, store, help)->type_name(placeholder));
  }

  CLI::Option* Flag(const char* name, bool& field, const char* help) {
    return Keep(command_.add_flag(name, field, help));
  }

  const std::vector<CLI::Option*>& options() const { return options_; }

 private:
  CLI::Option* Keep(CLI::Option* option) {
    options_.push_back(option->group(heading_));
    return option;
  }

  CLI::App& command_;
  const char* heading_;
  std::vector<CLI::Option*> options_;
};

template <typename Enum>
std::string Choices() {
  return absl::StrJoin(Names<Enum>(), ", ");
}

void AddConnectionFlags(CLI::App& command, ConnectionFlags& flags) {
  Section section(command, "Connection");
  section.Add("--server", "ADDRESS", flags.server, ParseText,
              "HOST:PORT, several with commas, or unix:PATH (default $POOLD_SERVER, else "
              "127.0.0.1:50051)");
  section.Add("--timeout", "TIME", flags.timeout, ParseTime, "Deadline of each call");
  section.Add("--max-message-size", "SIZE", flags.max_message_bytes, ParseBytes,
              "Largest message to send or take, such as 512MiB");
  section.Flag("--tls", flags.use_tls, "Use TLS; every --tls-* flag implies it");
  TlsOptions& tls = flags.tls;
  section.Add("--tls-ca", "FILE", tls.ca_file, ParseText,
              "Authorities to trust (default: the system's)");
  auto* cert =
      section.Add("--tls-cert", "FILE", tls.cert_file, ParseText, "Certificate for mutual TLS");
  cert->needs(
      section.Add("--tls-key", "FILE", tls.key_file, ParseText, "Its private key")->needs(cert));
  section.Add("--tls-server-name", "NAME", tls.server_name, ParseText,
              "Name to expect in the server's certificate");
}

std::vector<CLI::Option*> AddSpecFlags(CLI::App& command, SpecFlags& flags) {
  Section section(command, "Pooling (a LIST is 3,3, or one number for every spatial axis)");
  PoolSpec& spec = flags.spec;
  Window& window = flags.window;
  section.Add("--op", "NAME", spec.op, ParseName<Operation>,
              Choices<Operation>() + " (default max)");
  section.Add("--layout", "AXES", flags.axes, Axes::Parse,
              "Required: channels_first, channels_last, or letters such as NCHW, HWC or DHW");
  auto* kernel = section.Add("--kernel", "LIST", window.kernel, ParseDims, "Window size");
  section.Add("--strides", "LIST", window.strides, ParseDims, "Default 1")->needs(kernel);
  section.Add("--dilations", "LIST", window.dilations, ParseDims, "Default 1")->needs(kernel);
  auto* pads = section.Add("--pads", "LIST", flags.pads, ParseDims,
                           "On both sides; or all befores, then all afters, as in ONNX");
  pads->needs(kernel);
  section.Add("--pads-before", "LIST", window.pads_before, ParseDims, "Default 0")
      ->needs(kernel)
      ->excludes(pads);
  section.Add("--pads-after", "LIST", window.pads_after, ParseDims, "Default 0")
      ->needs(kernel)
      ->excludes(pads);
  section.Add("--auto-pad", "NAME", window.auto_pad, ParseName<AutoPad>, Choices<AutoPad>())
      ->needs(kernel);
  section.Flag("--ceil-mode", window.ceil_mode, "Round the output size up")->needs(kernel);
  auto* global = section.Flag("--global", flags.global, "One window over each plane");
  global->excludes(kernel);
  section.Add("--adaptive", "LIST", flags.adaptive, ParseDims, "Output size to spread windows for")
      ->excludes(kernel, global);
  section.Add("--indices", "NAME", spec.indices, ParseName<IndexConvention>,
              Choices<IndexConvention>());
  section.Flag("--count-include-pad", spec.count_include_pad, "average: count pads in the divisor");
  section.Add("--divisor-override", "N", spec.divisor_override, ParseInteger<1, kNoLimit>,
              "average: divide by this");
  section.Add("--p", "NUMBER", spec.p, ParsePositive, "lp: the exponent (default 2)");
  section.Add("--output-shape", "SHAPE", spec.output_shape, ParseDims,
              "max_unpool: the result's shape, in the axes of --layout");
  return section.options();
}

// Returns the options that describe an input without a file.
std::vector<CLI::Option*> AddTensorFlags(CLI::App& command, TensorDesc& x) {
  Section section(command, "Input");
  section.Add("--shape", "SHAPE", x.shape, ParseDims, "Such as 1,64,112,112");
  section.Add("--dtype", "NAME", x.dtype, ParseName<DataType>,
              Choices<DataType>() + " (default float32)");
  return section.options();
}

CLI::Option* AddInputFile(CLI::App& command, std::string& path, bool& bfloat16) {
  Section section(command, "Input");
  auto* input = section.Add("input", "FILE", path, ParseText, "A .npy file; - is standard input");
  section.Flag("--bfloat16", bfloat16, "Read uint16, int16 or V2 data as bfloat16")->needs(input);
  return input;
}

void AddPoolFlags(CLI::App& command, PoolFlags& flags) {
  AddInputFile(command, flags.input, flags.bfloat16)->required();
  Section input(command, "Input");
  input.Add("--indices-in", "FILE", flags.indices_in, ParseText, "max_unpool: the indices");
  input.Add("--grad", "FILE", flags.grad, ParseText, "max_grad: the gradient of the pooled tensor");
  Section output(command, "Output");
  output
      .Add("-o,--output", "FILE", flags.output, ParseText,
           "Required: the result; - is standard output")
      ->required();
  output.Add("--indices-out", "FILE", flags.indices_out, ParseText, "max: the winners' indices");
}

void AddShapeFlags(CLI::App& command, ShapeFlags& flags) {
  auto* input = AddInputFile(command, flags.input, flags.bfloat16);
  for (CLI::Option* option : AddTensorFlags(command, flags.x)) option->excludes(input);
  command.add_flag("--offline", flags.offline, "Work it out here, without a server");
}

void AddLoadFlags(CLI::App& command, SpecFlags& spec, LoadFlags& flags) {
  auto* workloads = Section(command, "Input")
                        .Add("--workloads", "FILE", flags.workloads, ParseText,
                             "A mix of requests, one JSON object per line");
  for (CLI::Option* option : AddTensorFlags(command, flags.x)) option->excludes(workloads);
  for (CLI::Option* option : AddSpecFlags(command, spec)) option->excludes(workloads);

  Section load(command, "Load");
  Schedule& schedule = flags.schedule;
  auto* concurrency = load.Add("--concurrency", "N", schedule.concurrency, ParseInteger<1, 100000>,
                               "Closed loop: calls kept open (default 8)");
  load.Add("--rate", "NUMBER", schedule.rate, ParseRate, "Open loop: calls per second")
      ->excludes(concurrency);
  auto* poisson = load.Flag("--poisson", schedule.poisson, "Open loop: random gaps between calls");
  auto* in_flight =
      load.Add("--max-in-flight", "N", flags.max_in_flight, ParseInteger<1, 100000>,
               "Open loop: most calls open at once (default 1024, fewer if they are large)");
  auto* duration = load.Add("--duration", "TIME", schedule.duration, ParseTime,
                            "Time to measure (default 10s; 3s per step of a sweep)");
  load.Add("--warmup", "TIME", schedule.warmup, ParseTimeOrZero, "Time before that (default 1s)");
  load.Add("--batch", "N", flags.target.batch, ParseInteger<1, 4096>,
           "Tensors per call; above 1, calls are PoolBatch");
  load.Add("--connections", "N", flags.client.connections, ParseInteger<1, 1024>,
           "Per server (default 1)");
  load.Add("--shm-socket", "PATH", flags.client.shm_socket, ParseText,
           "Pass tensors in shared memory, through the server's socket");
  load.Add("--max-attempts", "N", flags.client.max_attempts, ParseInteger<1, 100>,
           "Tries per call (default 1, so that refusals are counted)");
  load.Add("--check-every", "N", flags.target.check_every, ParseInteger<0, kNoLimit>,
           "Compare every Nth answer with the first (default 64; 0 for none)");
  load.Add("--seed", "N", schedule.seed, ParseInteger<0, kNoLimit>, "Of inputs and Poisson gaps");
  auto* sweep = load.Flag("--sweep", flags.sweep, "Find the highest rate within --max-p99");
  load.Add("--sweep-steps", "N", flags.sweep_steps, ParseInteger<1, 100>,
           "Most rates to try (default 12)")
      ->needs(sweep);

  Section limits(command, "Thresholds (missing one gives exit status 3)");
  Thresholds& thresholds = flags.thresholds;
  limits.Add("--max-p50", "TIME", thresholds.max_p50, ParseTimeWithUnit, "Such as 2ms");
  sweep->needs(
      limits.Add("--max-p99", "TIME", thresholds.max_p99, ParseTimeWithUnit, "Such as 20ms"));
  limits.Add("--max-error-rate", "SHARE", thresholds.max_error_rate, ParseShare,
             "Such as 0 or 0.1%");
  limits.Add("--min-throughput", "NUMBER", thresholds.min_throughput, ParsePositive,
             "Tensors per second");

  Section reports(command, "Reports (- is standard output)");
  reports.Add("--json", "FILE", flags.json, ParseText, "For programs");
  reports.Add("--html", "FILE", flags.html, ParseText, "One page with charts");

  command.callback([=, &flags] {
    for (const CLI::Option* option : {poisson, in_flight}) {
      if (option->count() > 0 && !flags.schedule.rate && !flags.sweep) {
        throw CLI::RequiresError(option->get_name(), "--rate or --sweep");
      }
    }
    if (flags.sweep && duration->count() == 0) flags.schedule.duration = absl::Seconds(3);
    flags.target.shared_memory = !flags.client.shm_socket.empty();
    flags.target.seed = flags.schedule.seed;
  });
}

int Fail(absl::string_view message, ExitStatus status) {
  absl::FPrintF(stderr, "poolctl: %s\n", Printable(message));
  return status;
}

int Finish(const absl::Status& status) {
  return status.ok() ? kSuccess : Fail(status.message(), kFailure);
}

int Main(int argc, char** argv) {
  ConnectionFlags connection;
  SpecFlags spec;
  PoolFlags pool_flags;
  ShapeFlags shape_flags;
  LoadFlags load_flags;
  bool as_json = false;
  // CLI11's envname would let the commands that were not given override --server.
  if (const char* server = std::getenv("POOLD_SERVER"); server != nullptr && *server != '\0') {
    connection.server = server;
  }

  CLI::App app("The command-line client and load tester of poold.", "poolctl");
  app.formatter(std::make_shared<BriefHelp>());
  app.set_version_flag("--version", "poolctl " POOLD_VERSION);
  app.require_subcommand(0, 1);
  CLI::App& pool = *app.add_subcommand("pool", "Pool a .npy file of any size");
  CLI::App& shape = *app.add_subcommand("shape", "Show the shape and pads of a result");
  CLI::App& info = *app.add_subcommand("info", "Show the server's version and limits");
  CLI::App& load = *app.add_subcommand("load", "Measure throughput and latency");
  AddPoolFlags(pool, pool_flags);
  AddShapeFlags(shape, shape_flags);
  AddLoadFlags(load, spec, load_flags);
  for (CLI::App* command : {&pool, &shape}) AddSpecFlags(*command, spec);
  for (CLI::App* command : {&shape, &info}) command->add_flag("--json", as_json, "Print JSON");
  for (CLI::App* command : {&pool, &shape, &info, &load}) AddConnectionFlags(*command, connection);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Fail(error.what(), kBadUsage);
  }

  if (pool.parsed()) return Finish(RunPool(connection, spec, pool_flags));
  if (shape.parsed()) return Finish(RunShape(connection, spec, shape_flags, as_json));
  if (info.parsed()) return Finish(RunInfo(connection, as_json));
  if (!load.parsed())
    return Fail("give a command: pool, shape, info or load; see --help", kBadUsage);
  const absl::StatusOr<bool> passed = RunLoad(connection, spec, load_flags);
  if (!passed.ok()) return Finish(passed.status());
  if (DeferredSignal() != 0) return kSignal + DeferredSignal();
  return *passed ? kSuccess : kLoadTestFailed;
}

}  // namespace
}  // namespace poold::ctl

int main(int argc, char** argv) {
  // gRPC's own log lines would bury the one that gives the cause.
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
  poold::PollOnCallingThreads();
  poold::ctl::InstallSignalHandlers();
  try {
    return poold::ctl::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    return poold::ctl::Fail("out of memory", poold::ctl::kFailure);
  } catch (const std::exception& error) {
    return poold::ctl::Fail(error.what(), poold::ctl::kFailure);
  }
}
