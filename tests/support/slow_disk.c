/* Preloaded, it holds up every fsync until the file that SLOW_DISK_GATE names exists. */
#include <stdlib.h>
#include <unistd.h>

int fsync(int fd)
{
    const char *gate = getenv("SLOW_DISK_GATE");
    while (gate && access(gate, F_OK) != 0)
        usleep(1000);
    return fdatasync(fd);
}
