/* The processes of an embedded model besides the caller's. The thread that starts them must outlive
 * them, for they die with it. They have its signals blocked, so a Ctrl-C is the caller's alone. */
#ifndef RTLIB_EMBED_CREW_H
#define RTLIB_EMBED_CREW_H

#include "rtlib/control.h"
#include "rtlib/role.h"

typedef struct {
    RtRole role;
    pid_t process;      /* 0 once it has been waited for */
    long looks_stopped; /* counted and not timed, to leave out time when all were stopped */
} RtMember;

/* Start with zeros. */
typedef struct {
    int n_members;
    RtMember *members;
    long timeout;
    double last_look;
} RtCrew;

/* Runs the stages in place->folder, with `flags`, which end with NULL. */
void rt_crew_start(RtCrew *crew, const RtPlan *plan, const RtPlace *place, int tray,
                   char *const *flags);
/* Fails if one has died, or has been stopped for too long. Returns false after rt_crew_end. */
bool rt_crew_mind(RtCrew *crew);
/* They keep nothing that needs saving, so it kills them. */
void rt_crew_end(RtCrew *crew);

#endif
