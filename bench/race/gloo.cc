/* Gloo in the race, over its TCP device and a file store in the working directory.
 * Variants of the barrier: algorithm=all_to_one|all_to_all picks that class, and with one of those
 * wait=sleep|spin reads in the caller instead of the device's thread. Its AllgatherRing class does
 * not race: a neighbour's next round overwrites the result before it can be read. */
#include <gloo/allgather.h>
#include <gloo/allgatherv.h>
#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/barrier_all_to_one.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/transport/tcp/device.h>
#include <unistd.h>

#include <map>
#include <string>

extern "C" {
#include "racer.h"
}

namespace {

using Context = std::shared_ptr<gloo::Context>;

int own_rank, member_count;
std::map<std::string, Context> contexts; /* by their way to wait, which cannot be undone */
Context threaded;
std::unique_ptr<gloo::Algorithm> algorithm;
gathered result;

Context context_for(const std::string &wait) {
    if (contexts.count(wait)) return contexts[wait];
    gloo::rendezvous::FileStore files(".");
    gloo::rendezvous::PrefixStore store(wait, files);
    auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
    auto context = std::make_shared<gloo::rendezvous::Context>(own_rank, member_count);
    context->connectFullMesh(store, device);
    for (int rank = 0; wait != "thread" && rank < member_count; rank++)
        if (rank != own_rank) context->getPair(rank)->setSync(true, wait == "spin");
    return contexts[wait] = context;
}

gloo::Algorithm *new_barrier(const std::string &name, const Context &context) {
    if (name == "all_to_one") return new gloo::BarrierAllToOne(context);
    if (name == "all_to_all") return new gloo::BarrierAllToAll(context);
    die("has no algorithm %s", name.c_str());
}

template <typename T> void allgather(T *block, size_t count, T *all) {
    gloo::AllgatherOptions options(threaded);
    options.setInput(block, count);
    options.setOutput(all, count * static_cast<size_t>(member_count));
    gloo::allgather(options);
}

void allgather_uneven(char *block, size_t size) {
    std::vector<size_t> sizes(static_cast<size_t>(member_count));
    allgather(&size, 1, sizes.data());
    gloo::AllgathervOptions options(threaded);
    options.setInput(block, size);
    options.setOutput(result.data, sizes);
    gloo::allgatherv(options);
}

} // namespace

void racer_open(int members, int *rank) {
    member_count = members;
    *rank = own_rank = fork_members(members);
    threaded = context_for("thread");
}

void racer_prepare(const cell *cell, char *variant) {
    std::map<std::string, std::string> choices = {{"wait", "thread"}};
    for (const char *key, *value; variant_next(&variant, &key, &value);) choices[key] = value;
    algorithm.reset();
    if (choices.count("algorithm"))
        algorithm.reset(new_barrier(choices["algorithm"], context_for(choices["wait"])));
    gathered_prepare(&result, cell);
}

void racer_close() { _exit(EXIT_SUCCESS); }

void contestant_run(const cell *cell, const void *const *blocks) {
    char *block = static_cast<char *>(const_cast<void *>(blocks[0]));
    size_t size = block_size(cell, cell->rank);
    if (algorithm) {
        algorithm->run();
    } else if (cell->operation == OPERATION_ALLGATHER) {
        allgather(block, size, result.data);
    } else if (cell->operation == OPERATION_UNEVEN) {
        allgather_uneven(block, size);
    } else if (cell->operation == OPERATION_BARRIER) {
        gloo::BarrierOptions options(threaded);
        gloo::barrier(options);
    } else {
        die("has no %s", operation_name(cell->operation));
    }
}

const void *contestant_result(const cell *, int rank, size_t *size) {
    return gathered_block(&result, rank, size);
}

void contestant_sum(double *values, int count) {
    gloo::AllreduceOptions options(threaded);
    options.setAlgorithm(gloo::AllreduceOptions::Algorithm::BCUBE);
    options.setOutput(values, static_cast<size_t>(count));
    options.setReduceFunction(
        static_cast<void (*)(void *, const void *, const void *, size_t)>(gloo::sum<double>));
    gloo::allreduce(options);
}
