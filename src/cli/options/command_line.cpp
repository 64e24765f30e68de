#include "cli/options/command_line.hpp"

#include "cli/options/hints.hpp"
#include "net/url.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>

namespace dlock::cli {

namespace {

bool may_name(std::string_view word, const Option& option) {
  if (word.starts_with("--")) {
    return cut(word.substr(2), "=").before == option.name;
  }
  return option.letter != 0 && word.starts_with('-') && word.contains(option.letter);
}

// Defining an option costs more than parsing it, so only those that the line may name are defined.
std::vector<std::pair<const Option*, CLI::Option*>>
define_options(CLI::App& app, const Subcommand& subcommand, const Strings& words) {
  std::vector<std::pair<const Option*, CLI::Option*>> defined;
  for (const Option& option : all_options()) {
    if ((option.uses & subcommand.use) == 0 ||
        std::ranges::none_of(words,
                             [&](const std::string& word) { return may_name(word, option); })) {
      continue;
    }
    const std::string names =
        cat(option.letter != 0 ? cat("-", option.letter, ",") : "", "--", option.name);
    CLI::Option* const handle =
        option.value.empty() ? app.add_flag(names)->disable_flag_override() : app.add_option(names);
    defined.emplace_back(&option, handle->take_all());
  }
  return defined;
}

Strings values_of(const Option& option, const CLI::Option& handle, std::span<char*> given) {
  Strings values = handle.results();
  for (std::string& value : values) {
    std::erase(value, '\0');
    refuse_option_as_value(option, value, std::ranges::contains(given, std::string_view(value)));
  }
  return values;
}

void wipe_passwords(const Strings& urls, std::span<char*> words) {
  for (const std::string& url : urls) {
    for (char* const word : words) {
      const std::string_view text = word;
      for (const std::string_view secret : text.ends_with(url)
                                               ? secrets_in(text.substr(text.size() - url.size()))
                                               : std::vector<std::string_view>()) {
        std::fill_n(word + (secret.data() - word), secret.size(), '*');
      }
    }
  }
}

// Returns the words that are not options.
Strings parse_options(CommandLine& line, std::span<char*> given) {
  Strings reversed(given.rbegin(), given.rend());
  // CLI11 would take the word after "--prefix=" for its value. No argument can hold a NUL.
  for (std::string& word : reversed) {
    word.append(word.starts_with("--") && word.ends_with('=') ? 1 : 0, '\0');
  }
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  if (line.subcommand->takes_command()) {
    app.prefix_command();
  }
  const auto defined = define_options(app, *line.subcommand, reversed);
  try {
    app.parse(std::move(reversed));
  } catch (const CLI::ParseError& error) {
    const auto lacks_value = [&](const auto& entry) {
      return !entry.first->value.empty() && may_name(given.back(), *entry.first);
    };
    const auto last = std::ranges::find_if(defined, lacks_value);
    throw Error(Fault::usage, cat(last != defined.end() ? cat("--", last->first->name,
                                                              " needs its ", last->first->value)
                                                        : error.what(),
                                  see_help(*line.subcommand)));
  }
  Strings rest = app.remaining();
  for (std::string& word : rest) {
    std::erase(word, '\0');
  }
  const auto program =
      std::ranges::find_if(rest, [](auto& word) { return !word.starts_with('-'); });
  const bool has_command = line.subcommand->takes_command() && program != rest.end();
  given = given.first(given.size() - (has_command ? static_cast<size_t>(rest.end() - program) : 0));
  std::ranges::for_each(given, refuse_single_dash);
  for (const auto& [option, handle] : defined) {
    if (handle->count() > 0) {
      line.options[option->name] = values_of(*option, *handle, given);
    }
  }
  if (has_command && line.subcommand->use == use::run && !line.options.contains("name") &&
      !line.options.contains("command")) {
    refuse_subcommand_as_command(*program);
  }
  return rest;
}

} // namespace

CommandLine CommandLine::parse(std::span<char*> argv) {
  const auto subcommands = all_subcommands();
  CommandLine line{.subcommand = &subcommands.front(), .argv = argv};
  std::span<char*> given = argv.subspan(argv.empty() ? 0 : 1);
  if (!given.empty() && std::string_view(given[0]) == "help") {
    line.options["help"] = {"true"};
    given = given.subspan(1);
  }
  const auto named =
      std::ranges::find(subcommands, given.empty() ? "" : given[0], &Subcommand::name);
  if (named != subcommands.end()) {
    line.subcommand = &*named;
    given = given.subspan(1);
  }
  const Subcommand& subcommand = *line.subcommand;

  // What follows "--" needs no parsing, and can be very long.
  const auto separator = std::ranges::find(given, std::string_view("--"));
  Strings words = parse_options(line, {given.begin(), separator});
  words.insert(words.end(), separator, given.end());
  bool options_ended = false;
  for (std::string& word : words) {
    if (!options_ended && word.size() > 1 && word.starts_with('-')) {
      if (word != "--") {
        throw unknown_option(word, subcommand);
      }
      options_ended = true;
    } else {
      options_ended = options_ended || subcommand.takes_command();
      line.operands.push_back(std::move(word));
    }
  }
  if (const auto urls = line.options.find("url"); urls != line.options.end()) {
    wipe_passwords(urls->second, given);
  }
  const size_t count = line.operands.size();
  if (!line.options.contains("help") &&
      (count < subcommand.least_operands || count > subcommand.most_operands)) {
    throw Error(Fault::usage, cat(subcommand.name, " takes ",
                                  subcommand.operands.empty() ? "no operand" : subcommand.operands,
                                  see_help(subcommand)));
  }
  return line;
}

} // namespace dlock::cli
