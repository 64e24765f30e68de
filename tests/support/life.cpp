// A job that appends signs of life to a log:
//
//   life LOG LABEL MILLISECONDS [WORD...]
//
// Each line is "LABEL TOKEN SLOT NANOSECONDS PID NAME". The words:
//
//   tree        a child and a double-forked daemon, which both ignore TERM, sign too
//   orphan      the same, but the double-forked process stays in the session
//   leave       the command signs once and exits, without waiting for those two
//   stubborn    the command ignores TERM too
//   quiet       each signs only first and last
//   undumpable  all are hidden from their own user by a /proc with hidepid

#include <fcntl.h>
#include <sys/prctl.h>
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
    dprintf(log, "%s %s %s %lld %d %s\n", label, variable("DLOCK_TOKEN"), variable("DLOCK_SLOT"),
            time, getpid(), variable("DLOCK_NAME"));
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
  if (has("undumpable") && prctl(PR_SET_DUMPABLE, 0) != 0) {
    return 2;
  }
  const bool has_company = has("tree") || has("orphan");
  if (has("stubborn") || has_company) {
    std::signal(SIGTERM, SIG_IGN);
  }
  if (has_company && fork() == 0) {
    if (fork() == 0 && ((has("tree") && setsid() < 0) || fork() != 0)) {
      _exit(0);
    }
    live(log, argv[2], end, pause);
    _exit(0);
  }
  if (has_company && !has("stubborn")) {
    std::signal(SIGTERM, SIG_DFL);
  }
  if (has("leave")) {
    live(log, argv[2], 0, 0);
    return 0;
  }
  live(log, argv[2], end, pause);
  close(company[1]);
  char none = 0;
  return static_cast<int>(read(company[0], &none, 1));
}
