# What `cmake --install` and CPack deliver.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/poold)

# The libraries are static, so their private parts are installed with them.
function(poold_install part)
  foreach(target ${ARGN})
    string(REPLACE poold_ "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  endforeach()
  install(TARGETS ${ARGN} EXPORT ${part} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${part} NAMESPACE poold:: FILE poold-${part}.cmake DESTINATION ${package_dir})
endfunction()

poold_install(spec poold_spec)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/core/include/ TYPE INCLUDE)
if(TARGET poold_core)
  poold_install(core poold_core poold_kernels)
endif()
if(TARGET poold_client)
  poold_install(client poold_client poold_codec poold_proto)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/include/ TYPE INCLUDE)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/poold ${PROJECT_SOURCE_DIR}/proto/inference
          DESTINATION ${CMAKE_INSTALL_DATADIR}/poold/proto)
endif()
foreach(program poold poolctl)
  if(TARGET ${program})
    # Libraries outside the system's directories, such as conda-forge's, must still be found.
    set_target_properties(${program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${program})
  endif()
endforeach()

write_basic_package_version_file(poold-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES poold-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/poold-config-version.cmake
        DESTINATION ${package_dir})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The poold maintainers")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_PACKAGE_DESCRIPTION "The poold server, poolctl, and the C++ client and core libraries.")
# Only programs that link the libraries need these.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libabsl-dev, libgrpc++-dev, libhwy-dev, libprotobuf-dev, \
libssl-dev, libtbb-dev, protobuf-compiler-grpc")
include(CPack)
