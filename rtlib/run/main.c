/* pipecc-run: `pipecc run` for a folder of stages that was built on a machine without pipecc. */
#include <stdio.h>
#include <string.h>

#include "rtlib/launch.h"

int main(int argc, char **argv)
{
    const char *usage = "usage: pipecc-run DIR --data FILE [FLAGS]\n";
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            puts(usage);
            rt_print_run_flags();
            return 0;
        }
    }
    if (argc < 2 || argv[1][0] == '-') {
        fputs(usage, stderr);
        return 2;
    }
    return rt_launch(argv[1], argc - 2, argv + 2);
}
