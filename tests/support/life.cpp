// A job that appends signs of life to a log:
//
//   life LOG LABEL MILLISECONDS [tree] [stubborn] [quiet]
//
// Each line is "LABEL TOKEN SLOT NANOSECONDS PID". With `tree`, a child and a double-forked daemon
// that both ignore TERM do the same. `stubborn` ignores TERM too; `quiet` signs only first and
// last.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace {

constexpr long long k_millisecond = 1'000'000;

long long nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 * k_millisecond + time.tv_nsec;
}

const char* variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "-1";
}

void live(int log, const char* label, long long end, long long pause) {
  // A quiet job signs twice, however late it starts.
  for (bool must_go_on = pause > 0;; must_go_on = false) {
    const long long time = nanoseconds();
    dprintf(log, "%s %s %s %lld %d\n", label, variable("DLOCK_TOKEN"), variable("DLOCK_SLOT"), time,
            getpid());
    if (time >= end && !must_go_on) {
      return;
    }
    usleep(static_cast<useconds_t>(std::clamp(end - time, 0LL, pause) / 1000 + 1));
  }
}

} // namespace

int main(int argc, char** argv) {
  const auto has = [&](const char* word) {
    for (int i = 4; i < argc; ++i) {
      if (std::strcmp(argv[i], word) == 0) {
        return true;
      }
    }
    return false;
  };
  if (argc < 4) {
    return 2;
  }
  const int log = open(argv[1], O_WRONLY | O_APPEND | O_CREAT, 0666);
  const long long span = std::strtoll(argv[3], nullptr, 10) * k_millisecond;
  const long long pause = has("quiet") || span == 0 ? span : 4 * k_millisecond;
  const long long end = nanoseconds() + span;
  // So that the end of dlock's stderr means the end of dlock's own processes.
  close(STDERR_FILENO);
  int company[2]; // NOLINT(*-avoid-c-arrays)
  if (log < 0 || pipe(company) != 0) {
    return 2;
  }
  if (has("stubborn") || has("tree")) {
    std::signal(SIGTERM, SIG_IGN);
  }
  if (has("tree") && fork() == 0) {
    if (fork() == 0 && (setsid() < 0 || fork() != 0)) {
      _exit(0);
    }
    live(log, argv[2], end, pause);
    _exit(0);
  }
  if (has("tree") && !has("stubborn")) {
    std::signal(SIGTERM, SIG_DFL);
  }
  live(log, argv[2], end, pause);
  close(company[1]);
  char none = 0;
  return static_cast<int>(read(company[0], &none, 1));
}
