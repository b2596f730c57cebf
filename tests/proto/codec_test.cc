// The wire reader and writer against generated code, and the conversions around them.
#include <limits>

#include "absl/strings/escaping.h"
#include "gtest/gtest.h"
#include "tests/proto/differential.h"
#include "tests/support/random_case.h"

namespace poold::test {
namespace {

using google::protobuf::Descriptor;
using Field = google::protobuf::FieldDescriptor;

// Writes messages as no ordinary encoder would: fields in any order and any number of times (so
// that messages merge), unknown ones, wrong wire types, groups and padded varints.
class OddEncoder {
 public:
  explicit OddEncoder(Random& random) : random_(random) {}

  std::string Message(const Descriptor& type, int depth = 0) {
    std::string wire;
    for (int64_t n = depth > 5 ? 0 : random_.Between(0, 5); n > 0; --n) {
      const bool known = type.field_count() > 0 && !random_.OneIn(5);
      wire += known
                  ? Known(*type.field(static_cast<int>(random_.Between(0, type.field_count() - 1))),
                          depth)
                  : Stray(type, depth);
    }
    return wire;
  }

  void Damage(std::string& wire) {
    if (wire.empty()) return;
    const int64_t at = random_.Between(0, std::ssize(wire) - 1);
    switch (random_.Between(0, 3)) {
      case 0:
        wire.resize(at);
        break;
      case 1:
        wire.erase(at, 1);
        break;
      case 2:
        wire.insert(at, random_.Between(1, 10), random_.Pick({'\x80', '\xFF', '\0', '\x0C'}));
        break;
      default:
        wire[at] = static_cast<char>(random_.Bits());
    }
  }

 private:
  std::string Varint(uint64_t value) {
    std::string wire;
    for (int64_t padded = random_.OneIn(8) ? random_.Between(1, random_.OneIn(20) ? 11 : 4) : 0;
         value >= 0x80 || padded > 0; value >>= 7, --padded) {
      wire += static_cast<char>(value | 0x80);
    }
    return wire += static_cast<char>(value);
  }

  std::string Tag(int64_t number, int type) { return Varint(number << 3 | type); }
  std::string Number() { return Varint(random_.Bits() >> random_.Between(0, 63)); }

  std::string Text(int64_t size) {
    std::string text(size, '\0');
    for (char& c : text) c = static_cast<char>(random_.Between(0, 127));
    return text;
  }

  std::string Delimited(int64_t number, const std::string& value) {
    const std::string tag = Tag(number, 2);
    return tag + Varint(value.size()) + value;
  }

  std::string Known(const Field& field, int depth) {
    const bool packed = field.is_repeated() && random_.OneIn(2);
    const int number = field.number();
    switch (field.type()) {
      case Field::TYPE_MESSAGE:
        return Delimited(number, Message(*field.message_type(), depth + 1));
      case Field::TYPE_BYTES:
      case Field::TYPE_STRING:
        return Delimited(number, Text(random_.Pick({0, 1, 4, 127, 200})));
      case Field::TYPE_DOUBLE:
        return packed ? Delimited(number, Text(24)) : Tag(number, 1) + Text(8);
      default:
        return packed ? Delimited(number, Number() + Number()) : Tag(number, 0) + Number();
    }
  }

  std::string Stray(const Descriptor& type, int depth) {
    const auto number = random_.Pick<int64_t>({1, 2, 3, 4, 15, 1000, (1 << 29) - 1});
    switch (random_.Between(0, 4)) {
      case 0:
        return Tag(number, 0) + Number();
      case 1:
        return Tag(number, 1) + Text(8);
      case 2:
        return Delimited(number + 20, Text(9));
      case 3:
        return Tag(number, 3) + Message(type, depth + 2) + Tag(number, 4);
      default:
        return Tag(number, 5) + Text(4);
    }
  }

