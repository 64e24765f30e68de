#include "cli/store.hpp"

#include "backend/registry.hpp"
#include "base/log.hpp"
#include "cli/notices.hpp"
#include "cli/options/user_files.hpp"
#include "naming/name_template.hpp"
#include "net/url.hpp"
#include "os/files.hpp"
#include "os/host.hpp"

#include <fnmatch.h>

namespace dlock::cli {

namespace {

using Layer = Settings::Layer;
using Source = Settings::Source;

constexpr std::string_view k_default_url = "redis://127.0.0.1:6379";

// The URL that is in force if nothing stronger than `from` is given.
std::string url_from(const Settings& settings, const Layer& from) {
  for (const Layer& layer : settings.layers()) {
    if (&layer >= &from && layer.values.contains("url")) {
      return std::string(trim(layer.values.at("url")));
    }
  }
  return std::string(k_default_url);
}

// The strongest layer whose secret may be sent to `url`. A file's goes only to that file's URL.
const Layer* secret_layer(const Settings& settings, OptionName name, const std::string& url) {
  for (const Layer& layer : settings.layers()) {
    if (layer.values.contains(name) &&
        (layer.source != Source::file || url_from(settings, layer) == url)) {
      return &layer;
    }
  }
  return nullptr;
}

// A file that is missing or empty later on is being replaced.
Secret password_in(const std::string& given) {
  return [path = os::absolute_path(given), password = read_password_file(given)]() mutable {
    try {
      password = os::can_be_read_again(path) ? read_password_file(path) : password;
    } catch (const Error& error) {
      log::detail(cat("keeping the password as it was: ", error.what()));
    }
    return password;
  };
}

void read_password(const Settings& settings, ChosenStore& store) {
  const Layer* layer = secret_layer(settings, "password-file", store.options.url);
  const std::string variable = os::environment_variable("DLOCK_PASSWORD").value_or("");
  if (!variable.empty() && (layer == nullptr || layer->source == Source::file)) {
    layer = &settings.layers()[1];
    store.options.password = [variable] {
      return variable.substr(0, variable.find_last_not_of("\r\n") + 1);
    };
  } else if (layer != nullptr) {
    store.password_file = layer->values.at("password-file");
    store.options.password = password_in(store.password_file);
  }
  const Layer* const url_layer = settings.layer_of("url");
  store.options.password_overrides_url =
      layer != nullptr && url_layer != nullptr && layer < url_layer;
}

net::TlsOptions read_tls(const Settings& settings, const std::string& url) {
  const bool has_tls = takes_tls(url);
  const auto read = [&](OptionName name) {
    // Whoever types it believes that the connection is encrypted.
    if (!has_tls && !settings.all(name).empty()) {
      throw settings.complaint(
          name, "this URL does not use TLS; write it with rediss://, etcds:// or k8s://");
    }
    return has_tls ? settings.text(name).value_or("") : "";
  };
  net::TlsOptions tls{os::absolute_path(read("tls-ca")), os::absolute_path(read("tls-cert")),
                      os::absolute_path(read("tls-key")), read("tls-server-name")};
  // Like a password, a file's leniency is for that file's URL alone.
  if (!read("tls-verify").empty() &&
      secret_layer(settings, "tls-verify", url) == settings.layer_of("tls-verify")) {
    tls.verify = settings.choice("tls-verify", k_tls_verifications, "full").value;
  }
  if (tls.certificate.empty() && !tls.key.empty()) {
    throw settings.complaint("tls-key", "it needs --tls-cert too");
  }
  return tls;
}

} // namespace

ChosenStore::ChosenStore(const Settings& settings) {
  options.url = url_from(settings, settings.layers().front());
  if (options.url.empty()) {
    throw settings.complaint("url", "the URL is empty; name the store, or remove the setting");
  }
  options.prefix = settings.prefix();
  options.is_default = !settings.has("url");
  options.allows_eviction = settings.flag("allow-eviction");
  read_password(settings, *this);
  options.sentinel_user = settings.text("sentinel-user").value_or("");
  if (const Layer* const layer = secret_layer(settings, "sentinel-password-file", options.url)) {
    options.sentinel_password = password_in(layer->values.at("sentinel-password-file"));
  }
  options.tls = read_tls(settings, options.url);
  options.timeout = settings.duration("connect-timeout").value_or(options.timeout);
  if (options.timeout < 10ms) {
    throw settings.complaint("connect-timeout", "it is below the limit of 10ms");
  }
  if (plain_spelling(settings.text("replicas").value_or("auto")) != "auto") {
    options.replicas = settings.integer("replicas", 0, 1000);
  }
  backend = open_backend(options);
  if (shows_notices(settings)) {
    std::ranges::for_each(notices_on_store(settings, options.url), log::warning);
  }
}

LockState ChosenStore::once(const std::function<LockState(const Deadline&)>& request) const {
  const Deadline contact{now() + first_contact()};
  for (Retries retries;;) {
    try {
      return request(deadline());
    } catch (const Error& error) {
      if (!error.is_outage() || error.fault() == Fault::transient) {
        throw;
      }
      retries.pause_or_throw(error, contact);
    }
  }
}

LockState ChosenStore::inspect(const std::string& key) const {
  return patiently([&](const Deadline& deadline) { return backend->inspect(key, deadline); });
}

std::string ChosenStore::key_of_operand(const Settings& settings) const {
  const std::string& prefix = options.prefix;
  std::string key = key_for(settings, settings.operands().front(), {});
  std::string pasted = key.substr(prefix.size());
  if (prefix.empty() || !pasted.starts_with(prefix) || pasted == prefix) {
    return key;
  }
  if (!inspect(key).is_known()) {
    return pasted;
  }
  if (inspect(pasted).is_known()) {
    log::warning(cat(quote(key), " and ", quote(pasted),
                     " are two locks, and this is about the first; for the second, write ",
                     quote(pasted.substr(prefix.size()))));
  }
  return key;
}

std::vector<LockState> ChosenStore::list(const Settings& settings,
                                         ListQuery::Interest interest) const {
  const std::string prefix = settings.prefix();
  const std::string glob =
      settings.operands().empty() ? "*" : std::string(trim(settings.operands().front()));
  const auto matches = [&glob](const char* text) {
    return glob == text || fnmatch(glob.c_str(), text, 0) == 0;
  };
  const auto wanted = [&](const std::string& key) {
    return key.starts_with(prefix) && (matches(key.c_str() + prefix.size()) ||
                                       (glob.starts_with(prefix) && matches(key.c_str())));
  };
  return patiently([&](const Deadline& /*half*/) {
    return backend->list({interest, prefix, wanted}, options.timeout);
  });
}

std::string key_for(const Settings& settings, std::string_view name_template,
                    const naming::Job& job) {
  std::string key = settings.prefix() + naming::expand(name_template, job, k_longest_key);
  if (key.size() > k_longest_key) {
    throw Error(Fault::usage, cat("the key is past the limit of ", k_longest_key,
                                  " bytes; shorten it with a filter, as in <@|hash>"));
  }
  if (key.contains('\0')) {
    throw Error(Fault::usage,
                "the key has a NUL byte; pass the value through a filter, as in <1.id|hash>");
  }
  return key;
}

} // namespace dlock::cli
