# Installs what find_package(tenfold) needs.
include(CMakePackageConfigHelpers)

install(TARGETS tenfold EXPORT tenfold LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/tenfold DESTINATION include)
install(FILES cmake/tenfoldConfig.cmake DESTINATION lib/cmake/tenfold)
install(EXPORT tenfold FILE tenfoldTargets.cmake NAMESPACE tenfold:: DESTINATION lib/cmake/tenfold)
write_basic_package_version_file(tenfoldConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tenfoldConfigVersion.cmake DESTINATION lib/cmake/tenfold)
