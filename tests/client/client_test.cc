// The client library against real servers: each way to call, streams, shared memory and failures.
#include "poold/client.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "gtest/gtest.h"
#include "tests/support/compare.h"
#include "tests/support/random_case.h"
#include "tests/support/server_process.h"

namespace poold::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

Client Connect(const ServerProcess& server, const ClientOptions& options = {}) {
  return Client::Connect(server.address(), options).value();
}

bool Mentions(const absl::Status& status, const char* words) {
  return status.message().find(words) != std::string::npos;
}

// A 1x1 window, so that y must equal x.
Case Copying(int64_t bytes) {
  Case c{
      {.op = Operation::kMax, .layout = Layout::kChannelsFirst, .window = Window{.kernel = {1, 1}}},
      Tensor({DataType::kInt64, {1, 1, bytes / 1024, 128}})};
  int64_t next = 0;
  for (int64_t& value : c.x.values<int64_t>()) value = ++next;
  return c;
}

testing::AssertionResult IsCopy(const Case& c, const absl::StatusOr<Result>& got) {
  if (!got.ok()) return testing::AssertionFailure() << got.status();
  return testing::AssertionResult(
      got->y.desc() == c.x.desc() &&
      std::memcmp(got->y.data().data(), c.x.data().data(), c.x.data().size()) == 0);
}

std::string Wrong(const Client& client, const Case& c) {
  return MismatchWithReference(c.request(), client.Pool(c.request()));
}

StreamIo IoOf(const Case& c, const Result& result) {
  const auto into = [](const Tensor& tensor) {
    return [tensor](int64_t offset, std::span<const std::byte> bytes) {
      std::memcpy(tensor.data().data() + offset, bytes.data(), bytes.size());
      return absl::OkStatus();
    };
  };
  return {[&c](int64_t offset, std::span<std::byte> bytes) {
            std::memcpy(bytes.data(), c.x.data().data() + offset, bytes.size());
            return absl::OkStatus();
          },
          into(result.y), into(result.indices.value_or(Tensor()))};
}

// Returns once the server has stopped running.
void Pause(ServerProcess& server) {
  server.Signal(SIGSTOP);
  siginfo_t stopped{};
  waitid(P_PID, server.pid(), &stopped, WSTOPPED | WNOWAIT);
}

TEST(ClientTest, RefusesBadSettings) {
  for (const char* address : {"", "127.0.0.1:1,", "http://127.0.0.1:1"}) {
    EXPECT_TRUE(Mentions(Client::Connect(address).status(), "host:port")) << address;
  }
  const auto status = [](const ClientOptions& o) {
    return Client::Connect("unix:none", o).status();
  };
  EXPECT_TRUE(Mentions(status({.max_attempts = 0}), "max_attempts"));
  EXPECT_TRUE(Mentions(status({.connections = 0}), "connections"));
  EXPECT_TRUE(Mentions(status({.max_message_bytes = 1}), "max_message_bytes"));
  EXPECT_TRUE(Mentions(status({.tls = TlsOptions{.cert_file = "a"}}), "without its key"));
  EXPECT_TRUE(Mentions(status({.tls = TlsOptions{.ca_file = "absent.pem"}}), "absent.pem"));
}

TEST(ClientTest, ThreadsShareOneClientForEveryKindOfCall) {
  const ServerProcess server;
  const Client client = Connect(server, {.connections = 2});
  const auto call = [&](int first) {
    for (int seed = first; seed < Rounds(120); seed += 4) {
      const Case c = RandomCase(seed, {.size = seed % 3 == 0 ? Size::kMedium : Size::kTiny});
      const std::vector<Request> requests{c.request(), {}};
      auto future = client.PoolAsync(c.request());
      std::promise<absl::StatusOr<BatchResults>> batch;
      client.PoolBatchAsync(requests, {},
                            [&](auto results) { batch.set_value(std::move(results)); });
      EXPECT_EQ(Wrong(client, c), "") << Describe(c);
      EXPECT_EQ(MismatchWithReference(c.request(), future.get()), "") << Describe(c);
      const BatchResults results = batch.get_future().get().value();
      EXPECT_EQ(MismatchWithReference(c.request(), results[0]), "") << Describe(c);
      EXPECT_TRUE(absl::IsInvalidArgument(results[1].status()));
    }
  };
  const std::jthread threads[] = {std::jthread(call, 0), std::jthread(call, 1),
                                  std::jthread(call, 2), std::jthread(call, 3)};
}

