#include "cli/configuration.hpp"

#include "base/choice.hpp"
#include "cli/options.hpp"

// toml++ 3.3 asserts, or under NDEBUG assumes, things that a wrong file can falsify, and that it
// then goes on to report properly.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include <algorithm>

namespace dlock::cli {

namespace {

const Option& option_for(std::string_view key) {
  Strings known;
  for (const Option& option : all_options()) {
    if (option.in_configuration && plain_spelling(option.name) == plain_spelling(key)) {
      return option;
    }
    if (option.in_configuration) {
      known.emplace_back(option.name);
    }
  }
  throw Error(Fault::usage, cat("unknown key ", quote(key), "; the keys are ", join(known, ", ")));
}

std::string text_of(const toml::node& node, const Option& option) {
  if (option.value.empty()) {
    if (!node.is_boolean()) {
      throw Error(Fault::usage, cat(option.name, " must be true or false, without quotes"));
    }
    return node.as_boolean()->get() ? "true" : "false";
  }
  if (const auto* number = node.as_floating_point()) {
    return std::to_string(number->get());
  }
  if (const auto* number = node.as_integer()) {
    return cat(number->get());
  }
  if (!node.is_string() || node.as_string()->get().find('\0') != std::string::npos) {
    throw Error(Fault::usage, cat(option.name, " must be text in quotes"));
  }
  return node.as_string()->get();
}

// The library recurses once for each part of a dotted key.
void refuse_endless_keys(std::string_view text, const std::string& path) {
  constexpr ptrdiff_t k_most_dots = 2000;
  ptrdiff_t dots = 0;
  for (const std::string_view line : split(text, '\n')) {
    dots += trim(line).starts_with('#') ? 0 : std::ranges::count(line, '.');
  }
  if (dots > k_most_dots) {
    throw Error(Fault::usage,
                cat(quote(path), " has dots past the limit of ", k_most_dots, "; check the path"));
  }
}

toml::table parse_toml(std::string_view text, const std::string& path) {
  refuse_endless_keys(text, path);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    // The rest of the description quotes the file, which may hold a password.
    const std::string_view cause = cut(error.description(), ", saw").before;
    throw Error(Fault::usage, cat(quote(path), ", line ", error.source().begin.line, ": ", cause,
                                  "; write each line as key = \"value\", in UTF-8"));
  }
}

} // namespace

Values parse_configuration(std::string_view text, const std::string& path) {
  Values values;
  for (const auto& [key, node] : parse_toml(text, path)) {
    try {
      const Option& option = option_for(key.str());
      std::string value = text_of(node, option);
      if (option.takes_path() && !value.empty() && !value.starts_with('/')) {
        value.insert(0, path.substr(0, path.rfind('/') + 1));
      }
      if (!values.emplace(option.name, std::move(value)).second) {
        throw Error(Fault::usage, cat(option.name, " is set twice; keep one"));
      }
    } catch (const Error& error) {
      throw Error(Fault::usage,
                  cat(quote(path), ", line ", key.source().begin.line, ": ", error.what()));
    }
  }
  return values;
}

} // namespace dlock::cli
