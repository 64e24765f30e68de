#pragma once

#include "cli/options/subcommands.hpp"

// What a user is told who has mistyped a word, or brought it along from another tool. Nothing is
// ever done on a guess.
namespace dlock::cli {

std::string see_help(const Subcommand& subcommand);

Error unknown_option(std::string_view word, const Subcommand& subcommand);

// Each of these throws a usage Error if it finds what it is named after.
void refuse_single_dash(std::string_view word);
void refuse_option_as_value(const Option& option, std::string_view value, bool is_own_word);
void refuse_subcommand_as_command(std::string_view program); // of a run that has no name

// A further cure for a program that was not found, or nothing.
std::string other_meaning_of(const std::string& program);

} // namespace dlock::cli
