// Reuse of large buffers, and its bounds.
#include "core/buffer_pool.h"

#include <cstring>
#include <thread>

#include "gtest/gtest.h"

namespace poold {
namespace {

constexpr int64_t kMiB = 1 << 20;

TEST(BufferPoolTest, EverySizeIsAlignedAndWritable) {
  BufferPool pool;
  for (const int64_t bytes : {0, 1, 63, 65'535, 65'536, 65'537, 3'000'001}) {
    const auto buffer = pool.Allocate(bytes);
    ASSERT_NE(buffer, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.get()) % 64, 0) << bytes;
    std::memset(buffer.get(), 1, bytes);
  }
}

TEST(BufferPoolTest, ReusesABlockOfSimilarSizeOnceItsLastOwnerIsGone) {
  BufferPool pool;
  auto buffer = pool.Allocate(kMiB);
  auto copy = buffer;
  *buffer = std::byte{42};
  buffer.reset();
  EXPECT_EQ(pool.kept_bytes(), 0);
  copy.reset();
  EXPECT_EQ(pool.kept_bytes(), kMiB);
  const auto larger = pool.Allocate(kMiB + 1);
  EXPECT_EQ(pool.kept_bytes(), kMiB);
  const auto similar = pool.Allocate(kMiB - 100);
  EXPECT_EQ(*similar, std::byte{42});
  EXPECT_EQ(pool.kept_bytes(), 0);
}

TEST(BufferPoolTest, LimitEvictsTheLongestUnused) {
  BufferPool pool;
  pool.SetLimit(6 * kMiB);
  for (const int64_t mebibytes : {1, 2, 4}) pool.Allocate(mebibytes * kMiB);
  EXPECT_EQ(pool.kept_bytes(), 6 * kMiB);
  pool.SetLimit(5 * kMiB);
  EXPECT_EQ(pool.kept_bytes(), 4 * kMiB);
  pool.SetLimit(0);
  pool.Allocate(kMiB);
  EXPECT_EQ(pool.kept_bytes(), 0);
}

TEST(BufferPoolTest, ReleasesOnlyWhatHasBeenIdle) {
  BufferPool pool;
  pool.Allocate(kMiB);
  pool.Release(std::chrono::hours(1));
  EXPECT_EQ(pool.kept_bytes(), kMiB);
  pool.Release();
  EXPECT_EQ(pool.kept_bytes(), 0);
}

TEST(BufferPoolTest, ThrowsWhenMemoryCannotBeHad) {
  EXPECT_THROW(BufferPool().Allocate(int64_t{1} << 60), std::bad_alloc);
}

TEST(BufferPoolTest, ThreadsNeverShareABlock) {
  BufferPool pool;
  const auto churn = [&](std::byte mark) {
    for (int i = 0; i < 300; ++i) {
      const auto buffer = pool.Allocate(kMiB / 8);
      std::memset(buffer.get(), static_cast<int>(mark), kMiB / 8);
      if (i % 50 == 0) pool.Release();
      ASSERT_EQ(*buffer, mark);
    }
  };
  const std::jthread other(churn, std::byte{1});
  churn(std::byte{2});
}

}  // namespace
}  // namespace poold
