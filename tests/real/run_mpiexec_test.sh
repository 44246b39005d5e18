#!/usr/bin/env bash
# Checks that convene-run does what scripts for mpirun, mpiexec and torchrun expect.
# shellcheck disable=SC2016,SC2317
# shellcheck source=tests/launch/support.sh
source tests/launch/support.sh
MEMBER=$BUILD/tests/launch/member

programs_form_one_job() {
    expect_status 0 convene-run -n 1 "$MEMBER" : -np 2 sh -c 'echo "second $("$0")"' "$MEMBER"
    assert_lines '0 of 3' 'second '{1,2}' of 3'
    expect_status 0 convene-run -- echo a : b
    assert_lines 'a : b'
    expect_status 127 convene-run true : no-such-program
    assert_report "rank 1 on $HOST cannot run no-such-program"
}

each_program_has_its_variables_and_folder() {
    local show=(sh -c 'echo "$CONVENE_RANK,$A,$B,$C,$D,$(pwd)"')
    expect_status 0 convene-run -env A 'a b' -genv B b -x C=c -wdir "$SCRATCH" "${show[@]}" : \
        "${show[@]}" : -x C=other -env D=d -wdir / "${show[@]}"
    assert_lines "0,a b,b,c,,$SCRATCH" "1,,b,c,,$SCRATCH" '2,,b,other,d,/'
    expect_status 125 convene-run true : -wdir "$SCRATCH/none" true
    assert_report "cannot enter $SCRATCH/none"
}

options_of_other_launchers() {
    expect_status 0 convene-run --oversubscribe --allow-run-as-root -n2 --mca btl self,tcp \
        -prepend-rank printenv OMPI_MCA_btl
    assert_lines '['{0,1}'] self,tcp'
    expect_status 0 convene-run -v --tag-output sh -c 'echo a; echo b >&2'
    assert_lines "$HOST 0" '[1,0]<stdout>:a' '[1,0]<stderr>:b'
    expect_status 124 convene-run --timeout 0.1 sleep 300
    MPIEXEC_TIMEOUT=0.1 expect_status 124 convene-run sleep 300
}

output_goes_to_files() {
    cd "$SCRATCH"
    local say=(sh -c 'echo out$CONVENE_RANK; echo err$CONVENE_RANK >&2')
    echo old >"out.1.$HOST"
    expect_status 0 convene-run -n 2 -outfile-pattern out.%r.%h -errfile-pattern errors "${say[@]}"
    assert_equal "$OUTPUT/$(cat out.*)/$(sort errors)" $'/out0\nout1/err0\nerr1'
    expect_status 0 convene-run -n 2 --output-filename 'a/100%' "${say[@]}"
    assert_lines {out,err}{0,1}
    assert_equal "$(cat a/100%/1/rank.1/std{out,err})" $'out1\nerr1'
    expect_status 0 convene-run -n 11 --output-filename b:nocopy "${say[@]}"
    assert_equal "$OUTPUT$(<b/1/rank.03/stdout)" out3
    expect_status 125 convene-run -outfile-pattern none/out touch ran
    assert_report 'cannot open none/out'
    [[ ! -e ran ]] || fail "a task was started"
    expect_status 125 convene-run -outfile-pattern /dev/full echo lost
    assert_report 'No space left'
}

tasks_get_the_variables_of_other_launchers() {
    RANK=9 expect_status 0 convene-run -n 3 --nodes 2 sh -c 'echo \
        $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE \
        $MPI_LOCALRANKID/$MPI_LOCALNRANKS $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK'
    assert_lines '0/3 0/2 0/2 0/3 0/2 0' '1/3 1/2 1/2 1/3 1/2 0' '2/3 0/1 0/1 2/3 0/1 1'
    expect_status 0 convene-run -n 2 --nodes 2 sh -c 'echo $MASTER_ADDR:$MASTER_PORT'
    [[ $(uniq <<<"$OUTPUT") =~ ^127\.0\.0\.1:[0-9]+$ ]] || fail "$OUTPUT"
    MASTER_PORT=29500 expect_status 0 convene-run -x RANK=7 sh -c 'echo $MASTER_PORT $RANK'
    assert_lines '29500 7'
}

