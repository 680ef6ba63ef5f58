/* The one place that holds pipecc's version. CMake reads it from here. */
#ifndef RTLIB_VERSION_H
#define RTLIB_VERSION_H

#define PIPECC_VERSION "0.2.0"

#endif
