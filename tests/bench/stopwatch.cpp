// Times commands with less overhead than a script could.
//
//   stopwatch each RUNS -- COMMAND... [';' COMMAND...]...
//     runs the commands in turn, and prints "INDEX NANOSECONDS EXIT_STATUS" for each run
//   stopwatch loops COUNT MILLISECONDS -- COMMAND...
//     repeats the command in COUNT parallel loops for that long

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Words = std::vector<char*>;

pid_t start(const Words& words) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t pid = 0;
  if (posix_spawn(&pid, words[0], &actions, nullptr, words.data(), environ) != 0) {
    std::perror(words[0]);
    _exit(2);
  }
  posix_spawn_file_actions_destroy(&actions);
  return pid;
}

int time_each(long runs, const std::vector<Words>& commands) {
  for (long run = 0; run < runs; ++run) {
    for (size_t turn = 0; turn < commands.size(); ++turn) {
      const size_t index = (turn + static_cast<size_t>(run)) % commands.size();
      const auto began = Clock::now();
      int status = 0;
      waitpid(start(commands[index]), &status, 0);
      std::printf("%zu %ld %d\n", index, (Clock::now() - began).count(), WEXITSTATUS(status));
    }
  }
  return 0;
}

int run_loops(long count, std::chrono::milliseconds span, const Words& command) {
  for (long loop = 0; loop < count; ++loop) {
    start(command);
  }
  const auto end = Clock::now() + span;
  bool failed = false;
  for (int status = 0; wait(&status) > 0;) {
    failed = failed || status != 0;
    if (Clock::now() < end) {
      start(command);
    }
  }
  return failed ? 1 : 0;
}

} // namespace

int main(int argc, char** argv) {
  const bool each = argc > 4 && std::string(argv[1]) == "each";
  if (!each && argc < 6) {
    return 2;
  }
  std::vector<Words> commands(1);
  for (int i = each ? 4 : 5; i <= argc; ++i) {
    const bool ends = i == argc || std::string(argv[i]) == ";";
    commands.back().push_back(ends ? nullptr : argv[i]);
    if (ends && i < argc) {
      commands.emplace_back();
    }
  }
  const long count = std::strtol(argv[2], nullptr, 10);
  return each ? time_each(count, commands)
              : run_loops(count, std::chrono::milliseconds(std::strtol(argv[3], nullptr, 10)),
                          commands[0]);
}
