# Makes one script for each operation from the Lua files, in a header with their SHA-1s. Redis defines
# a script's functions anew on every call, so each has only those that it can reach. Those that it
# reaches only through seldom() are defined when that is first called.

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
# the start of a line. So one pass from the end keeps the roots, and what anything kept has named.
function(dlock_reachable_lua result unreached roots rest kept)
  set(left "")
  while(ON)
    string(FIND "${rest}" "\nlocal function " start REVERSE)
    string(FIND "${rest}" "\nfunction " member_start REVERSE)
    if(member_start GREATER start)
      set(start ${member_start})
    elseif(start EQUAL -1)
      break()
    endif()
    string(SUBSTRING "${rest}" ${start} -1 block)
    string(SUBSTRING "${rest}" 0 ${start} rest)
    string(FIND "${block}\n" "\nend\n" end)
    math(EXPR end "${end} + 4")
    string(SUBSTRING "${block}" ${end} -1 after)
    string(SUBSTRING "${block}" 0 ${end} block)
    string(PREPEND kept "${after}")
    string(REGEX MATCH "function ([a-z_.]+)" head "${block}")
    set(name ${CMAKE_MATCH_1})
    if(name MATCHES "^(${roots})$" OR kept MATCHES "[^a-z_.']${name}[^a-z_0-9]")
      string(PREPEND kept "${block}")
    else()
      string(PREPEND left "${block}")
    endif()
  endwhile()
  set(${result} "${rest}${kept}" PARENT_SCOPE)
  set(${unreached} "${left}" PARENT_SCOPE)
endfunction()

function(dlock_lua_script result operation whole)
  dlock_reachable_lua(usual others "operations.${operation}|layouts.exclusive.*" "${whole}" "")
  string(REGEX MATCHALL "seldom\\(\\)\\.[a-z_]+" entries "${usual}")
  list(REMOVE_DUPLICATES entries)
  list(TRANSFORM entries REPLACE ".*\\.(.*)" "\\1 = \\1,")
  list(JOIN entries " " entries)
  string(REPLACE "seldom()." "" others "${others}")
  dlock_reachable_lua(seldom others "layouts.*" "${others}" "\nreturn { ${entries} }")
  string(REPLACE "--[[seldom]]" "${seldom}" script "${usual}")
  string(REGEX REPLACE "\n[ \n]+" "\n" script "${script}")
  set(${result} "${script}" PARENT_SCOPE)
endfunction()

dlock_read_lua(prelude prelude main)
dlock_read_lua(rules frozen layouts history marks ticks holds holders queue granting offers inspect server
               renew release fair supersede acquire revoke freeze)
# In a function of their own, from which the prelude's names are quicker to reach.
set(whole "${prelude}\ndo (function()${rules}\n define_seldom = function()--[[seldom]] end end)() end\nreturn run()")

set(shared_rules ${PROJECT_SOURCE_DIR}/src/lock/shared_rules.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_rules})
file(STRINGS ${shared_rules} constants REGEX "^constexpr ")
foreach(constant IN LISTS constants)
  if(NOT constant MATCHES " (k_[a-z_]+) = ([0-9]+)(ms)?;$")
    message(FATAL_ERROR "The scripts cannot take this constant: ${constant}")
  endif()
  string(REGEX REPLACE "${CMAKE_MATCH_1}([^a-z_])" "${CMAKE_MATCH_2}\\1" whole "${whole}")
endforeach()

set(texts "")
set(scripts "")
string(REGEX MATCHALL "\nfunction operations\\.[a-z_]+" operations "${rules}")
list(TRANSFORM operations REPLACE ".*\\." "")
foreach(operation IN LISTS operations)
  dlock_lua_script(script ${operation} "${whole}")
  string(SHA1 sha1 "${script}")
  string(APPEND texts "constexpr char k_${operation}_script[] = R\"lua(${script})lua\";\n")
  string(APPEND scripts "  {\"${operation}\", \"${sha1}\", k_${operation}_script},\n")
endforeach()
file(CONFIGURE OUTPUT generated/lock_scripts.hpp @ONLY CONTENT [[
#pragma once
#include <string_view>
struct LockScript {
  std::string_view operation, sha1, text;
};
@texts@
constexpr LockScript k_scripts[] = {
@scripts@};
]])
target_include_directories(dlock_redis PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