  Random& random_;
};

Rope RopeOf(const std::string& wire) { return Rope(std::as_bytes(std::span(wire))); }

TEST(WireReaderTest, AgreesWithGeneratedCode) {
  const int rounds = Rounds(3000);
  for (const MessageKind& kind : MessageKinds()) {
    int accepted = 0;
    for (int seed = 0; seed < rounds; ++seed) {
      Random random(seed);
      OddEncoder encoder(random);
      std::string wire = encoder.Message(*kind.prototype.GetDescriptor());
      while (random.OneIn(3)) encoder.Damage(wire);
      const Agreement agreement = CompareParsers(kind, wire, random);
      ASSERT_NE(agreement, Agreement::kNone)
          << kind.prototype.GetTypeName() << " " << absl::BytesToHexString(wire);
      accepted += agreement == Agreement::kBothAccept ? 1 : 0;
    }
    EXPECT_GT(accepted, rounds / 3);
    EXPECT_LT(accepted, rounds * 9 / 10);
  }
}

TEST(WireReaderTest, LeavesPayloadsWhereTheyLie) {
  v1::PoolBatchRequest batch;
  batch.add_requests()->mutable_grad()->set_data(std::string(4 << 20, 'g'));
  const std::string wire = batch.SerializeAsString();
  const auto payloads = ParseMessage(RopeOf(wire), kBatchRequestSchema, batch);
  ASSERT_TRUE(payloads.ok());
  const Bytes data = payloads->Of(batch.requests(0).grad().data()).From(0);
  EXPECT_EQ(data.size(), 4U << 20);
  EXPECT_EQ(static_cast<const void*>(data.data()), wire.data() + wire.size() - data.size());
  EXPECT_LT(ParseCost(RopeOf(wire), kBatchRequestSchema).value(), 4096);
}

TEST(WireReaderTest, BoundsWhatParsingTakes) {
  v1::PoolBatchRequest batch;
  for (int i = 0; i < 1000; ++i) batch.add_requests()->mutable_spec()->mutable_window();
  for (int i = 0; i < 100'000; ++i) batch.mutable_requests(0)->mutable_x()->add_values(i);
  std::string wire = batch.SerializeAsString();
  EXPECT_GE(ParseCost(RopeOf(wire), kBatchRequestSchema).value(),
            static_cast<int64_t>(batch.SpaceUsedLong()));
  for (int i = 0; i < kMaxStructureBytes; ++i) batch.mutable_requests(1)->mutable_x()->add_shape(1);
  wire = batch.SerializeAsString();
  EXPECT_NE(ParseCost(RopeOf(wire), kBatchRequestSchema).status().message().find("shorter lists"),
            std::string::npos);
}

TEST(WireWriterTest, GeneratedCodeReadsBackTensorsAndSpecs) {
  for (int seed = 0; seed < Rounds(300); ++seed) {
    const Case c = RandomCase(seed, {.size = seed % 10 == 0 ? Size::kMedium : Size::kTiny});
    v1::PoolRequest fields;
    EncodeSpec(c.spec, *fields.mutable_spec());
    WireWriter writer;
    for (int copy = 0; copy < 2; ++copy) {
      writer.Message(v1::PoolBatchRequest::kRequestsFieldNumber, [&] {
        WriteTensor(v1::PoolRequest::kXFieldNumber, {c.x.desc(), c.x.data(), nullptr}, writer);
        writer.Fields(fields);
      });
    }
    grpc::ByteBuffer buffer = writer.Finish();
    const std::string wire = Flatten(WireMessage(buffer).bytes());
    EXPECT_EQ(std::ssize(wire), writer.size());
    v1::PoolBatchRequest batch;
    ASSERT_TRUE(batch.ParseFromString(wire)) << Describe(c);
    ASSERT_EQ(batch.requests_size(), 2);
    for (const v1::PoolRequest& request : batch.requests()) {
      EXPECT_TRUE(DecodeSpec(request.spec()).value() == c.spec) << Describe(c);
      EXPECT_TRUE(DecodeDesc(request.x()) == c.x.desc()) << Describe(c);
      EXPECT_TRUE(request.x().data() == Flatten(Rope(c.x.data()))) << Describe(c);
    }
  }
}

TEST(WireWriterTest, LendsLargePayloadsUntilTheBufferIsGone) {
  const auto data = std::make_shared<std::vector<std::byte>>(3 << 20);
  grpc::ByteBuffer buffer;
  {
    WireWriter writer;
    writer.Payload(1, *data, data);
    buffer = writer.Finish();
  }
  {
    const WireMessage message(buffer);
    for (const int64_t from_end : {1, 3 << 20}) {
      EXPECT_EQ(message.bytes().From(message.bytes().size() - from_end).data(),
                data->data() + data->size() - from_end);
    }
    EXPECT_GT(data.use_count(), 1);
  }
  EXPECT_EQ(data.use_count(), 1);
}

TEST(ValuesTest, ANumberIsKeptRoundedOrRefused) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const struct {
    v1::DataType dtype;
    double given;
    std::optional<double> want;
  } cases[] = {
      {v1::DATA_TYPE_INT8, -128, -128},
      {v1::DATA_TYPE_INT8, 128, {}},
      {v1::DATA_TYPE_UINT8, 255, 255},
      {v1::DATA_TYPE_UINT16, -1, {}},
      {v1::DATA_TYPE_INT16, 0.5, {}},
      {v1::DATA_TYPE_INT32, std::numeric_limits<double>::quiet_NaN(), {}},
      {v1::DATA_TYPE_INT64, -0x1p63, -0x1p63},
      {v1::DATA_TYPE_INT64, 0x1p63, {}},
      {v1::DATA_TYPE_FLOAT16, 2049, 2048},
      {v1::DATA_TYPE_FLOAT16, 65520, {}},
      {v1::DATA_TYPE_BFLOAT16, -kInfinity, -kInfinity},
      {v1::DATA_TYPE_FLOAT32, 0.1, 0.1F},
      {v1::DATA_TYPE_FLOAT32, 1e39, {}},
      {v1::DATA_TYPE_FLOAT64, 1e300, 1e300},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.given);
    v1::Tensor message;
    message.set_dtype(c.dtype);
    message.add_shape(1);
    message.add_values(c.given);
    const auto tensor = DecodeTensor(message, {}, "x");
    ASSERT_EQ(tensor.ok(), c.want.has_value());
    if (!tensor.ok()) {
      EXPECT_EQ(tensor.status().message().find("x.values[0] is "), 0U);
      continue;
    }
    WireWriter writer;
    WriteTensor(1, {tensor->desc, tensor->data.From(0), nullptr, nullptr, true}, writer);
    grpc::ByteBuffer buffer = writer.Finish();
    v1::PoolResponse response;
    ASSERT_TRUE(response.ParseFromString(Flatten(WireMessage(buffer).bytes())));
    EXPECT_EQ(response.y().values(0), c.want);
  }
}

}  // namespace
}  // namespace poold::test