TEST(ClientTest, ABacklogIsHeldBackAndStillAnswered) {
  const ServerProcess server({"--memory-budget=32MiB"});
  const Client client = Connect(server, {.max_attempts = 100});
  const Case c = Copying(kMiB);
  const auto trials = [&] {
    return server.Metric(R"(poold_requests_total{method="GetServerInfo",code="OK"})");
  };
  // The last round starts after a trial has passed.
  for (int round = 0, after_trial = 0; round < 100 && after_trial < 2; ++round) {
    std::vector<std::future<absl::StatusOr<Result>>> answers(48);
    for (auto& answer : answers) answer = client.PoolAsync(c.request());
    for (auto& answer : answers) ASSERT_TRUE(IsCopy(c, answer.get()));
    after_trial += trials() > 0 ? 1 : 0;
  }
  EXPECT_EQ(trials(), 1);
}

TEST(ClientTest, ACallbackMayStartTheNextCall) {
  const ServerProcess server;
  const Case c = Copying(1024);
  std::promise<void> ended;
  int calls = 0;
  std::function<void(absl::StatusOr<Result>)> next;
  const Client client = Connect(server);
  next = [&](const absl::StatusOr<Result>& result) {
    EXPECT_TRUE(IsCopy(c, result));
    ++calls == 20 ? ended.set_value() : client.PoolAsync(c.request(), {}, next);
  };
  client.PoolAsync(c.request(), {}, next);
  ended.get_future().get();
}

