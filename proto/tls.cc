#include "proto/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "absl/strings/escaping.h"
#include "core/errors.h"
#include "proto/grpc_versions.h"

namespace poold {
namespace {

constexpr unsigned kReloadSeconds = 1;

absl::Status Unusable(absl::string_view role, const std::string& path, absl::string_view wanted) {
  const auto code = ERR_get_error();
  const char* reason =
      ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
  ERR_clear_error();
  return Invalid("the TLS %s \"%s\" is unusable (%s); give %s", role, absl::CHexEscape(path),
                 reason != nullptr ? reason : "unknown cause", wanted);
}

absl::StatusOr<CertificateProvider> Watch(const TlsFiles& files) {
  if (files.cert.empty() != files.key.empty()) {
    return Invalid("a TLS %s is given without its %s; give both",
                   files.key.empty() ? "certificate" : "key",
                   files.key.empty() ? "key" : "certificate");
  }
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> trial(SSL_CTX_new(TLS_method()),
                                                                SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(trial.get(), [](char*, int, int, void*) { return 0; });
  if (!files.cert.empty()) {
    if (SSL_CTX_use_certificate_chain_file(trial.get(), files.cert.c_str()) != 1) {
      return Unusable("certificate", files.cert, "a PEM certificate chain");
    }
    if (SSL_CTX_use_PrivateKey_file(trial.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(trial.get()) != 1) {
      return Unusable("key", files.key, "the certificate's own key, as unencrypted PEM");
    }
  }
  if (!files.ca.empty() &&
      SSL_CTX_load_verify_locations(trial.get(), files.ca.c_str(), nullptr) != 1) {
    return Unusable("CA file", files.ca, "PEM certificates");
  }
  return std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
      files.key, files.cert, files.ca, kReloadSeconds);
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerTls(const TlsFiles& files) {
  if (files.cert.empty() && files.key.empty()) {
    return Invalid("TLS needs the server's own certificate and key; give --tls-cert and --tls-key");
  }
  POOLD_ASSIGN_OR_RETURN(const CertificateProvider provider, Watch(files));
  auto options = ServerTlsOptions(provider);
  WatchCertificates(options, provider, true, !files.ca.empty());
  options.set_cert_request_type(files.ca.empty()
                                    ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                    : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  return grpc::experimental::TlsServerCredentials(options);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientTls(const TlsFiles& files) {
  if (files.cert.empty() && files.key.empty() && files.ca.empty()) return grpc::SslCredentials({});
  POOLD_ASSIGN_OR_RETURN(const CertificateProvider provider, Watch(files));
  grpc::experimental::TlsChannelCredentialsOptions options;
  WatchCertificates(options, provider, !files.cert.empty(), !files.ca.empty());
  return grpc::experimental::TlsCredentials(options);
}

}  // namespace poold
