// Shares a list of texts among threads that live for one call, and so never outlive a fork.
#pragma once

#include <vector>

#include "encode/walker.h"

namespace tokenloom {

// Where each run of consecutive texts starts, then where the last ends. Runs are long enough to
// be worth a thread, and short enough that threads finish together.
std::vector<size_t> plan_runs(std::span<const Source> sources, size_t threads);

// Calls work(thread, run, call) for each run. Thread 0 is the caller's, and the only one that
// polls. The first error stops all threads and is thrown.
void share_runs(size_t runs, size_t threads, const Call& call,
                Callback<void(size_t, size_t, const Call&)> work);

}  // namespace tokenloom
