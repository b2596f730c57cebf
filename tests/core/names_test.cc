// Enums and lists as text.
#include "poold/names.h"

#include "gtest/gtest.h"

namespace poold {
namespace {

template <typename Enum>
void ExpectRoundTrips(Enum last, absl::string_view last_name) {
  EXPECT_EQ(Name(last), last_name);
  ASSERT_EQ(std::ssize(Names<Enum>()), static_cast<int>(last));
  for (const absl::string_view name : Names<Enum>()) {
    EXPECT_EQ(Name(ParseName<Enum>(name, "field").value()), name);
  }
  for (const int unknown : {-1, 0, static_cast<int>(last) + 1}) {
    EXPECT_EQ(Name(static_cast<Enum>(unknown)), "unspecified");
  }
}

TEST(NamesTest, EveryEnumValueRoundTrips) {
  ExpectRoundTrips(DataType::kInt64, "int64");
  ExpectRoundTrips(Operation::kMaxGrad, "max_grad");
  ExpectRoundTrips(Layout::kChannelsLast, "channels_last");
  ExpectRoundTrips(AutoPad::kSameLower, "same_lower");
  ExpectRoundTrips(IndexConvention::kTensorflowWithBatch, "tensorflow_with_batch");
}

TEST(NamesTest, WordsAreReadAsPeopleTypeThem) {
  for (const char* text : {"SAME_UPPER", "same-upper", " Same_Upper\r\n"}) {
    EXPECT_EQ(ParseName<AutoPad>(text, "auto_pad").value(), AutoPad::kSameUpper) << text;
  }
  EXPECT_EQ(ParseName<Layout>("first\n", "--layout").status(),
            absl::InvalidArgumentError(
                R"(--layout is "first\n"; use one of channels_first, channels_last)"));
  EXPECT_FALSE(ParseName<Layout>("", "--layout").ok());
}

TEST(NamesTest, ListsAreReadAsPeopleTypeThem) {
  for (const char* text :
       {"3,4", "3, 4", "3x4", "3X4", "3 x 4", "3×4", "3 4", "[3, 4]", "(3, 4,)", " {3,4}\n"}) {
    EXPECT_EQ(ParseDims(text, "kernel").value_or(Dims{}), (Dims{3, 4})) << text;
  }
  EXPECT_EQ(ParseDims("(3,)", "kernel").value(), Dims{3});
  EXPECT_EQ(ParseDims("-1,9223372036854775807", "kernel").value(), (Dims{-1, INT64_MAX}));
}

TEST(NamesTest, BadListsAreRefusedWithTheFieldAndTheText) {
  for (const std::string text : {"", " ", "[]", ",", "3,,4", ",3", "3.5", "three", "3;4", "[3,4",
                                 "3x", "1e3", "9223372036854775808"}) {
    EXPECT_EQ(ParseDims(text, "--kernel").status(),
              absl::InvalidArgumentError("--kernel is \"" + text +
                                         "\"; give whole numbers, such as 3,3 or 3"));
  }
  EXPECT_LT(ParseDims(std::string(100'000, '1'), "--kernel").status().message().size(), 200);
}

TEST(NamesTest, TextForMessagesIsShortAndEscaped) {
  EXPECT_EQ(FormatDims({}), "[]");
  EXPECT_EQ(FormatDims(Dims{1, -3}), "[1, -3]");
  EXPECT_EQ(FormatDims(Dims(1000, 7)), "[7, 7, 7, 7, 7, 7, 7, 7, ...]");
  EXPECT_EQ(Quote("a\"\n\x1b["), R"("a\"\n\x1b[")");
  EXPECT_EQ(Quote(std::string(1000, 'z')), "\"" + std::string(64, 'z') + "...\"");
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(256 << 20), "256 MiB");
  EXPECT_EQ(FormatBytes(int64_t{3} << 29), "1.5 GiB");
  EXPECT_EQ(FormatBytes(INT64_MAX), "8 EiB");
}

TEST(NamesTest, OneEntryServesEveryAxis) {
  PoolSpec spec{.window = Window{.kernel = {3}, .strides = {1, 2}, .pads_after = {1}}};
  BroadcastLists(3, spec);
  EXPECT_EQ(std::get<Window>(spec.window),
            (Window{.kernel = {3, 3, 3}, .strides = {1, 2}, .pads_after = {1, 1, 1}}));
  spec.window = AdaptiveWindow{{7}};
  BroadcastLists(2, spec);
  EXPECT_EQ(std::get<AdaptiveWindow>(spec.window).output_size, (Dims{7, 7}));
}

}  // namespace
}  // namespace poold
