/* pipecc-run: `pipecc run` for a folder of stages that was built on a machine without pipecc. */
#include <stdio.h>

#include "rtlib/launch.h"

int main(int argc, char **argv)
{
    const char *command = "pipecc-run DIR";
    if (rt_answer_help(command, argc, argv))
        return 0;
    if (argc < 2 || argv[1][0] == '-') {
        fprintf(stderr, RT_RUN_USAGE, command);
        return 2;
    }
    return rt_launch(argv[1], argc - 2, argv + 2);
}
