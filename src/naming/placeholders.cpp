#include "naming/placeholders.hpp"

#include "base/error.hpp"
#include "os/account.hpp"
#include "os/clock.hpp"
#include "os/host.hpp"

#include <algorithm>
#include <array>

namespace dlock::naming {

namespace {

// Env files, secrets and Windows leave blanks and line ends around a value on some hosts only.
Value required(std::string_view text, std::string why_missing) {
  text = trim(text);
  return text.empty() ? Value{.missing = std::move(why_missing)} : Value{std::string(text)};
}

Value positional(size_t index, const Job& job) {
  if (job.words.empty()) {
    return {.missing = "there is no command here"};
  }
  if (job.is_shell_text && index > 0 && job.words.size() == 1) {
    return {.missing = "-c was given no argument after its text"};
  }
  return {std::string(index < job.words.size() ? trim(job.words[index]) : "")};
}

Value all_arguments(std::string_view /*parameter*/, const Job& job) {
  if (job.words.size() < 2) {
    return positional(1, job);
  }
  Strings words;
  std::transform(job.words.begin() + 1, job.words.end(), std::back_inserter(words),
                 [](const std::string& word) { return shell_word(trim(word)); });
  return {join(words, " ")};
}

Value option(std::string_view name, const Job& job) {
  std::optional<std::string_view> found;
  for (size_t i = 1; i < job.words.size() && job.words[i] != "--"; ++i) {
    auto [word, value] = cut(job.words[i], "=");
    if (word != name) {
      continue;
    }
    // In "--id --force", the value was forgotten; "-5" may well be one.
    if (!value && i + 1 < job.words.size() && !job.words[i + 1].starts_with("--")) {
      value = job.words[++i];
    }
    value = trim(value.value_or(""));
    if (found && found != value) {
      throw Error(Fault::usage, "the command has that option twice, with different values");
    }
    found = value;
  }
  return required(found.value_or(""), "the command has no value for that option");
}

bool is_wholly_quoted(std::string_view text) {
  return (text.starts_with('"') || text.starts_with('\'')) &&
         text.find(text.front(), 1) == text.size() - 1;
}

Value variable(std::string_view name, const Job& /*job*/) {
  Value value = required(os::environment_variable(std::string(name)).value_or(""),
                         "that variable is unset or empty");
  // A shell would have removed them, and so other hosts may lack them.
  if (is_wholly_quoted(value.text)) {
    throw Error(Fault::usage, "the variable's value is in quotes, as an env file or a secret can "
                              "leave it; set it without them");
  }
  return value;
}

Value date(std::string_view format, const Job& job) {
  if (!format.empty() && !replace_all(format, "%%", "").contains('%')) {
    throw Error(Fault::usage, "that format has no %, so it would never change; write it as for "
                              "date(1), as in %Y%m%d, and in a crontab with \\%");
  }
  return required(os::format_utc(job.time, format.empty() ? "%Y-%m-%d" : std::string(format)),
                  "that format gives no text, or too much");
}

template <std::string (*fact)()>
Value host_fact(std::string_view /*parameter*/, const Job& /*job*/) {
  return {std::string(trim(fact()))};
}

enum class Parameter { none, optional, required };

struct Source {
  std::string_view name;
  Parameter parameter;
  Value (*read)(std::string_view parameter, const Job&);
};

constexpr std::array<Source, 6> k_sources{{
    {"@", Parameter::none, all_arguments},
    {"env", Parameter::required, variable},
    {"date", Parameter::optional, date},
    {"host", Parameter::none, host_fact<os::host_name>},
    {"user", Parameter::none, host_fact<os::user_name>},
    {"cwd", Parameter::none, host_fact<os::working_directory>},
}};

Value read_source(std::string_view source, const Job& job) {
  if (const auto index = to_integer(source); index && !source.starts_with('-')) {
    return positional(static_cast<size_t>(*index), job);
  }
  if (source.starts_with('-') && source.find_first_not_of('-') != std::string_view::npos) {
    return option(source, job);
  }
  const auto [name, text] = cut(source, ":");
  const std::string_view parameter = trim(text.value_or(""));
  const auto* row = std::ranges::find(k_sources, to_lower(trim(name)), &Source::name);
  if (row == k_sources.end() ||
      row->parameter == (parameter.empty() ? Parameter::required : Parameter::none)) {
    throw Error(Fault::usage, "unknown placeholder; use <0>, <1>, <@>, <--option>, <env:NAME>, "
                              "<host>, <user>, <cwd> or <date>, and << for a literal <");
  }
  return row->read(parameter, job);
}

} // namespace

Value look_up(std::string_view source, const Job& job) {
  const auto [head, path] = cut(source, ".");
  // Dots in a date format are text, not a path.
  if (!path || to_lower(head).starts_with("date")) {
    return read_source(source, job);
  }
  const Value document = read_source(head, job);
  if (document.text.empty()) {
    return required("", document.missing.empty() ? "there is no such argument" : document.missing);
  }
  return required(job.documents.value_at(document.text, split(*path, '.')),
                  "the JSON has no value at that path");
}

} // namespace dlock::naming
