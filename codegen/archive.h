/* The runtime's sources, which each folder of stages carries for a machine without pipecc. */
#ifndef CODEGEN_ARCHIVE_H
#define CODEGEN_ARCHIVE_H

#include "codegen/emit.h"

#define ARCHIVE_FILE "runtime.tar.gz"

File runtime_archive(void);

#endif
