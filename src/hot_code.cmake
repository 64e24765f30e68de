# A run is so short that mapping its pages costs more than executing them. So what usual runs touch
# lies together, as scripts/hot-code has listed it, and apart from the large libraries.

set(list ${CMAKE_CURRENT_SOURCE_DIR}/hot_code.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${list})
file(STRINGS ${list} names)
set(code "")
set(constants "")
set(other_processors "")
foreach(name IN LISTS names)
  if(name MATCHES "^(.*)-\\*$")
    string(APPEND code "*${CMAKE_MATCH_1}-evex*(.text*) *${CMAKE_MATCH_1}-avx512*(.text*) *${CMAKE_MATCH_1}-sse4.o(.text*)\n")
    string(APPEND other_processors "*${CMAKE_MATCH_1}-avx*-erms.o(.text*) *${CMAKE_MATCH_1}-avx2.o(.text*)\n")
  elseif(name MATCHES ":")
    string(APPEND code "*${name}(.text .text.sse*)\n")
    string(APPEND constants "*${name}(.rodata*)\n")
  else()
    string(APPEND code "*(.text.${name}*)\n")
    string(APPEND constants "*(.rodata.${name}*)\n")
  endif()
endforeach()

foreach(kind data bss)
  set(cold_${kind} "")
  foreach(library crypto ssl pq zookeeper_mt)
    string(APPEND cold_${kind} "*lib${library}.a:*(.${kind} .${kind}.[!r]*) ")
  endforeach()
endforeach()

# OpenSSL examines the processor when it is first used, too, and in a virtual machine that is slow.
set(script ${CMAKE_CURRENT_BINARY_DIR}/hot_code.ld)
file(CONFIGURE OUTPUT ${script} @ONLY CONTENT [[
SECTIONS {
  .text.hot : { *crt*.o(.text) *(.text.startup .text.startup.*) @code@ @other_processors@ }
  /DISCARD/ : { *libcrypto.a:*x86_64cpuid*(.init) }
} INSERT BEFORE .text;
SECTIONS {
  .rodata.hot : {
    @constants@
    *libdlock*:*(.rodata._ZTV* .rodata._ZN5dlock*k_* .rodata.str1.* .rodata.cst* .rodata.CSWTCH* .rodata)
    *libstdc++.a:*(.rodata*) *libc.a:*(.rodata.str* .rodata.cst*) *libc.a:C-ctype.o(.rodata)
  }
} INSERT BEFORE .rodata;
SECTIONS { .data.cold : { @cold_data@ } } INSERT AFTER .data;
SECTIONS { .bss.cold : { @cold_bss@ } } INSERT AFTER .bss;
]])
check_linker_flag(CXX "LINKER:-T,${script}" CAN_ORDER_CODE)
if(CAN_ORDER_CODE)
  target_link_options(dlock PRIVATE LINKER:-T,${script})
  set_property(TARGET dlock APPEND PROPERTY LINK_DEPENDS ${script})
endif()
