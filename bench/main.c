/* convene-bench reads its options, and prints a row of figures for each size. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "measure.h"
#include "member.h"

enum { EXIT_USAGE = 2, SIZES_MAX = 64, SECONDS_MAX = 3600 };
enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON };

struct options {
    enum operation operation;
    size_t sizes[SIZES_MAX];
    int size_count;
    enum format format;
    struct effort effort;
    convene_config *config;
};

static const char usage[] =
    "usage: convene-bench OPERATION [OPTION]...\n"
    "Times an operation among the members of a job. Start it under any launcher:\n"
    "    convene-run -n 4 convene-bench allgather\n"
    "\n"
    "OPERATION is barrier, bcast, gather, scatter, allgather, uneven, allreduce, alltoall,\n"
    "bcast_into, allgather_into, allreduce_into, pingpong, fence or call.\n"
    "  --sizes LIST      bytes in a block, with k, m or g (default 0,64,1k,16k,64k)\n"
    "  --seconds TIME    roughly how long to time each size (default 0.5)\n"
    "  --iterations N    time exactly N operations of each size instead\n"
    "  --format FORMAT   table (default), csv or json\n"
    "  --set KEY=VALUE   a setting of convene-settings(7); may be repeated\n"
    "  --help            print this\n"
    "  --version         print the version\n";

static __attribute__((noreturn)) void refuse(const char *problem, const char *text) {
    char shown[256];
    error_printable(shown, sizeof shown, text, strlen(text));
    fprintf(stderr, "convene-bench: %s%s\nTry convene-bench --help.\n", problem, shown);
    _Exit(EXIT_USAGE);
}

/* Returns where the size ends, or NULL if there is none of at most 1g. */
static const char *parse_size(const char *text, size_t *size) {
    static const char units[] = "kmg";
    if (!isdigit((unsigned char)*text)) return NULL;
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (number > (KIB * MIB) >> shift) return NULL;
    *size = (size_t)number << shift;
    return unit ? end + 1 : end;
}

static void parse_sizes(struct options *options, const char *list) {
    options->size_count = 0;
    for (const char *at = list;; at++) {
        if (options->size_count == SIZES_MAX) refuse("--sizes takes at most 64 sizes: ", list);
        at = parse_size(at, &options->sizes[options->size_count++]);
        if (!at || (*at && *at != ','))
            refuse("--sizes takes a list like 0,1k,64k, each at most 1g, not ", list);
        if (!*at) return;
    }
}

static double parse_seconds(const char *text) {
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds > 0 && seconds <= SECONDS_MAX))
        refuse("--seconds takes a number above 0 and up to 3600, not ", text);
    return seconds;
}

static int parse_iterations(const char *text) {
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > ITERATIONS_MAX)
        refuse("--iterations takes a number from 1 to 1000000, not ", text);
    return (int)count;
}

static enum format parse_format(const char *text) {
    if (strcmp(text, "table") == 0) return FORMAT_TABLE;
    if (strcmp(text, "csv") == 0) return FORMAT_CSV;
    if (strcmp(text, "json") == 0) return FORMAT_JSON;
    refuse("--format takes table, csv or json, not ", text);
}

static void parse_setting(convene_config *config, char *text) {
    convene_error error;
    char *equals = strchr(text, '=');
    if (!equals) refuse("--set takes KEY=VALUE, not ", text);
    *equals = '\0';
    if (convene_config_set(config, text, equals + 1, &error) != CONVENE_OK) refuse("", error.text);
}

static void flush_output(void) {
    if (fflush(stdout) != 0 || ferror(stdout)) die("cannot write: %s", strerror(errno));
}

