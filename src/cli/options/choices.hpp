#pragma once

#include "base/log.hpp"
#include "lock/claim.hpp"
#include "net/tls.hpp"
#include "supervise/stop_policy.hpp"

#include <array>

// The words that options take, beyond lock types and strategies.
namespace dlock::cli {

template <typename Value>
struct Word {
  std::string_view name;
  Value value;
};

inline constexpr std::array<Word<OnLost>, 3> k_on_lost{
    {{"kill", OnLost::kill}, {"term", OnLost::term}, {"continue", OnLost::carry_on}}};

inline constexpr std::array<Word<Leftovers>, 4> k_leftovers{{{"hold", Leftovers::hold},
                                                             {"wait", Leftovers::wait},
                                                             {"kill", Leftovers::kill},
                                                             {"release", Leftovers::release}}};

inline constexpr std::array<Word<Supersede>, 2> k_supersessions{
    {{"waiting", Supersede::waiting}, {"running", Supersede::running}}};

inline constexpr std::array<Word<log::Format>, 2> k_log_formats{
    {{"text", log::Format::text}, {"json", log::Format::json}}};

inline constexpr std::array<Word<net::Verify>, 3> k_tls_verifications{
    {{"full", net::Verify::full}, {"chain", net::Verify::chain}, {"none", net::Verify::none}}};

enum class StatsFormat { table, json, prometheus };
inline constexpr std::array<Word<StatsFormat>, 3> k_stats_formats{
    {{"table", StatsFormat::table},
     {"json", StatsFormat::json},
     {"prometheus", StatsFormat::prometheus}}};

} // namespace dlock::cli
