// Every conformance case through a real server and the client library.
#include "tests/support/conformance.h"

#include "gtest/gtest.h"
#include "poold/client.h"
#include "tests/support/compare.h"
#include "tests/support/server_process.h"

namespace poold::test {
namespace {

class ConformanceTest : public testing::Test {
 protected:
  const std::vector<ConformanceCase>& cases_ = ConformanceCases();
  ServerProcess server_{{"--metrics-listen=off"}};
  Client client_ = Client::Connect(server_.address()).value();
};

TEST_F(ConformanceTest, OneCallEach) {
  for (const ConformanceCase& c : cases_) {
    EXPECT_EQ(Mismatch(c, client_.Pool(c.request())), "") << Describe(c);
  }
}

// The cases that must be refused sit among the others and must not disturb them.
TEST_F(ConformanceTest, AllInOneBatch) {
  std::vector<Request> requests;
  requests.reserve(cases_.size());
  for (const ConformanceCase& c : cases_) requests.push_back(c.request());
  const auto results = client_.PoolBatch(requests);
  ASSERT_TRUE(results.ok()) << results.status();
  ASSERT_EQ(results->size(), cases_.size());
  for (size_t i = 0; i < cases_.size(); ++i) {
    EXPECT_EQ(Mismatch(cases_[i], (*results)[i]), "") << Describe(cases_[i]);
  }
}

TEST_F(ConformanceTest, InferShapeGivesEachResultsShape) {
  for (const ConformanceCase& c : cases_) {
    if (!c.result) continue;
    const auto shape = client_.InferShape(c.spec, c.x.desc());
    ASSERT_TRUE(shape.ok()) << shape.status() << " in " << Describe(c);
    EXPECT_EQ(shape->y, c.result->y.desc()) << Describe(c);
  }
}

}  // namespace
}  // namespace poold::test
