# Joins the Lua files into one script, in a header with its SHA-1. Comments and indentation stay
# behind.
set(script "")
set(rules ${PROJECT_SOURCE_DIR}/src/lock/shared_rules.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rules})
file(STRINGS ${rules} constants REGEX "^constexpr ")
foreach(constant IN LISTS constants)
  if(NOT constant MATCHES " (k_[a-z_]+) = ([0-9]+)(ms)?;$")
    message(FATAL_ERROR "The script cannot take this constant: ${constant}")
  endif()
  string(APPEND script "\nlocal ${CMAKE_MATCH_1} = ${CMAKE_MATCH_2}")
endforeach()
foreach(part prelude main frozen layouts history marks ticks holds holders queue inspect server renew
             release fair supersede acquire revoke freeze)
  set(path ${CMAKE_CURRENT_LIST_DIR}/${part}.lua)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(APPEND script "\n${text}")
  # Each call defines the functions anew, so it goes no further than its own.
  if(text MATCHES "function operations\\.")
    string(APPEND script "if operations[request.op] then return run() end\n")
  endif()
endforeach()
string(REGEX REPLACE "\n *--[^\n]*" "" script "${script}")
string(REGEX REPLACE "\n[ \n]+" "\n" script "${script}")
string(SHA1 script_sha1 "${script}")
file(CONFIGURE OUTPUT generated/lock_script.hpp @ONLY CONTENT [[
#pragma once
#include <string_view>
constexpr std::string_view k_script = R"lua(@script@)lua";
constexpr std::string_view k_script_sha1 = "@script_sha1@";
]])
target_include_directories(dlock_redis PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