a_launcher_inside_a_task_sees_no_place() {
    mkdir "$SCRATCH/bin"
    printf '#!/bin/sh\nenv | grep -v "^_=\\|^SHLVL=" | sort; ls /proc/self/fd; echo "$@"\n' \
        >"$SCRATCH/bin/mpiexec"
    chmod +x "$SCRATCH/bin/mpiexec"
    export PATH=$SCRATCH/bin:$PATH OMPI_MCA_btl=mine
    local outside
    outside=$(mpiexec -n 3 'a b')
    expect_status 0 convene-run sh -c 'mpiexec -n 3 "a b"'
    assert_equal "$OUTPUT" "$outside"
    expect_status 0 convene-run "$SCRATCH/bin/mpiexec" -n 3 'a b'
    assert_equal "$OUTPUT" "$outside"
    expect_status 0 convene-run --report-bindings mpiexec
    assert_contains "$OUTPUT" 'is not bound'
    expect_status 0 convene-run -n 2 sh -c 'convene-run -n 3 "$0"' "$MEMBER"
    assert_lines {0..2}' of 3' {0..2}' of 3'
}

# binds 'CPUS OF EACH RANK' OPTION...: the machine has 2 sockets of 4 cores with 2 threads each.
binds() {
    HWLOC_SYNTHETIC='package:2 numa:1 core:4 pu:2' \
        expect_status 0 convene-run --mpi none --report-bindings "${@:2}" true
    assert_equal "$(sort -V <<<"$OUTPUT" | sed 's/.* CPUs \([^ ]*\).*/\1/; s/.*not bound/-/' | xargs)" "$1"
}

tasks_are_mapped_as_by_open_mpi() {
    binds '0-1 2-3' -n 2
    assert_contains "$OUTPUT" "rank 1 on $HOST is bound to CPUs 2-3 (socket 0, core 1)"
    binds '0-7 8-15 0-7' -n 3
    binds '0-7 8-15 0-7' -n 3 --nodes 2 --cyclic
    binds '- - - - - - - - -' -n 9
    binds '- -' -n 2 --bind-to none
    binds '0-1 2-3 4-5' -n 3 --map-by core
    binds '0-1 8-9 2-3' -n 3 --map-by socket --bind-to core
    binds '0 1 2' -n 3 --bind-to hwthread
    binds '0-7 0-7 8-15 8-15' --map-by ppr:2:socket
    binds '0-3 8-11' --map-by ppr:1:socket:PE=2
    binds '0-5 6-11' -n 2 -bind-to core:3
    binds '0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15 0-1' -n 9 --bind-to core
    HWLOC_SYNTHETIC='package:2 core:2 pu:1' expect_status 125 convene-run --map-by socket:PE=3 true
    assert_report 'each is to have 3 cores, and the socket has 2'
}

tasks_are_bound_inside_the_given_cpus() {
    local show=(sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status) all
    all=$("${show[@]}")
    [[ $all == *[,-]* ]] || skip "needs two processors"
    expect_status 0 convene-run -n 2 --bind-to hwthread "${show[@]}"
    [[ $OUTPUT =~ ^([0-9]+).([0-9]+)$ && ${BASH_REMATCH[1]} != "${BASH_REMATCH[2]}" ]] || fail "$OUTPUT"
    expect_status 0 taskset -c "${all##*[,-]}" convene-run --bind-to socket "${show[@]}"
    assert_lines "${all##*[,-]}"
    expect_status 0 convene-run --bind-to none "${show[@]}"
    assert_lines "$all"
}

run_cases programs_form_one_job each_program_has_its_variables_and_folder \
    options_of_other_launchers output_goes_to_files tasks_get_the_variables_of_other_launchers \
    a_launcher_inside_a_task_sees_no_place tasks_are_mapped_as_by_open_mpi \
    tasks_are_bound_inside_the_given_cpus
