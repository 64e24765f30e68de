#pragma once

#include "base/choice.hpp"
#include "base/duration.hpp"
#include "cli/options/command_line.hpp"
#include "cli/options/configuration.hpp"

namespace dlock::cli {

// The options in force: flags over the environment over the configuration files.
// Every reader throws a usage Error that says where the wrong value came from.
class Settings {
public:
  enum class Source { command_line, environment, file };

  struct Layer {
    Source source;
    std::string path; // of a file
    Values values;
  };

  explicit Settings(CommandLine line);

  const Subcommand& subcommand() const { return *m_line.subcommand; }
  const Strings& operands() const { return m_line.operands; }
  std::span<char*> argv() const { return m_line.argv; }

  // Strongest first.
  const std::vector<Layer>& layers() const { return m_layers; }
  const Layer* layer_of(OptionName name) const;

  bool has(OptionName name) const { return layer_of(name) != nullptr; }
  bool flag(OptionName name) const { return text(name).value_or("false") != "false"; }
  std::optional<std::string> text(OptionName name) const;
  Strings all(OptionName name) const;
  std::optional<Duration> duration(OptionName name) const;
  std::optional<int> integer(OptionName name, int least, int most) const;

  // What `read` gives, with the option named in any Error that it throws.
  template <typename Read>
  decltype(auto) about(OptionName name, const Read& read) const try {
    return read();
  } catch (const Error& error) {
    throw complaint(name, error.what());
  }

  template <typename Table>
  const auto& choice(OptionName name, const Table& table, std::string_view otherwise) const {
    return about(name, [&]() -> auto& {
      return choose(table, text(name).value_or(std::string(otherwise)));
    });
  }

  // "--lease: REASON", or wherever else the value was given.
  Error complaint(OptionName name, const std::string& reason) const;

  bool is_typed(OptionName name) const { return m_line.options.contains(name); }

  // Throws if both are on the command line.
  void exclude(OptionName one, OptionName other) const;

  std::string prefix() const { return std::string(trim(text("prefix").value_or("lock:"))); }

private:
  void add_files();
  bool add_file(const std::string& path);
  void configure_logging() const;

  CommandLine m_line;
  std::vector<Layer> m_layers;
};

} // namespace dlock::cli
