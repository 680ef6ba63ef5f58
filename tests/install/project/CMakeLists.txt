# A user's project, which compiles a model as part of its own build.
cmake_minimum_required(VERSION 4.4)
project(user C)
find_package(pipecc 0.2 REQUIRED)
add_custom_target(stages ALL COMMAND pipecc::pipecc ${MODEL} -o stages)