TEST(ClientTest, DeadlinesAndDestructionEndCallsToAServerThatHangs) {
  ServerProcess server;
  const Case small = Copying(1024);
  const Case large = Copying(32 * kMiB);
  std::optional<Client> client = Connect(server, {.max_message_bytes = 16 * kMiB});
  ASSERT_TRUE(IsCopy(small, client->Pool(small.request())));
  Pause(server);
  const CallOptions brief{absl::Milliseconds(50)};
  EXPECT_TRUE(absl::IsDeadlineExceeded(client->Pool(small.request(), brief).status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(client->PoolAsync(small.request(), brief).get().status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(client->Pool(large.request(), brief).status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      client->PoolStream(large.spec, large.x.desc(), IoOf(large, {}), brief)));
  std::vector<std::future<absl::StatusOr<Result>>> open;
  for (const Case* c : {&small, &large, &small}) open.push_back(client->PoolAsync(c->request()));
  client.reset();
  for (auto& call : open) {
    ASSERT_EQ(call.wait_for(std::chrono::seconds(0)), std::future_status::ready);
    EXPECT_TRUE(absl::IsCancelled(call.get().status()));
  }
  server.Signal(SIGCONT);
}

TEST(ClientTest, TheQuickstartPrintsItsResult) {
  const ServerProcess server;
  FILE* const output = popen((POOLD_QUICKSTART " " + server.address()).c_str(), "r");  // NOLINT
  char line[64] = {};
  EXPECT_STREQ(fgets(line, sizeof(line), output), "6 8 14 16 \n");
  EXPECT_EQ(pclose(output), 0);
}

TEST(ClientTest, SixBudgetsAtOnceAreAllAnsweredInTheEnd) {
  const ServerProcess server({"--memory-budget=256MiB"});
  const Case c = Copying(32 * kMiB);
  std::atomic<int> ended = 0;
  const Client client =
      Connect(server, {.timeout = absl::Minutes(5), .max_attempts = 100, .connections = 4});
  for (int i = 0; i < 48; ++i) {
    client.PoolAsync(c.request(), {}, [&](const absl::StatusOr<Result>& result) {
      EXPECT_TRUE(IsCopy(c, result));
      ++ended;
    });
  }
  ASSERT_TRUE(WaitUntil([&] { return ended == 48; }, std::chrono::minutes(5)));
  std::cout << "peak RSS " << server.PeakRssBytes() / kMiB << " MiB\n";
  EXPECT_TRUE(getenv("POOLD_SANITIZED") != nullptr || server.PeakRssBytes() <= (320 + 64) * kMiB);
}

TEST(ClientTest, RestartingOrKillingReplicasLosesNoRequest) {
  std::array<std::optional<ServerProcess>, 3> replicas;
  std::string addresses;
  for (auto& replica : replicas) addresses += replica.emplace().address() + ",";
  addresses.pop_back();
  const Client client = Client::Connect(addresses).value();
  const auto load = [&](const std::stop_token& stop, int64_t bytes) {
    const Case c = Copying(bytes);
    while (!stop.stop_requested()) ASSERT_TRUE(IsCopy(c, client.Pool(c.request())));
  };
  const std::jthread callers[] = {std::jthread(load, 1024), std::jthread(load, 2 * kMiB)};
  const auto serves = [](const ServerProcess& replica) {
    return WaitUntil([&] { return replica.Metric("poold_tensors_total") >= 20; });
  };
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (auto& replica : replicas) {
      ASSERT_TRUE(serves(*replica));
      const std::string address = replica->address();
      replica->Signal(signal);
      EXPECT_EQ(replica->Wait(), signal == SIGTERM ? 0 : 128 + SIGKILL);
      ASSERT_TRUE(serves(replica.emplace(std::vector{"--listen=" + address})));
    }
  }
}

TEST(StreamTest, RandomCasesInOddChunksMatchPool) {
  const ServerProcess server({"--memory-budget=16MiB"});
  const ServerProcess roomy;
  const Client whole = Connect(roomy);
  for (int seed = 0; seed < Rounds(90); ++seed) {
    Random random(seed);
    const Size size = seed % 5 == 0 ? Size::kLarge : random.Pick({Size::kTiny, Size::kMedium});
    const Case c = RandomCase(seed, {.size = size,
                                     .op = random.UpTo(Operation::kLp),
                                     .single_plane = random.OneIn(2),
                                     .vast_windows = random.OneIn(3)});
    const Client client =
        Connect(server, {.max_message_bytes = random.Between(1024, 1024 + c.x.desc().bytes() / 2)});
    const Result want = whole.Pool(c.request()).value();
    Result got{Tensor(want.y.desc())};
    if (want.indices) got.indices = Tensor(want.indices->desc());
    const absl::Status status = client.PoolStream(c.spec, c.x.desc(), IoOf(c, got));
    ASSERT_TRUE(status.ok()) << status << " in " << Describe(c);
    // A small budget may slice a window elsewhere, which reorders a floating-point sum.
    const bool sums = c.spec.op != Operation::kMax && IsFloat(c.x.dtype());
    if (const std::string bits = BitMismatch(want, got); !bits.empty()) {
      EXPECT_EQ(sums ? MismatchWithReference(c.request(), got) : bits, "") << Describe(c);
    }
  }
}

TEST(StreamTest, PoolStreamsWhatEitherSideFindsTooLarge) {
  const Case c = Copying(12 * kMiB);
  const struct {
    const char* flag;
    int64_t limit;
  } settings[] = {{"--threads=1", 4 * kMiB},
                  {"--max-message-size=64KiB", 64 << 10},
                  {"--max-message-size=4MiB", 256 * kMiB},
                  {"--memory-budget=16MiB", 256 * kMiB},
                  {"--memory-budget=4MiB", 256 * kMiB}};
  for (const auto& setting : settings) {
    SCOPED_TRACE(setting.flag);
    const ServerProcess server({setting.flag});
    const Client client = Connect(server, {.max_message_bytes = setting.limit});
    EXPECT_TRUE(IsCopy(c, client.Pool(c.request())));
    EXPECT_TRUE(IsCopy(c, client.PoolAsync(c.request()).get()));
    EXPECT_EQ(server.Metric(R"(poold_requests_total{method="PoolStream",code="OK"})"), 2);
  }
}

TEST(StreamTest, WhatCannotStreamIsRefusedBeforeItIsSent) {
  const ServerProcess server;
  const Client client = Connect(server, {.max_message_bytes = 1024});
  const Case c = RandomCase(1, {.size = Size::kLarge, .op = Operation::kMaxGrad});
  EXPECT_TRUE(Mentions(client.Pool(c.request()).status(), "--max-message-size"));
  EXPECT_TRUE(absl::IsResourceExhausted(client.PoolBatch(std::vector{c.request()}).status()));
  EXPECT_EQ(server.Metric("poold_requests_total"), 0);
}

TEST(StreamTest, AnErrorOfTheCallersOwnEndsTheCall) {
  const ServerProcess server;
  const Client client = Connect(server);
  const Case c = Copying(8 * kMiB);
  const auto fail = [](int64_t, auto) { return absl::UnavailableError("disk"); };
  const StreamIo good = IoOf(c, {Tensor(c.x.desc())});
  for (const StreamIo& io : {StreamIo{fail, good.write_y}, StreamIo{good.read_x, fail}}) {
    EXPECT_EQ(client.PoolStream(c.spec, c.x.desc(), io), absl::UnavailableError("disk"));
  }
  EXPECT_TRUE(absl::IsInvalidArgument(client.PoolStream(c.spec, c.x.desc(), {})));
  EXPECT_TRUE(WaitUntil([&] { return server.Metric("poold_inflight_bytes") == 0; }));
}

class SharedMemoryTest : public testing::Test {
 protected:
  Tensor Shared(const Tensor& tensor) const {
    Tensor copy = client_.AllocateShared(tensor.desc()).value();
    std::copy(tensor.data().begin(), tensor.data().end(), copy.data().begin());
    return copy;
  }

  void Restart() {
    const std::string address = server_->address();
    server_->Signal(SIGKILL);
    server_.emplace(std::vector{"--shm-socket=" + path_, "--listen=" + address});
  }

  const std::string path_ = testing::TempDir() + "poold-shm-" + std::to_string(getpid());
  std::optional<ServerProcess> server_{std::vector{"--shm-socket=" + path_}};
  Client client_ = Connect(*server_, {.shm_socket = path_});
};

TEST_F(SharedMemoryTest, RandomCasesSendNoTensorBytes) {
  const int rounds = Rounds(60);
  for (int seed = 0; seed < rounds; ++seed) {
    Case c = RandomCase(seed, {.size = seed % 2 == 0 ? Size::kMedium : Size::kTiny});
    c.x = Shared(c.x);
    if (c.indices) c.indices = Shared(*c.indices);
    if (c.grad) c.grad = Shared(*c.grad);
    EXPECT_EQ(Wrong(client_, c), "") << Describe(c);
    const BatchResults results = client_.PoolBatch(std::vector{c.request(), c.request()}).value();
    EXPECT_EQ(MismatchWithReference(c.request(), results[1]), "") << Describe(c);
  }
  EXPECT_LT(server_->Metric("poold_received_bytes_total"), 1000 * rounds);
  EXPECT_LT(server_->Metric("poold_sent_bytes_total"), 1000 * rounds);
  EXPECT_EQ(server_->Metric("poold_shm_regions"), 1);
}

TEST_F(SharedMemoryTest, NeedsTheSocket) {
  const TensorDesc desc{DataType::kInt8, {1}};
  EXPECT_TRUE(Mentions(Connect(*server_).AllocateShared(desc).status(), "shm_socket"));
  EXPECT_TRUE(Mentions(Connect(*server_, {.shm_socket = path_ + "x"}).AllocateShared(desc).status(),
                       "cannot connect"));
}

TEST_F(SharedMemoryTest, TensorsSurviveARestartOfTheServer) {
  Case c = Copying(kMiB);
  c.x = Shared(c.x);
  Case gradient = RandomCase(2, {.size = Size::kMedium, .op = Operation::kMaxGrad});
  gradient.grad = Shared(gradient.grad.value());
  Restart();
  EXPECT_TRUE(IsCopy(c, client_.Pool(c.request())));
  Restart();
  EXPECT_TRUE(IsCopy(c, client_.PoolBatch(std::vector{c.request()}).value()[0]));
  Restart();
  EXPECT_EQ(Wrong(client_, gradient), "");
}

TEST_F(SharedMemoryTest, AnOutputIsReusedAfterAnAnswerButNotAfterADeadline) {
  Case c = Copying(kMiB);
  c.x = Shared(c.x);
  const std::byte* const output = client_.Pool(c.request()).value().y.data().data();
  EXPECT_EQ(Shared(c.x).data().data(), output);
  Pause(*server_);
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(client_.Pool(c.request(), {absl::Milliseconds(50)}).status()));
  server_->Signal(SIGCONT);
  EXPECT_NE(Shared(c.x).data().data(), output);
  EXPECT_TRUE(IsCopy(c, client_.Pool(c.request())));
  c.x = {};
  EXPECT_TRUE(WaitUntil([&] { return server_->Metric("poold_shm_regions") == 1; }));
}

}  // namespace
}  // namespace poold::test
