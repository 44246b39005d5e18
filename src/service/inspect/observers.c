/* Answers observers. Those who ask about the same member share an inspection, and only a few
 * inspections run for them at once. */
#include <stdio.h>

#include "link/observer.h"
#include "service/inspect/inspect.h"

enum { OBSERVATIONS_MOST = 4 };

struct observation {
    struct observation *prev, *next;
    convene_context *context;
    struct inspection *inspection;
    int count;
    convene_channel *channels[OBSERVERS_MOST];
};

static void refuse(convene_context *context, convene_channel *channel, int status,
                   const char *text) {
    convene_slice body = {0};
    slice_copy(context_pool(context), text, strlen(text), &body);
    observer_answer(channel, status, &body);
    slice_drop(&body);
}

static void end(struct observation *observation, int status, const convene_slice *document) {
    DL_DELETE(observation->context->inspections.observations, observation);
    for (int i = 0; i < observation->count; i++) {
        if (document)
            observer_answer(observation->channels[i], CONVENE_OK, document);
        else
            refuse(observation->context, observation->channels[i], status,
                   convene_strerror(status));
    }
    pool_free(observation);
}

static void on_document(void *arg, convene_slice *document) { end(arg, CONVENE_ENOMEM, document); }

/* Returns NULL if there are too many, or if memory runs out. */
static struct observation *observation_for(convene_context *context, int rank) {
    struct observation *observation;
    int count = 0;
    DL_FOREACH (context->inspections.observations, observation) {
        if (observation->inspection->chosen == rank && observation->count < OBSERVERS_MOST)
            return observation;
        count++;
    }
    if (count >= OBSERVATIONS_MOST) return NULL;
    observation = pool_zalloc(context_pool(context), sizeof *observation);
    if (!observation) return NULL;
    observation->context = context;
    observation->inspection = inspection_start(context, rank, on_document, observation);
    if (!observation->inspection) {
        pool_free(observation);
        return NULL;
    }
    DL_APPEND(context->inspections.observations, observation);
    return observation;
}

void observers_on_question(convene_context *context, convene_channel *channel, int rank) {
    if (rank >= context->settings.size) {
        char text[80];
        snprintf(text, sizeof text, "the job has no rank %d: its size is %d", rank,
                 context->settings.size);
        refuse(context, channel, CONVENE_EINVAL, text);
        return;
    }
    struct observation *observation = observation_for(context, rank);
    if (observation)
        observation->channels[observation->count++] = channel;
    else
        refuse(context, channel, CONVENE_ELIMIT, "it is busy with other observers");
}

void observers_close(convene_context *context) {
    for (struct observation *observation; (observation = context->inspections.observations);) {
        inspection_free(observation->inspection);
        end(observation, CONVENE_ECLOSED, NULL);
    }
}
