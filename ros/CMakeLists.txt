# The node itself is installed by pip, in an environment of its own (docs/robots.md).
cmake_minimum_required(VERSION 3.16)
project(robaudio NONE)
find_package(ament_cmake_core REQUIRED)

find_program(ROBAUDIO_ROS robaudio-ros)
configure_file(robaudio-ros.in robaudio-ros @ONLY)
install(PROGRAMS ${PROJECT_BINARY_DIR}/robaudio-ros DESTINATION lib/robaudio)

# The Python package's launch file, but finding the node in this package rather than on the PATH.
get_filename_component(here ${PROJECT_SOURCE_DIR} REALPATH)
get_filename_component(node ${here}/../robaudio/ros ABSOLUTE)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${node}/robaudio.launch.xml)
file(READ ${node}/robaudio.launch.xml launch)
string(REPLACE "<node " "<node pkg=\"robaudio\" " launch "${launch}")
file(WRITE ${PROJECT_BINARY_DIR}/robaudio.launch.xml "${launch}")
install(
  FILES ${PROJECT_BINARY_DIR}/robaudio.launch.xml ${node}/robaudio.yaml
  DESTINATION share/robaudio/launch
)

ament_package()
