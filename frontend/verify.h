/* The commands that check a folder of stages, with copies of them that watch every value. */
#ifndef FRONTEND_VERIFY_H
#define FRONTEND_VERIFY_H

#include "frontend/options.h"

/* Each returns the exit status. */
int run_with_checks(const Options *options);
int verify_folder(const Options *options);

#endif
