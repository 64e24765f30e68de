#include "backend/kubernetes/settings.hpp"

#include "net/url.hpp"
#include "os/files.hpp"
#include "os/host.hpp"

#include <fcntl.h>

#include <cerrno>

namespace dlock::kubernetes {

namespace {

constexpr std::string_view k_name = "the Kubernetes API";
constexpr net::Schemes k_schemes{"k8s+http://", "k8s://"};
constexpr std::string_view k_account = "/var/run/secrets/kubernetes.io/serviceaccount/";
constexpr int k_proxy_port = 8001;
constexpr int k_secure_port = 443;

std::string read_account(std::string_view file) {
  constexpr size_t k_largest = 65536;
  const std::string path = cat(k_account, file);
  const auto text = os::read_file(AT_FDCWD, path, k_largest);
  if (!text) {
    const bool is_denied = errno == EACCES;
    throw Error(is_denied ? Fault::denied : Fault::usage,
                cat("cannot read ", path, ": ", errno_text(errno), "; ",
                    is_denied ? "give the pod an fsGroup"
                              : "give the pod automountServiceAccountToken: true"));
  }
  return std::string(trim(*text));
}

std::string checked_namespace(std::string_view typed) {
  constexpr size_t k_longest = 63;
  std::string name = to_lower(trim(typed));
  if (!is_label(name) || name.size() > k_longest) {
    throw bad_url("write it as k8s:, k8s:NAMESPACE or k8s://HOST:PORT/NAMESPACE, where a namespace "
                  "has letters, digits and '-'");
  }
  return name;
}

Settings in_pod(std::string_view typed_namespace, const StoreOptions& options) {
  std::string space = typed_namespace.empty() ? "" : checked_namespace(typed_namespace);
  const std::string host = os::environment_variable("KUBERNETES_SERVICE_HOST").value_or("");
  const auto port = to_integer(os::environment_variable("KUBERNETES_SERVICE_PORT").value_or("443"));
  if (host.empty() || port < 1 || port > UINT16_MAX) {
    throw Error(Fault::usage, "k8s: is for a pod, where KUBERNETES_SERVICE_HOST and _PORT are set; "
                              "pass them on, or write k8s://HOST:PORT/NAMESPACE");
  }
  const Secret token = options.password ? options.password : [] { return read_account("token"); };
  token(); // a pod without one lacks the other two files as well
  net::TlsOptions tls = options.tls;
  tls.ca = tls.ca.empty() ? cat(k_account, "ca.crt") : tls.ca;
  space = space.empty() ? checked_namespace(read_account("namespace")) : space;
  return {{k_name, k_schemes, {{host, static_cast<int>(*port)}}, tls},
          space,
          token,
          typed_namespace.empty()};
}

} // namespace

bool is_label(std::string_view text) {
  return !text.empty() && !text.starts_with('-') && !text.ends_with('-') &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

Settings Settings::read(const StoreOptions& options) {
  if (const std::string_view rest = cut(options.url, ":").after.value_or("");
      !rest.starts_with("//")) {
    return in_pod(rest, options);
  }
  const Url url = Url::parse(options.url);
  if (!url.query.empty()) {
    throw bad_url("Kubernetes takes no parameters; write it as k8s://HOST:PORT/NAMESPACE");
  }
  const bool is_secure = url.scheme == "k8s";
  const auto typed = url.is_lone_word && !options.password ? url.user : url.password;
  Secret token;
  if (typed || options.password) {
    token = [options, typed] {
      return std::string(trim(options.choose_password(typed).value_or("")));
    };
  }
  if (token && !is_secure) {
    throw bad_url("k8s+http:// would send the token in the clear; write k8s://, or for kubectl "
                  "proxy drop the password");
  }
  const std::string path = url.path.substr(0, url.path.find_last_not_of('/') + 1);
  const std::string space = checked_namespace(path.empty() ? "" : path.substr(1));
  const auto addresses = url.addresses(is_secure ? k_secure_port : k_proxy_port);
  const auto tls = is_secure ? std::optional(options.tls) : std::nullopt;
  return {{k_name, k_schemes, addresses, tls}, space, token};
}

} // namespace dlock::kubernetes
