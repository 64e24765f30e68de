#include "cli/options/settings.hpp"

#include "cli/options/choices.hpp"
#include "cli/options/user_files.hpp"
#include "os/host.hpp"

#include <unistd.h>

namespace dlock::cli {

namespace {

std::optional<std::string> user_configuration_folder() {
  if (auto folder = os::environment_variable("XDG_CONFIG_HOME");
      folder && folder->starts_with('/')) {
    return *folder + "/dlock";
  }
  const auto home = os::environment_variable("HOME");
  return home && !home->empty() ? std::optional(*home + "/.config/dlock") : std::nullopt;
}

} // namespace

Settings::Settings(CommandLine line)
    : m_line(std::move(line)), m_layers{{Source::command_line}, {Source::environment}} {
  for (const auto& [name, values] : m_line.options) {
    m_layers[0].values[name] = values.back();
  }
  // Once now, so that a fault in a file is reported in the format that was asked for.
  configure_logging();
  if (m_line.subcommand->use == use::offline) {
    return;
  }
  for (const Option& option : all_options()) {
    const auto value = option.variable.empty()
                           ? std::nullopt
                           : os::environment_variable(std::string(option.variable));
    // An empty URL is kept, to be refused: it is a variable that someone forgot to fill.
    if (value && (!value->empty() || option.name == "url")) {
      m_layers[1].values[option.name] = *value;
    }
  }
  add_files();
  configure_logging();
}

void Settings::add_files() {
  if (const auto path = text("config")) {
    if (!add_file(*path)) {
      throw complaint("config", quote(*path) + " does not exist");
    }
    return;
  }
  for (const auto& folder :
       {user_configuration_folder(), std::optional<std::string>("/etc/dlock")}) {
    // A HOME that was inherited from another user is out of sight, and so not this user's.
    if (folder && access(folder->c_str(), F_OK) == 0) {
      add_file(*folder + "/config.toml");
    }
  }
}

bool Settings::add_file(const std::string& path) {
  const auto content = read_text_file(path);
  if (content) {
    m_layers.push_back({Source::file, path, parse_configuration(*content, path)});
  }
  return content.has_value();
}

void Settings::configure_logging() const {
  // Layers lie in one vector, so the lower address is the stronger layer.
  const bool quiet =
      flag("quiet") && (!flag("verbose") || layer_of("quiet") <= layer_of("verbose"));
  log::configure(quiet             ? log::Verbosity::quiet
                 : flag("verbose") ? log::Verbosity::verbose
                                   : log::Verbosity::normal,
                 choice("log-format", k_log_formats, "text").value);
  exclude("verbose", "quiet");
}

const Settings::Layer* Settings::layer_of(OptionName name) const {
  for (const Layer& layer : m_layers) {
    if (layer.values.contains(name)) {
      return &layer;
    }
  }
  return nullptr;
}

std::optional<std::string> Settings::text(OptionName name) const {
  const Layer* const layer = layer_of(name);
  return layer != nullptr ? std::optional(layer->values.at(name)) : std::nullopt;
}

Strings Settings::all(OptionName name) const {
  const auto values = m_line.options.find(name);
  return values != m_line.options.end() ? values->second : Strings();
}

std::optional<Duration> Settings::duration(OptionName name) const {
  const auto value = text(name);
  return about(name, [&] { return value ? std::optional(parse_duration(*value)) : std::nullopt; });
}

std::optional<int> Settings::integer(OptionName name, int least, int most) const {
  const auto value = text(name);
  if (!value) {
    return std::nullopt;
  }
  const auto number = to_integer(trim(*value));
  if (!number || *number < least || *number > most) {
    throw complaint(
        name, cat(quote(*value), " is not a whole number from ", least, " to the limit of ", most));
  }
  return static_cast<int>(*number);
}

Error Settings::complaint(OptionName name, const std::string& reason) const {
  const Layer* const layer = layer_of(name);
  std::string where = cat("--", name);
  if (layer != nullptr && layer->source == Source::environment) {
    where = name.option().variable;
  } else if (layer != nullptr && layer->source == Source::file) {
    where = cat(name, " in ", quote(layer->path));
  }
  return {Fault::usage, cat(where, ": ", reason)};
}

void Settings::exclude(OptionName one, OptionName other) const {
  if (m_line.options.contains(one) && m_line.options.contains(other)) {
    throw Error(Fault::usage, cat("--", one, " and --", other, " exclude each other; give one"));
  }
}

} // namespace dlock::cli
