/* Sending an alarm up the group's tree, in rounds, until some superior hears it. */
#include "engine/inquiry.h"

/* Each round goes to eight times as many superiors as the one before. */
enum { ALARM_ROUNDS = 3, SILENT_MOST = 128 };

static void send_alarm(struct inquiry *inquiry, struct link *link) {
    const struct verdict *own = ruling_find(inquiry->context, &inquiry->docket);
    bool carries = own && !docket_is_shrink(&inquiry->docket);
    struct writer body = {.pool = context_pool(inquiry->context)};
    write_docket(&body, &inquiry->docket);
    write_u8(&body, inquiry->is_final);
    write_u64(&body, inquiry->ballot);
    write_rankset(&body, &inquiry->members);
    write_u8(&body, carries);
    if (carries) write_verdict(&body, own);
    if (link_send(link, LANE_CONTROL, MESSAGE_ALARM, &body) != CONVENE_OK) return;
    rankset_add(&inquiry->alarm.told, link->rank);
    loop_log(&inquiry->context->loop, CONVENE_LOG_DEBUG, "asking rank %d for a roll call",
             link->rank);
    link_probe(link);
}

/* A sum that changes whenever a superior acknowledges something. */
static uint64_t acknowledged(const struct inquiry *inquiry) {
    uint64_t sum = 0;
    RANKSET_EACH (rank, &inquiry->alarm.told)
        sum += link_find(&inquiry->context->wireup.links, rank)->streams[LANE_CONTROL].acknowledged;
    return sum;
}

/* One that is known to be silent is told too, but not waited for. */
bool alarm_escalate(struct inquiry *inquiry) {
    convene_context *context = inquiry->context;
    struct wireup *wireup = &context->wireup;
    struct lineage lineage = span_lineage(rankset_index(&inquiry->members, context->settings.rank),
                                          rankset_count(&inquiry->members));
    int hopeful = 0;
    int silent = 0;
    while (inquiry->alarm.rounds < ALARM_ROUNDS && hopeful < 1 << 3 * inquiry->alarm.rounds &&
           silent < SILENT_MOST && !wireup_is_cut_off(wireup)) {
        int position = span_superior(&lineage, inquiry->alarm.next_superior++);
        if (position < 0) break;
        int rank = rankset_nth(&inquiry->members, position);
        if (rankset_has(&wireup->roster.gone, rank) || rankset_has(&inquiry->alarm.told, rank))
            continue;
        struct link *link = wireup_link(wireup, rank);
        if (!link) continue;
        if (link->is_blamed || link_silence(link) >= sweep_patience(context))
            silent++;
        else
            hopeful++;
        send_alarm(inquiry, link);
    }
    inquiry->alarm.rounds++;
    inquiry->alarm.acknowledged = acknowledged(inquiry);
    return hopeful;
}

/* To be heard from is not enough: across a one-way cut, it does not hear. */
bool alarm_is_heard(const struct inquiry *inquiry) {
    bool some_hear = acknowledged(inquiry) != inquiry->alarm.acknowledged;
    RANKSET_EACH (rank, &inquiry->alarm.told) {
        const struct link *link = link_find(&inquiry->context->wireup.links, rank);
        if (link_is_open(link) && link_is_flushed(link, LANE_CONTROL)) return true;
        if (link_is_open(link) && !link->asked_at && some_hear) return true;
    }
    return false;
}

bool alarm_is_stranded(const struct inquiry *inquiry) {
    RANKSET_EACH (rank, &inquiry->alarm.told)
        if (!rankset_has(&inquiry->context->wireup.roster.gone, rank)) return false;
    return true;
}

void alarm_reset(struct alarm *alarm) {
    rankset_clear(&alarm->told);
    alarm->next_superior = alarm->rounds = 0;
}
