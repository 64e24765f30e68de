# What `cmake --install` and `cpack` deliver, beside the man pages.
install(TARGETS dlock)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES man/config.toml DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

function(dlock_completion shell folder name)
  set(script ${PROJECT_BINARY_DIR}/completion.${shell})
  add_custom_command(OUTPUT ${script} DEPENDS dlock COMMAND dlock completion ${shell} > ${script})
  add_custom_target(completion-${shell} ALL DEPENDS ${script})
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
endfunction()
if(NOT CMAKE_CROSSCOMPILING AND NOT DLOCK_SANITIZE)
  dlock_completion(bash bash-completion/completions dlock)
  dlock_completion(zsh zsh/vendor-completions _dlock)
  dlock_completion(fish fish/vendor_completions.d dlock.fish)
endif()

set(CPACK_PACKAGE_CONTACT "dlock maintainers <maintainers@dlock.example>" CACHE STRING
    "The maintainer that the package names")

# Debian wants a changelog in its own format.
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${PROJECT_BINARY_DIR}/changelog "dlock (${PROJECT_VERSION}) stable; urgency=medium\n\n"
  "  * See CHANGELOG.md.\n\n -- ${CPACK_PACKAGE_CONTACT}  ${date}\n")
execute_process(COMMAND gzip -9nf ${PROJECT_BINARY_DIR}/changelog)
install(FILES CHANGELOG.md ${PROJECT_BINARY_DIR}/changelog.gz DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libssl3) # loaded at run time, for TLS and the hash filter
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "redis-server, libpq5, libzookeeper-mt2")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"dlock takes a lock in Redis, PostgreSQL, ZooKeeper, etcd, Kubernetes or a
local folder, runs a command while it renews the lease, and stops the command
before the lease can pass to anyone else. Cron and CI jobs use it to run once
across hosts.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
