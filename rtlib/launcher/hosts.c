/* Reads a host file, in the form of either Open MPI or MPICH, and deals the processes out. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rtlib/launcher/launcher.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define SPACES " \t\r\n"

typedef struct {
    char name[256];
    long slots; /* 0 if the file does not say */
} Host;

static bool read_slots(const char *text, Host *host)
{
    char *end;
    host->slots = strtol(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && host->slots >= 1 &&
           host->slots <= RT_MAX_PROCESSES;
}

/* Leaves the name empty if the line is. */
static bool read_host(char *line, Host *host)
{
    line[strcspn(line, "#")] = '\0';
    char *name = strtok(line, SPACES), *more = strtok(NULL, SPACES);
    if (!name)
        return true;
    char *colon = strchr(name, ':');
    if (colon)
        *colon = '\0';
    if (!*name || *name == '-' || strchr(name, ',') || strlen(name) >= sizeof host->name)
        return false;
    memcpy(host->name, name, strlen(name) + 1);
    if (colon)
        return !more && read_slots(colon + 1, host);
    return !more || (strncmp(more, "slots=", strlen("slots=")) == 0 &&
                     read_slots(more + strlen("slots="), host) && !strtok(NULL, SPACES));
}

/* Returns how many there are, or 0 having said what is wrong. */
static int read_hosts(const char *path, Host *hosts)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return rt_complain("%s: cannot read it: %m", path);
    int count = 0, number = 0;
    bool sound = true;
    char *line = NULL;
    for (size_t room = 0; sound && count < RT_MAX_PROCESSES && getline(&line, &room, file) >= 0;) {
        number++;
        bool marked = number == 1 && strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0;
        sound = read_host(line + marked * strlen(BYTE_ORDER_MARK), &hosts[count]);
        count += hosts[count].name[0] != '\0';
    }
    free(line);
    fclose(file);
    if (!sound)
        return rt_complain("%s:%d: a line needs HOST, HOST:N or HOST slots=N", path, number);
    return count ? count : rt_complain("%s: it names no host", path);
}

/* Hosts fill in order, which keeps neighbours in the pipeline together. Those that state no slots
 * share evenly what the others have no room for. */
static bool deal(const char *path, const Host *hosts, int n_hosts, int n_processes, FILE *list)
{
    long stated = 0, n_open = 0;
    for (int i = 0; i < n_hosts; i++) {
        stated += hosts[i].slots;
        n_open += hosts[i].slots == 0;
    }
    if (stated < n_processes && n_open == 0)
        return rt_complain("%s: the plan has %d processes, but these hosts have slots for %ld",
                           path, n_processes, stated);
    long left = n_processes, spare = stated < n_processes ? n_processes - stated : 0;
    for (int i = 0; i < n_hosts; i++) {
        long count = hosts[i].slots < left ? hosts[i].slots : left;
        if (hosts[i].slots == 0 && n_open > 0) {
            count = (spare + n_open - 1) / n_open;
            spare -= count;
            n_open--;
        }
        if (count > 0)
            fprintf(list, "%s%s:%ld", left < n_processes ? "," : "", hosts[i].name, count);
        left -= count;
    }
    return true;
}

char *rt_place_on_hosts(const char *path, int n_processes)
{
    Host *hosts = calloc(RT_MAX_PROCESSES, sizeof *hosts);
    char *text = NULL;
    size_t length;
    FILE *list = hosts ? open_memstream(&text, &length) : NULL;
    if (!list) {
        rt_complain("out of memory");
        exit(1);
    }
    int n_hosts = read_hosts(path, hosts);
    bool placed = n_hosts > 0 && deal(path, hosts, n_hosts, n_processes, list);
    fclose(list);
    free(hosts);
    if (placed)
        return text;
    free(text);
    return NULL;
}
