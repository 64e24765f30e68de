# Nothing here is part of a plain build: `cmake --build build --target tests`.
find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(STATUS "Catch2 is missing, so there is no target 'tests'")
  return()
endif()

# The tests' own code need not be fast, and compiles in a third of the time.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -O0 -U_FORTIFY_SOURCE)

add_library(catch_main INTERFACE)
target_include_directories(catch_main INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(catch_main INTERFACE Catch2::Catch2WithMain dlock_cli)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit ${unit_sources} fuzz/targets.cpp)
file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.cpp)
add_executable(conformance ${conformance_sources})
target_link_libraries(unit PRIVATE catch_main)
target_link_libraries(conformance PRIVATE catch_main)

add_executable(life support/life.cpp)
add_executable(stopwatch bench/stopwatch.cpp)
add_executable(life-static support/life.cpp) # for roots without a C library
foreach(helper life stopwatch life-static)
  # They stand for ordinary programs, whatever dlock is built with.
  set_target_properties(${helper} PROPERTIES COMPILE_OPTIONS -O2 LINK_OPTIONS LINKER:--as-needed)
endforeach()
target_link_options(life-static PRIVATE -static-pie)

add_custom_target(tests DEPENDS dlock unit conformance life life-static stopwatch)

if(DLOCK_SANITIZE MATCHES fuzzer)
  add_executable(fuzz fuzz/main.cpp fuzz/targets.cpp)
  target_include_directories(fuzz PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(fuzz PRIVATE dlock_cli)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
