/* Prints what a run cost and how it ended, for people or for programs. */
#include <inttypes.h>
#include <string.h>

#include "sim/cli/play.h"

enum { FAILURES_SHOWN = 8, RANGES_SHOWN = 8 };

static void print_time(FILE *out, double time) {
    if (time < MILLISECOND)
        fprintf(out, "%.1f us", time / MICROSECOND);
    else if (time < SECOND)
        fprintf(out, "%.3f ms", time / MILLISECOND);
    else
        fprintf(out, "%.3f s", time / SECOND);
}

static void print_cost(FILE *out, const char *title, const struct cost *cost, double times) {
    fprintf(out, "%s\n  simulated time  ", title);
    print_time(out, (double)cost->time / times);
    fprintf(out, "\n  messages        %.0f, in %.0f frames\n", (double)cost->messages / times,
            (double)cost->frames / times);
    fprintf(out, "  bytes           %.0f, of which %.0f between hosts\n",
            (double)cost->bytes / times, (double)cost->remote_bytes / times);
    fprintf(out, "  busiest member  rank %d, %.0f messages in and out\n", cost->busiest,
            (double)cost->busiest_messages / times);
    fprintf(out, "  rank 0          %.0f messages, %.0f frames, CPU ",
            (double)cost->root_messages / times, (double)cost->root_frames / times);
    print_time(out, (double)cost->root_cpu / times);
    fputc('\n', out);
}

static void name_steps(const struct plan *plan, char *data, size_t capacity) {
    struct text text = text_in(data, capacity);
    for (int i = 0; i < plan->step_count; i++)
        text_add(&text, "%s%s", i ? " " : "", plan->steps[i].kind->name);
}

static void format_ranks(const struct rankset *ranks, int most, char *data, size_t capacity) {
    struct text text = text_in(data, capacity);
    rankset_format(ranks, most, &text);
}

/* In a large job, members whose fates were read only in part are kept apart from the others. */
static const struct failure *twin_of(const struct play *play, const struct failure *failure) {
    const char *cause = strchr(failure->message, ':');
    for (const struct failure *twin = play->failures; twin && cause; twin = twin->next) {
        const char *other = strchr(twin->message, ':');
        if (twin->call == failure->call && twin->partial != failure->partial && other &&
            !strcmp(other, cause))
            return twin;
    }
    return NULL;
}

static void print_failures(const struct play *play, FILE *out) {
    int shown = 0;
    for (const struct failure *failure = play->failures; failure; failure = failure->next) {
        const struct failure *twin = twin_of(play, failure);
        if ((twin && failure->partial) || (shown++ >= FAILURES_SHOWN && !play->plan->verbose))
            continue;
        struct rankset reporters = {.pool = play->plan->pool};
        rankset_add_all(&reporters, &failure->reporters);
        if (twin) rankset_add_all(&reporters, &twin->reporters);
        char ranks[256];
        format_ranks(&reporters, RANGES_SHOWN, ranks, sizeof ranks);
        fprintf(out, "step %d on rank%s %s:\n  %s\n", failure->call,
                rankset_count(&reporters) > 1 ? "s" : "", ranks, failure->message);
        rankset_clear(&reporters);
    }
    if (shown > FAILURES_SHOWN && !play->plan->verbose)
        fprintf(out, "and %d more reports\n", shown - FAILURES_SHOWN);
}

static void count_outcomes(const struct play *play, uint64_t *succeeded, uint64_t *failed) {
    *succeeded = *failed = 0;
    for (size_t i = 0; i < (size_t)play->calls * (size_t)play->plan->members; i++)
        if (play->outcomes[i].ended != NEVER) ++*(play->outcomes[i].status ? failed : succeeded);
}

