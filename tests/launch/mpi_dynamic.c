/* usage: mpi_dynamic spawn|names|sessions
 * Processes that find each other after the start. Each prints what it has become. */
#include <mpi.h>
#include <string.h>

#include "check.h"

static int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static int count_all(MPI_Comm comm) {
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

/* On an intercommunicator, the sum counts the other side. */
static void meet(const char *role, MPI_Comm others) {
    int *program, is_set;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &is_set);
    CHECK(is_set);
    printf("%s %d of program %d meets %d\n", role, rank_in(MPI_COMM_WORLD), *program,
           count_all(others));
    MPI_Comm_disconnect(&others);
}

static void spawn(char *program) {
    MPI_Comm children;
    MPI_Comm_spawn_multiple(2, (char *[]){program, program},
                            (char **[]){(char *[]){"only child", NULL}, (char *[]){"twin", NULL}},
                            (int[]){1, 2}, (MPI_Info[]){MPI_INFO_NULL, MPI_INFO_NULL}, 0,
                            MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    meet("parent", children);
}

static void names(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    int is_server = rank_in(MPI_COMM_WORLD) == 1;
    if (is_server) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("ocean", MPI_INFO_NULL, port);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_server) {
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
        MPI_Unpublish_name("ocean", MPI_INFO_NULL, port);
    } else {
        MPI_Lookup_name("ocean", MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    }
    meet(is_server ? "server" : "client", other);
}

#ifdef MPI_SESSION_NULL
static void have_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    printf("%d in a session of %d\n", rank_in(comm), count_all(comm));
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}
#endif

int main(int argc, char **argv) {
    CHECK(argc == 2);
#ifdef MPI_SESSION_NULL
    if (!strcmp(argv[1], "sessions")) {
        have_session();
        return 0;
    }
#endif
    MPI_Init(&argc, &argv);
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    if (parents != MPI_COMM_NULL)
        meet(argv[1], parents);
    else if (!strcmp(argv[1], "spawn"))
        spawn(argv[0]);
    else
        names();
    MPI_Finalize();
    return 0;
}
