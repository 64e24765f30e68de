#include "base/log.hpp"
#include "cli/options/help.hpp"
#include "cli/options/settings.hpp"
#include "cli/output/print.hpp"
#include "os/signals.hpp"

#include <cstdlib>

namespace {

using namespace dlock;

cli::Exit dispatch(std::span<char*> argv) {
  os::reserve_standard_streams();
  cli::CommandLine line = cli::CommandLine::parse(argv);
  const cli::Subcommand& subcommand = *line.subcommand;
  if (line.options.contains("help") || line.options.contains("version")) {
    const std::string text =
        line.options.contains("help") ? cli::help_text(subcommand) : cli::version_text();
    cli::print(subcommand.use == cli::use::function ? cli::as_shell_output(text) : text);
    return {};
  }
  return subcommand.execute(cli::Settings(std::move(line)));
}

} // namespace

int main(int argc, char** argv) {
  cli::Exit exit;
  try {
    exit = dispatch({argv, static_cast<size_t>(argc)});
  } catch (const std::exception& error) {
    exit = cli::conclude(RunResult::failure(error), 0);
  }
  log::drain(200ms);
  if (exit.signal != 0) {
    os::die_by(exit.signal);
  }
  std::_Exit(exit.code); // nothing is buffered, and destructors would only touch more pages
}
