# What `cmake --install` and `cpack` lay out.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/suffice)
set(private_dir ${CMAKE_INSTALL_LIBDIR}/suffice)

# Compiled interfaces suit one compiler and one set of flags, so their sources are installed.
install(TARGETS suffice EXPORT suffice FILE_SET CXX_MODULES DESTINATION ${CMAKE_INSTALL_DATADIR}/suffice)
set_target_properties(suffice PROPERTIES INSTALL_RPATH $ORIGIN/suffice)

# These travel inside the package.
foreach(dependency IN LISTS small_dependencies)
  get_target_property(type ${dependency} TYPE)
  if(type STREQUAL "SHARED_LIBRARY")
    install(IMPORTED_RUNTIME_ARTIFACTS ${dependency} DESTINATION ${private_dir})
  endif()
endforeach()

install(EXPORT suffice NAMESPACE suffice:: FILE sufficeConfig.cmake DESTINATION ${package_dir}
        CXX_MODULES_DIRECTORY modules)
write_basic_package_version_file(sufficeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/sufficeConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE README.md TYPE DOC)

set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
