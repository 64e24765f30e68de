find_program(LOWDOWN lowdown)
find_program(GZIP gzip)
if(NOT LOWDOWN OR NOT GZIP)
  message(STATUS "lowdown or gzip is missing, so the man pages are not built")
  return()
endif()

string(TIMESTAMP today "%Y-%m-%d" UTC) # follows SOURCE_DATE_EPOCH
file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.md)
foreach(page ${pages})
  string(REGEX MATCH "^(.*)\\.([0-9])\\.md$" matched ${page})
  set(built ${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
  add_custom_command(OUTPUT ${built}.gz DEPENDS ${page} VERBATIM
    COMMAND ${LOWDOWN} -s -tman --out-no-smarty -M title=${CMAKE_MATCH_1} -M section=${CMAKE_MATCH_2}
            -M date=${today} -M "source=dlock ${PROJECT_VERSION}" -o ${built} ${CMAKE_CURRENT_SOURCE_DIR}/${page}
    COMMAND ${GZIP} -9nf ${built})
  install(FILES ${built}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man${CMAKE_MATCH_2})
  list(APPEND outputs ${built}.gz)
endforeach()
add_custom_target(man ALL DEPENDS ${outputs})
