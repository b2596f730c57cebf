# libFuzzer programs. The fuzz preset instruments everything that they link.
function(poold_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

poold_fuzzer(npy poold_npy)
poold_fuzzer(plan poold::core poold_test_cases)
poold_fuzzer(codec poold_codec)
