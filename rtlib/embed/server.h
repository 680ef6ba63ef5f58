/* What each process of an embedded model does with the caller's requests. Rank 0 is in the caller's
 * process, and passes them on to the others. */
#ifndef RTLIB_EMBED_SERVER_H
#define RTLIB_EMBED_SERVER_H

#include "rtlib/embed/tray.h"
#include "rtlib/executor.h"
#include "rtlib/files.h"

/* The descriptors that the other processes start with. */
enum { RT_RUN_DESCRIPTOR = 3, RT_TRAY_DESCRIPTOR };

typedef enum { RT_ASK_LOAD, RT_ASK_SAVE, RT_ASK_STEP, RT_ASK_PREDICT } RtAsk;

typedef struct {
    RtAsk ask;
    int64_t rows;
    double rate;
    int64_t tray_bytes; /* 0 if the tray has nothing for it */
    RtPath path;        /* absolute; "" loads the initial weights */
} RtRequest;

/* A request's arrays are the plan's inputs and then its outputs. */
static inline int rt_array_count(const RtPlan *plan)
{
    return plan->n_inputs + plan->n_outputs;
}

/* Start with only `process` set. */
typedef struct {
    RtProcess *process;
    RtData data;
    RtExecutor *executor; /* stays open for as long as requests are for its task */
    bool owes_update;
    float loss; /* of the latest step */
} RtServer;

/* Every process calls it together. If it returns false, rt_objection says why, and neither the
 * weights nor the optimizer have changed. */
bool rt_server_answer(RtServer *server, const RtRequest *request, void **arrays);
/* Call it after each answer. It does what the caller need not wait for: a step's update. */
void rt_server_catch_up(RtServer *server);
void rt_server_close(RtServer *server);

/* The life of each process but rank 0, which ends it. */
[[noreturn]] void rt_serve(RtProcess *process);

#endif
