/* convene-sim(1) */
#include <unistd.h>

#include "sim/cli/play.h"

static const char usage[] =
    "usage: convene-sim OPERATION... --members N [OPTION]...\n"
    "Runs the operations in turn on a simulated cluster, and checks every result and report.\n"
    "\n"
    "OPERATION is barrier, bcast, gather, scatter, allgather, allreduce, alltoall, bcast_into,\n"
    "allgather_into, allreduce_into, split, fence, neighbours, shrink, get, receive, call or\n"
    "submit, perhaps with\n"
    "  :size=BYTES :uneven :root=RANK :on=RANKS :reverse :algorithm=NAME :fanout=N\n"
    "  :timeout=TIME :overlap\n"
    "\n"
    "  -n, --members N      how many members\n"
    "      --size BYTES     of each member's block (64)\n"
    "      --uneven         blocks vary from 0 to twice that size\n"
    "      --seed S         the same seed gives the same run (1)\n"
    "      --fault FAULT    see below; may be repeated\n"
    "      --set KEY=VALUE  a setting of every member: convene-settings(7)\n"
    "      --model NAME     ethernet (default), rdma or loopback\n"
    "      --per-host N     members on each host (1)\n"
    "      --wireup HOW     resolver (default) or root\n"
    "      --sim KEY=VALUE  latency, bandwidth, cpu, local_latency, local_cpu, copy, wake,\n"
    "                       connect, cores, placement, jitter, completions, reset_every,\n"
    "                       conditions, buffer, local, shared_latency, shared_cpu, shared_copy\n"
    "      --warmup N       rounds without faults before the measured one (1)\n"
    "      --repeat N       run the operations N times over, and report the mean (1)\n"
    "      --cold           begin at the open, without waiting for wire-up\n"
    "      --close WHEN     together (default), eager, or failure\n"
    "      --format NAME    text (default), json or csv\n"
    "      --trace FILE     write a timeline for Perfetto\n"
    "  -v, --verbose        print the members' logs and every report\n"
    "  -h, --help           print this\n"
    "      --version        print the version\n"
    "\n"
    "FAULT is KIND:RANKS, perhaps with :at=TIME :step=N :for=TIME, such as crash:5:at=40us\n"
    "  crash, restart, poweroff, pause, absent, late, leave, reset, cancel, detach, abort,\n"
    "  partition[:to=RANKS], cut[:to=RANKS], firewall[:to=RANKS], slow[:by=TIME],\n"
    "  nomem[:nth=N], mismatch[:other=kind|root|algorithm|fanout]\n"
    "\n"
    "Exits 0 if every member got the right result or the right report, 1 if not, 2 on an error.\n";

static int run(const struct plan *plan, convene_error *error) {
    struct play play = {.plan = plan,
                        .progress = isatty(STDERR_FILENO) && !plan->verbose ? stderr : NULL,
                        .log = plan->verbose ? stderr : NULL};
    int status = play_run(&play, error);
    if (!status) report(&play, stdout);
    if (!status && play.violations && plan->format == FORMAT_CSV)
        fprintf(stderr, "convene-sim: %s\n", play.violation);
    play_free(&play);
    return status ? 2 : play.violations > 0;
}

int main(int argc, char **argv) {
    static struct plan plan;
    convene_error error;
    int code = 0;
    if (plan_parse(&plan, argc, argv, &error))
        code = 2;
    else if (plan.wants_help)
        fputs(usage, stdout);
    else if (plan.wants_version)
        printf("convene-sim %s\n", convene_version());
    else
        code = run(&plan, &error);
    plan_free(&plan);
    if (code == 2) fprintf(stderr, "convene-sim: %s\nTry convene-sim --help.\n", error.text);
    if (fflush(stdout) == 0) return code;
    perror("convene-sim: cannot write the report");
    return 2;
}
