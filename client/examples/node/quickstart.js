// Max-pools a 4x4 image on a poold server. Usage: node quickstart.js [ADDRESS]
const path = require("node:path");
const grpc = require("@grpc/grpc-js");
const protoLoader = require("@grpc/proto-loader");

const proto = path.join(__dirname, "../../../proto/poold/v1/pooling.proto");
const { PoolingService } = grpc.loadPackageDefinition(protoLoader.loadSync(proto)).poold.v1;
const client = new PoolingService(
  process.argv[2] ?? "127.0.0.1:50051",
  grpc.credentials.createInsecure(),
  { "grpc.max_receive_message_length": 256 << 20 }, // gRPC's default is 4 MiB
);

const image = Float32Array.from({ length: 16 }, (_, i) => i + 1);
const request = {
  spec: {
    op: "OPERATION_MAX",
    layout: "LAYOUT_CHANNELS_FIRST",
    window: { kernel: [2, 2], strides: [2, 2] },
  },
  x: { dtype: "DATA_TYPE_FLOAT32", shape: [1, 1, 4, 4], data: Buffer.from(image.buffer) },
};

client.pool(request, { deadline: Date.now() + 10_000 }, (error, response) => {
  client.close();
  if (error) {
    console.error(error.message);
    process.exitCode = 1;
    return;
  }
  // The copy aligns the bytes, which lie anywhere in the reply.
  const y = new Float32Array(Uint8Array.from(response.y.data).buffer);
  console.log(y.join(" ")); // 6 8 14 16
});
