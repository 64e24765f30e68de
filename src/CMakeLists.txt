find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(spdlog REQUIRED)
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
find_path(OPENSSL_INCLUDE_DIR openssl/ssl.h REQUIRED) # headers only: it is loaded at run time
find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h REQUIRED)
if(DLOCK_STATIC)
  find_library(HIREDIS_STATIC_LIBRARY NAMES libhiredis.a hiredis NAMES_PER_DIR REQUIRED)
  set(hiredis ${HIREDIS_STATIC_LIBRARY})
else()
  find_library(HIREDIS_LIBRARY hiredis REQUIRED)
  set(hiredis ${HIREDIS_LIBRARY})
endif()

# Designated initialisers leave out the members that keep their defaults.
add_compile_options(-Wall -Wextra -Wconversion -Wsign-conversion -Wshadow -Wnon-virtual-dtor
                    -Wno-missing-field-initializers $<$<BOOL:${DLOCK_WERROR}>:-Werror>)

# One library for each folder. What it may include is what it links.
function(dlock_folder name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(name STREQUAL backend) # its folders are libraries of their own
    set(sources backend/registry.cpp)
  endif()
  add_library(dlock_${name} STATIC ${sources})
  target_include_directories(dlock_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  list(TRANSFORM ARGN PREPEND dlock_)
  target_link_libraries(dlock_${name} PUBLIC ${ARGN})
endfunction()

dlock_folder(base base)
dlock_folder(os os base)
dlock_folder(net net os)
dlock_folder(naming naming os)
dlock_folder(lock lock os)
dlock_folder(schedule schedule lock)
dlock_folder(supervise supervise lock)
dlock_folder(redis backend/redis lock net)
dlock_folder(queue backend/queue lock net)
dlock_folder(local backend/local queue)
dlock_folder(backend backend redis local)
dlock_folder(cli cli naming schedule supervise backend)

# A store whose client library is loaded at run time, so that building needs only its header.
function(dlock_optional_store name header)
  string(TOUPPER ${name} upper)
  option(DLOCK_${upper} "Build the ${name} store, if its client's header is installed" ON)
  find_path(${upper}_INCLUDE_DIR ${header} PATH_SUFFIXES postgresql)
  set(factory nullptr)
  if(DLOCK_${upper} AND ${upper}_INCLUDE_DIR)
    dlock_folder(${name} backend/${name} queue)
    target_include_directories(dlock_${name} SYSTEM PRIVATE ${${upper}_INCLUDE_DIR})
    target_link_libraries(dlock_backend PRIVATE dlock_${name})
    set(factory ${name}::open)
  else()
    message(STATUS "Building without the ${name} store, which needs ${header}")
  endif()
  target_compile_definitions(dlock_backend PRIVATE DLOCK_OPEN_${upper}=${factory})
endfunction()
dlock_optional_store(postgres libpq-fe.h)
dlock_optional_store(zookeeper zookeeper/zookeeper.h)

# spdlog and fmt are compiled in: loading them as shared libraries takes a fifth of a run.
target_include_directories(dlock_base SYSTEM PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(dlock_base PRIVATE FMT_HEADER_ONLY
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_COMPILE_DEFINITIONS>)
# Lets the compiler inline fmt's one call of ceil, for which every run would load libm.
set_source_files_properties(base/log.cpp PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O2;-fno-trapping-math>")
target_link_libraries(dlock_base PUBLIC Threads::Threads)
target_include_directories(dlock_os SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})
target_link_libraries(dlock_os PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(dlock_net SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})
target_link_libraries(dlock_naming PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(dlock_redis SYSTEM PRIVATE ${HIREDIS_INCLUDE_DIR})
target_link_libraries(dlock_redis PRIVATE ${hiredis})
target_include_directories(dlock_cli SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_link_libraries(dlock_cli PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(dlock_cli PRIVATE DLOCK_VERSION="${PROJECT_VERSION}")

include(backend/redis/lua/embed.cmake)

add_executable(dlock main.cpp)
target_link_libraries(dlock PRIVATE dlock_cli)
set_target_properties(dlock PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(DLOCK_STATIC AND NOT DLOCK_SANITIZE)
  target_link_options(dlock PRIVATE -static-libstdc++ -static-libgcc)
endif()
