// Max-pools a 4x4 image on a poold server. Usage: quickstart [ADDRESS]
#include <iostream>
#include <numeric>
#include <vector>

#include "poold/client.h"

int main(int argc, char** argv) {
  const auto client = poold::Client::Connect(argc > 1 ? argv[1] : "127.0.0.1:50051");
  if (!client.ok()) {
    std::cerr << client.status() << "\n";
    return 1;
  }

  std::vector<float> image(16);
  std::iota(image.begin(), image.end(), 1.0F);
  const poold::PoolSpec spec{.op = poold::Operation::kMax,
                             .layout = poold::Layout::kChannelsFirst,
                             .window = poold::Window{.kernel = {2, 2}, .strides = {2, 2}}};

  const auto result = client->Pool({spec, poold::View(image, {1, 1, 4, 4})});
  if (!result.ok()) {
    std::cerr << result.status() << "\n";
    return 1;
  }
  for (const float value : result->y.values<float>()) std::cout << value << " ";  // 6 8 14 16
  std::cout << "\n";
}