/* Returns false if an option has done all there is to do. */
static bool parse_options(struct options *options, int argc, char **argv) {
    static const struct option known[] = {
        {"sizes", required_argument, NULL, 's'},      {"seconds", required_argument, NULL, 't'},
        {"iterations", required_argument, NULL, 'i'}, {"format", required_argument, NULL, 'f'},
        {"set", required_argument, NULL, 'S'},        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},          {NULL, 0, NULL, 0}};
    parse_sizes(options, "0,64,1k,16k,64k");
    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        switch (option) {
        case 's': parse_sizes(options, optarg); break;
        case 't': options->effort.seconds = parse_seconds(optarg); break;
        case 'i': options->effort.least = options->effort.most = parse_iterations(optarg); break;
        case 'f': options->format = parse_format(optarg); break;
        case 'S': parse_setting(options->config, optarg); break;
        case 'h': fputs(usage, stdout); return false;
        case 'V': printf("convene-bench %s\n", convene_version()); return false;
        case ':': refuse("a value must follow ", argv[optind - 1]);
        default:
            if (optopt) refuse("unknown option ", (char[]){'-', (char)optopt, '\0'});
            refuse("unknown option ", argv[optind - 1]);
        }
    }
    if (optind == argc) refuse("name an operation", "");
    if (!operation_find(argv[optind], &options->operation))
        refuse("unknown operation ", argv[optind]);
    if (optind + 1 < argc) refuse("unexpected argument ", argv[optind + 1]);
    if (options->operation == OPERATION_BARRIER) parse_sizes(options, "0");
    return true;
}

static void print_head(enum format format, const struct cell *cell) {
    const char *name = operation_name(cell->operation);
    switch (format) {
    case FORMAT_TABLE:
        printf("# convene %s: %s, %d member%s, times in microseconds\n", convene_version(), name,
               cell->members, cell->members == 1 ? "" : "s");
        printf("%10s %10s %11s %11s %11s %11s %11s\n", "bytes", "iterations", "median", "p99",
               "mean", "min", "max");
        break;
    case FORMAT_CSV:
        puts("operation,members,bytes,iterations,median_us,p99_us,mean_us,min_us,max_us");
        break;
    case FORMAT_JSON:
        printf("{\"version\": \"%s\", \"operation\": \"%s\", \"members\": %d, \"results\": [\n",
               convene_version(), name, cell->members);
        break;
    }
}

static void print_row(enum format format, const struct cell *cell, struct timing t, bool last) {
    switch (format) {
    case FORMAT_TABLE:
        printf("%10zu %10d %11.2f %11.2f %11.2f %11.2f %11.2f\n", cell->size, t.iterations,
               t.median, t.p99, t.mean, t.min, t.max);
        break;
    case FORMAT_CSV:
        printf("%s,%d,%zu,%d,%.2f,%.2f,%.2f,%.2f,%.2f\n", operation_name(cell->operation),
               cell->members, cell->size, t.iterations, t.median, t.p99, t.mean, t.min, t.max);
        break;
    case FORMAT_JSON:
        printf("  {\"bytes\": %zu, \"iterations\": %d, \"median_us\": %.2f, \"p99_us\": %.2f, "
               "\"mean_us\": %.2f, \"min_us\": %.2f, \"max_us\": %.2f}%s\n",
               cell->size, t.iterations, t.median, t.p99, t.mean, t.min, t.max,
               last ? "\n]}" : ",");
        break;
    }
}

static void run(const struct options *options) {
    convene_group *world = member_open(options->config);
    struct cell cell = {options->operation, 0, convene_rank(world), convene_size(world)};
    for (int i = 0; i < options->size_count; i++) {
        cell.size = options->sizes[i];
        struct timing timing = measure(&cell, &options->effort);
        if (cell.rank != 0) continue;
        if (i == 0) print_head(options->format, &cell);
        print_row(options->format, &cell, timing, i + 1 == options->size_count);
        flush_output();
    }
    member_close();
}

int main(int argc, char **argv) {
    struct options options = {.effort = {.seconds = 0.5, .least = 10, .most = 100000},
                              .config = convene_config_new()};
    convene_error error;
    if (!options.config) die("no memory");
    if (convene_config_from_env(options.config, &error) != CONVENE_OK) refuse("", error.text);
    if (parse_options(&options, argc, argv)) run(&options);
    flush_output();
    convene_config_free(options.config);
    return EXIT_SUCCESS;
}
