find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(spdlog REQUIRED)
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
find_path(OPENSSL_INCLUDE_DIR openssl/ssl.h REQUIRED)
find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h REQUIRED)
find_path(BEAST_INCLUDE_DIR boost/beast/http/parser.hpp REQUIRED)
find_path(UNISTRING_INCLUDE_DIR unictype.h REQUIRED)

function(dlock_link folder)
  foreach(name ${ARGN})
    if(DLOCK_STATIC)
      set(archive lib${name}.a)
    endif()
    find_library(DLOCK_LIBRARY_${name} NAMES ${archive} ${name} NAMES_PER_DIR REQUIRED)
    target_link_libraries(dlock_${folder} PRIVATE ${DLOCK_LIBRARY_${name}})
  endforeach()
endfunction()

# For what os::Library otherwise loads at run time.
function(dlock_import folder)
  if(DLOCK_SELF_CONTAINED)
    dlock_link(${folder} ${ARGN})
  endif()
endfunction()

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
  if(TARGET dlock_os AND NOT name STREQUAL os AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(dlock_${name} REUSE_FROM dlock_os)
  endif()
endfunction()

dlock_folder(base base)
dlock_folder(os os base)
# Reading these takes half of a build.
target_precompile_headers(dlock_os PRIVATE <algorithm> <array> <chrono> <functional> <map> <memory>
                          <optional> <set> <span> <stdexcept> <string> <variant> <vector>)
dlock_folder(net net os)
dlock_folder(naming naming os)
dlock_folder(lock lock os)
dlock_folder(schedule schedule lock)
dlock_folder(supervise supervise lock)
dlock_folder(redis backend/redis lock net)
dlock_folder(queue backend/queue lock net)
dlock_folder(local backend/local queue)
dlock_folder(web backend/web queue)
dlock_folder(etcd backend/etcd web)
dlock_folder(kubernetes backend/kubernetes web)
dlock_folder(backend backend redis local etcd kubernetes)
dlock_folder(cli cli naming schedule supervise backend)

# A store whose client library is imported, so that a default build needs only its header.
function(dlock_optional_store name header)
  string(TOUPPER ${name} upper)
  option(DLOCK_${upper} "Build the ${name} store, if its client's header is installed" ON)
  find_path(${upper}_INCLUDE_DIR ${header} PATH_SUFFIXES postgresql)
  set(factory nullptr)
  if(DLOCK_${upper} AND ${upper}_INCLUDE_DIR)
    dlock_folder(${name} backend/${name} queue)
    target_include_directories(dlock_${name} SYSTEM PRIVATE ${${upper}_INCLUDE_DIR})
    dlock_import(${name} ${ARGN})
    target_link_libraries(dlock_backend PRIVATE dlock_${name})
    set(factory ${name}::open)
  else()
    message(STATUS "Building without the ${name} store, which needs ${header}")
  endif()
  target_compile_definitions(dlock_backend PRIVATE DLOCK_OPEN_${upper}=${factory})
endfunction()
dlock_optional_store(postgres libpq-fe.h pq pgcommon_shlib pgport_shlib ssl crypto)
dlock_optional_store(zookeeper zookeeper/zookeeper.h zookeeper_mt)

# spdlog and fmt are compiled in: loading them as shared libraries takes a fifth of a run.
target_include_directories(dlock_base SYSTEM PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(dlock_base PRIVATE FMT_HEADER_ONLY
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_COMPILE_DEFINITIONS>)
# Lets the compiler inline fmt's one call of ceil, for which every run would load libm.
set_source_files_properties(base/log.cpp PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O2;-fno-trapping-math>")
# The inner loops of every record.
set_source_files_properties(base/text.cpp base/fields.cpp PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O2>")
target_link_libraries(dlock_base PUBLIC Threads::Threads)
target_include_directories(dlock_base SYSTEM PRIVATE ${UNISTRING_INCLUDE_DIR})
dlock_link(base unistring)
dlock_import(os crypto)
dlock_import(net ssl crypto)
target_include_directories(dlock_os SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR})
target_link_libraries(dlock_os PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(dlock_net SYSTEM PRIVATE ${OPENSSL_INCLUDE_DIR} ${BEAST_INCLUDE_DIR})
target_include_directories(dlock_etcd SYSTEM PRIVATE ${BEAST_INCLUDE_DIR})
target_link_libraries(dlock_web PUBLIC nlohmann_json::nlohmann_json)
target_link_libraries(dlock_naming PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(dlock_redis SYSTEM PRIVATE ${HIREDIS_INCLUDE_DIR})
dlock_link(redis hiredis)
target_include_directories(dlock_cli SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_link_libraries(dlock_cli PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
set_property(SOURCE cli/options/help.cpp PROPERTY COMPILE_DEFINITIONS DLOCK_VERSION="${PROJECT_VERSION}"
             DLOCK_COMMIT="${DLOCK_COMMIT}" DLOCK_LIBRARIES="${DLOCK_LIBRARIES}")

include(backend/redis/lua/embed.cmake)

add_executable(dlock main.cpp)
target_link_libraries(dlock PRIVATE dlock_cli)
set_target_properties(dlock PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(DLOCK_SELF_CONTAINED)
  target_link_options(dlock_os INTERFACE LINKER:--wrap=dlopen,--wrap=getpwuid_r)
  # Registering the unwind tables reads them all at each start. The start-up code skips these two
  # when they are undefined, and an exception then searches the linker's sorted index.
  target_link_options(dlock PRIVATE
    LINKER:--eh-frame-hdr,--wrap=__register_frame_info,--wrap=__deregister_frame_info)
endif()
if(DLOCK_STATIC AND NOT DLOCK_SANITIZE)
  target_link_options(dlock PRIVATE -static-libstdc++ -static-libgcc)
endif()
if(NOT DLOCK_SANITIZE)
  include(hot_code.cmake)
endif()
