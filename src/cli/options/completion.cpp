#include "cli/options/settings.hpp"
#include "cli/output/print.hpp"

namespace dlock::cli {

namespace {

template <typename Visit>
std::string each_subcommand(Visit visit) {
  std::string text;
  for (const Subcommand& subcommand : all_subcommands()) {
    text += subcommand.summary.empty() ? "" : visit(subcommand);
  }
  return text;
}

template <typename Visit>
std::string each_option(Uses uses, Visit visit) {
  std::string text;
  for (const Option& option : all_options()) {
    text += (option.uses & uses) != 0 ? visit(option) : "";
  }
  return text;
}

// "bash|zsh" as an operand lists the words that it can be.
std::string operand_words(const Subcommand& subcommand) {
  return subcommand.use == use::offline ? replace_all(subcommand.operands, "|", " ") : "";
}

std::string spellings(const Option& option) {
  return cat("--", option.name, option.letter != 0 ? cat("|-", option.letter) : "");
}

std::string for_bash() {
  const std::string names = each_subcommand([](const Subcommand& s) { return cat(s.name, " "); });
  const std::string words = each_subcommand([](const Subcommand& s) {
    return cat("    ", s.name, ") options='",
               each_option(s.use, [](const Option& o) { return cat("--", o.name, " "); }),
               "' operands='", operand_words(s), "' ;;\n");
  });
  const std::string values = each_option(~0U, [](const Option& o) {
    const std::string source = o.choices != nullptr ? cat("-W '", join(o.choices(), " "), "'")
                               : o.takes_path()     ? "-f"
                                                    : "-W ''";
    return o.value.empty() ? "" : cat("      ", spellings(o), ") values=(", source, ") ;;\n");
  });
  return cat(R"bash(_dlock() {
  local current=${COMP_WORDS[COMP_CWORD]} subcommand=run first=1 options operands values i
  if ((COMP_CWORD > 1)) && [[ " )bash",
             names, R"bash(" == *" ${COMP_WORDS[1]} "* ]]; then
    subcommand=${COMP_WORDS[1]} first=2
  fi
  case $subcommand in
)bash",
             words, R"bash(  esac
  for ((i = first; i < COMP_CWORD; i++)); do
    values=()
    case ${COMP_WORDS[i]} in
)bash",
             values, R"bash(      --) i=$((i + 1)); break ;;
      -*) ;;
      *) [[ $subcommand == run ]] && break ;;
    esac
    if ((${#values[@]})); then
      # Bash splits words at = and :, so a value can be several of them.
      [[ ${COMP_WORDS[++i]-} == = ]] && i=$((i + 1))
      while [[ ${COMP_WORDS[i + 1]-} == : ]]; do i=$((i + 2)); done
      if ((i >= COMP_CWORD)); then
        mapfile -t COMPREPLY < <(compgen "${values[@]}" -- "${current#=}")
        return
      fi
    fi
  done
  if ((i < COMP_CWORD)); then
    values=(-f)
  elif [[ $current == -* && ${COMP_WORDS[i - 1]} != -- ]]; then
    values=(-W "$options")
  elif ((COMP_CWORD == 1)); then
    values=(-W ')bash",
             names, R"bash(')
  elif [[ $subcommand == run ]]; then
    values=(-c)
  else
    values=(-W "$operands")
  fi
  mapfile -t COMPREPLY < <(compgen "${values[@]}" -- "$current")
}
complete -o filenames -F _dlock dlock
)bash");
}

std::string zsh_specification(const Option& option) {
  const std::string action = option.choices != nullptr ? cat("(", join(option.choices(), " "), ")")
                             : option.takes_path()     ? "_files"
                                                       : " ";
  const std::string help = replace_all(replace_all(option.help, "[", "\\["), "]", "\\]");
  const std::string rest =
      cat("[", help, "]", option.value.empty() ? "" : cat(":", option.value, ":", action));
  const bool has_value = !option.value.empty();
  return cat(" \\\n        ", shell_word(cat("*--", option.name, has_value ? "=" : "", rest)),
             option.letter != 0
                 ? " " + shell_word(cat("*-", option.letter, has_value ? "+" : "", rest))
                 : "");
}

std::string for_zsh() {
  const std::string names = each_subcommand([](const Subcommand& s) {
    return cat("    ", shell_word(cat(s.name, ":", s.summary)), "\n");
  });
  const std::string cases = each_subcommand([](const Subcommand& s) {
    return cat("    ", s.name, ")\n      _arguments -s -S", each_option(s.use, zsh_specification),
               " \\\n        ",
               s.takes_command() ? "'(-)1:command:_command_names -e' '*::arguments:_normal'"
                                 : cat("'1:operand:(", operand_words(s), ")'"),
               " ;;\n");
  });
  return cat("#compdef dlock\n_dlock() {\n  local subcommand=run\n  local -a subcommands=(\n",
             names, R"zsh(  )
  if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then
    _describe subcommand subcommands
    return
  elif (( ${${(@)subcommands%%:*}[(Ie)$words[2]]} )); then
    subcommand=$words[2]
    shift words
    (( CURRENT-- ))
  fi
  case $subcommand in
)zsh",
             cases, R"zsh(  esac
}
if [[ $funcstack[1] == _dlock ]]; then _dlock "$@"; else compdef _dlock dlock; fi
)zsh");
}

std::string fish_word(std::string_view text) {
  return cat("'", replace_all(replace_all(text, "\\", "\\\\"), "'", "\\'"), "'");
}

std::string for_fish() {
  const std::string names = each_subcommand([](const Subcommand& s) { return cat(" ", s.name); });
  const std::string rules = each_subcommand([](const Subcommand& s) {
    const std::string rule = cat("complete -c dlock -n '__dlock_in ", s.name, "'");
    const auto option_rule = [&rule](const Option& o) {
      const std::string value = o.choices != nullptr ? " -x -a " + fish_word(join(o.choices(), " "))
                                : o.takes_path()     ? " -r -F"
                                                     : " -x";
      return cat(rule, " -l ", o.name, o.letter != 0 ? cat(" -s ", o.letter) : "",
                 o.value.empty() ? "" : value, " -d ", fish_word(o.help), "\n");
    };
    return cat("complete -c dlock -f -n 'test (count (commandline -opc)) = 1' -a ", s.name, " -d ",
               fish_word(s.summary), "\n", each_option(s.use, option_rule),
               s.takes_command() ? "" : cat(rule, " -f -a ", fish_word(operand_words(s)), "\n"));
  });
  return cat(R"fish(function __dlock_in
    set -l words (commandline -opc)
    contains -- -- $words; and return 1
    if contains -- "$words[2]")fish",
             names, R"fish(
        test "$words[2]" = $argv[1]
    else
        test $argv[1] = run
    end
end
)fish",
             rules);
}

struct Shell {
  std::string_view name;
  std::string (*script)();
};

constexpr std::array<Shell, 3> k_shells{{{"bash", for_bash}, {"zsh", for_zsh}, {"fish", for_fish}}};

} // namespace

Exit execute_completion(const Settings& settings) {
  print(choose(k_shells, settings.operands().front()).script());
  return {};
}

} // namespace dlock::cli
