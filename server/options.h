// The server's settings. docs/configuration.md explains each.
#ifndef POOLD_SERVER_OPTIONS_H_
#define POOLD_SERVER_OPTIONS_H_

#include <chrono>
#include <cstdint>
#include <string>

namespace poold {

inline constexpr char kOff[] = "off";

struct ServerOptions {
  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen = "127.0.0.1:9464";
  std::string health_listen = kOff;
  int threads = 1;
  int64_t memory_budget = 0;
  int64_t max_message_size = int64_t{256} << 20;
  std::chrono::milliseconds drain_delay = std::chrono::seconds(3);
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(20);
  std::chrono::milliseconds max_connection_age = std::chrono::seconds(60);
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(10);
  std::string shm_socket;
  unsigned shm_socket_mode = 0600;
  int shm_max_regions = 256;
  int64_t shm_max_size = int64_t{16} << 30;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  bool json_logs = false;

  bool tls() const { return !tls_cert.empty() || !tls_key.empty() || !tls_client_ca.empty(); }
};

}  // namespace poold

#endif  // POOLD_SERVER_OPTIONS_H_
