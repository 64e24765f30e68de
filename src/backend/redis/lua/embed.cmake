# Makes one script for each operation from the Lua files, in a header with their SHA-1s. Redis defines
# a script's functions anew on every call, so each has only those that it can reach.

function(dlock_read_lua result)
  set(joined "")
  foreach(part ${ARGN})
    set(path ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${part}.lua)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} text)
    string(APPEND joined "\n${text}")
  endforeach()
  string(REGEX REPLACE "\n *--[^\n]*" "" joined "${joined}")
  set(${result} "${joined}" PARENT_SCOPE)
endfunction()

# A function is defined before its uses, and from "local function" or "function" to "end", both at
# the start of a line. So one pass from the end finds those that nothing kept has named.
function(dlock_reachable_lua result operation rest)
  set(kept "")
  while(ON)
    string(FIND "${rest}" "\nlocal function " start REVERSE)
    string(FIND "${rest}" "\nfunction operations." operation_start REVERSE)
    if(operation_start GREATER start)
      set(start ${operation_start})
    elseif(start EQUAL -1)
      break()
    endif()
    string(SUBSTRING "${rest}" ${start} -1 block)
    string(SUBSTRING "${rest}" 0 ${start} rest)
    string(FIND "${block}" "\nend\n" end)
    math(EXPR end "${end} + 4")
    string(SUBSTRING "${block}" ${end} -1 after)
    string(SUBSTRING "${block}" 0 ${end} block)
    string(PREPEND kept "${after}")
    string(REGEX MATCH "function ([a-z_.]+)" head "${block}")
    set(name ${CMAKE_MATCH_1})
    # A mention that is no use only keeps a function too many.
    string(FIND "${kept}" "${name}(" called)
    string(FIND "${kept}" " ${name}\n" assigned)
    string(FIND "${kept}" "(${name}" passed)
    if(name STREQUAL operations.${operation} OR NOT "${called}${assigned}${passed}" STREQUAL -1-1-1)
      string(PREPEND kept "${block}")
    endif()
  endwhile()
  set(${result} "${rest}${kept}" PARENT_SCOPE)
endfunction()

dlock_read_lua(prelude prelude main)
dlock_read_lua(rules frozen layouts history marks ticks holds holders queue granting offers inspect server
               renew release fair supersede acquire revoke freeze)
# In a function of their own, from which the prelude's names are quicker to reach.
set(whole "${prelude}\ndo (function()${rules}\n end)() end\nreturn run()")

set(shared_rules ${PROJECT_SOURCE_DIR}/src/lock/shared_rules.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_rules})
file(STRINGS ${shared_rules} constants REGEX "^constexpr ")
foreach(constant IN LISTS constants)
  if(NOT constant MATCHES " (k_[a-z_]+) = ([0-9]+)(ms)?;$")
    message(FATAL_ERROR "The scripts cannot take this constant: ${constant}")
  endif()
  string(REGEX REPLACE "${CMAKE_MATCH_1}([^a-z_])" "${CMAKE_MATCH_2}\\1" whole "${whole}")
endforeach()

set(scripts "")
string(REGEX MATCHALL "\nfunction operations\\.[a-z_]+" operations "${rules}")
list(TRANSFORM operations REPLACE ".*\\." "")
foreach(operation IN LISTS operations)
  dlock_reachable_lua(script ${operation} "${whole}")
  string(REGEX REPLACE "\n[ \n]+" "\n" script "${script}")
  string(SHA1 sha1 "${script}")
  string(APPEND scripts "  {\"${operation}\", \"${sha1}\", R\"lua(${script})lua\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/lock_scripts.hpp @ONLY CONTENT [[
#pragma once
#include <string_view>
struct LockScript {
  std::string_view operation, sha1, text;
};
constexpr LockScript k_scripts[] = {
@scripts@};
]])
target_include_directories(dlock_redis PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
