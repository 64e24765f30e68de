#pragma once

#include "base/duration.hpp"

#include <string>

// Messages to stderr, one line each. Control characters in them are made harmless.
namespace dlock::log {

enum class Verbosity { quiet, normal, verbose };
enum class Format { text, json };

void configure(Verbosity verbosity, Format format);
bool is_verbose();

void error(const std::string& message);   // always shown
void warning(const std::string& message); // hidden by --quiet
void detail(const std::string& message);  // shown by --verbose

// From now on a thread does the writing, so that a blocked stderr blocks no caller.
void stop_blocking();

// Waits, at most that long, until that thread has written everything.
void drain(Duration patience);

} // namespace dlock::log