static void report_text(const struct play *play, const char *steps, FILE *out) {
    const struct plan *plan = play->plan;
    char title[1200];
    if (!plan->cold) {
        snprintf(title, sizeof title, "wire-up of %d members", plan->members);
        print_cost(out, title, &play->wireup, 1);
        fprintf(out,
                "  idle memory     %" PRIu64 " bytes on rank 0, at most %" PRIu64 " on another\n",
                play->root_memory, play->idle_memory);
    }
    snprintf(title, sizeof title, "%s%s%s", plan->cold ? "wire-up and " : "", steps,
             plan->repeats > 1 ? ", on average" : "");
    print_cost(out, title, &play->cost, (double)plan->repeats);
    print_failures(play, out);
    uint64_t succeeded, failed;
    count_outcomes(play, &succeeded, &failed);
    if (play->violations)
        fprintf(out, "WRONG: %s\n", play->violation);
    else
        fprintf(out, "ok: %" PRIu64 " right results, %" PRIu64 " right reports\n", succeeded,
                failed);
}

struct figure {
    const char *name;
    uint64_t value;
};

enum { FIGURES = 24 };

static void list_figures(const struct play *play, struct figure *figures) {
    const struct cost *cost = &play->cost, *wireup = &play->wireup;
    uint64_t times = (uint64_t)play->plan->repeats, succeeded, failed;
    count_outcomes(play, &succeeded, &failed);
    const struct figure list[FIGURES] = {{"members", (uint64_t)play->plan->members},
                                         {"size", (uint64_t)play->plan->steps[0].size},
                                         {"seed", (uint64_t)play->plan->seed},
                                         {"time_ns", (uint64_t)cost->time / times},
                                         {"messages", cost->messages / times},
                                         {"frames", cost->frames / times},
                                         {"bytes", cost->bytes / times},
                                         {"inter_host_bytes", cost->remote_bytes / times},
                                         {"busiest_rank", (uint64_t)cost->busiest},
                                         {"busiest_messages", cost->busiest_messages / times},
                                         {"root_messages", cost->root_messages / times},
                                         {"root_frames", cost->root_frames / times},
                                         {"root_cpu_ns", cost->root_cpu / times},
                                         {"wireup_time_ns", (uint64_t)wireup->time},
                                         {"wireup_frames", wireup->frames},
                                         {"wireup_bytes", wireup->bytes},
                                         {"wireup_root_frames", wireup->root_frames},
                                         {"wireup_root_cpu_ns", wireup->root_cpu},
                                         {"idle_memory", play->idle_memory},
                                         {"root_memory", play->root_memory},
                                         {"peak_memory", play->peak_memory},
                                         {"succeeded", succeeded},
                                         {"failed", failed},
                                         {"violations", (uint64_t)play->violations}};
    memcpy(figures, list, sizeof list);
}

static void print_string(FILE *out, const char *text) {
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            fprintf(out, "\\u%04x", *at);
        else
            fputc(*at, out);
    fputc('"', out);
}

static void report_json(const struct play *play, const char *steps, const struct figure *figures,
                        FILE *out) {
    fprintf(out, "{\"operation\":\"%s\"", steps);
    for (int i = 0; i < FIGURES; i++)
        fprintf(out, ",\"%s\":%" PRIu64, figures[i].name, figures[i].value);
    fprintf(out, ",\"digest\":\"%016" PRIx64 "\",\"violation\":", play->digest);
    print_string(out, play->violation);
    fputs(",\"reports\":[", out);
    for (const struct failure *failure = play->failures; failure; failure = failure->next) {
        fprintf(out, "%s{\"step\":%d,\"status\":%d,\"members\":%d,\"message\":",
                failure == play->failures ? "" : ",", failure->call, failure->status,
                rankset_count(&failure->reporters));
        print_string(out, failure->message);
        fputc('}', out);
    }
    fputs("]}\n", out);
}

void report(const struct play *play, FILE *out) {
    char steps[1024];
    struct figure figures[FIGURES];
    name_steps(play->plan, steps, sizeof steps);
    list_figures(play, figures);
    if (play->plan->format == FORMAT_TEXT) report_text(play, steps, out);
    if (play->plan->format == FORMAT_JSON) report_json(play, steps, figures, out);
    if (play->plan->format != FORMAT_CSV) return;
    fputs("operation", out);
    for (int i = 0; i < FIGURES; i++) fprintf(out, ",%s", figures[i].name);
    fprintf(out, "\n%s", steps);
    for (int i = 0; i < FIGURES; i++) fprintf(out, ",%" PRIu64, figures[i].value);
    fputc('\n', out);
}
