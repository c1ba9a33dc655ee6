#include "encode/batch.h"

#include <atomic>
#include <map>
#include <mutex>

#include "encode/threads.h"

namespace tokenloom {
namespace {

// Joins the runs' ids in order. The thread that has the next run writes straight to the result;
// others use spare buffers, which whoever then holds the turn copies over. Nobody waits.
class Joiner {
 public:
  Joiner(Batch& batch, std::span<const size_t> runs) : batch_(batch), runs_(runs) {}

  void write(size_t run, Callback<void(Buffer<u32>&)> encode) {
    std::unique_lock lock(mutex_);
    if (run == turn_) {
      lock.unlock();
      encode(batch_.ids);
      lock.lock();
      ++turn_;
    } else {
      Buffer<u32> ids;
      if (!spares_.empty()) {
        ids = std::move(spares_.back());
        spares_.pop_back();
      }
      lock.unlock();
      encode(ids);
      lock.lock();
      waiting_.emplace(run, std::move(ids));
    }
    while (auto next = waiting_.extract(turn_)) {
      lock.unlock();
      append(next.key(), next.mapped());
      lock.lock();
      spares_.push_back(std::move(next.mapped()));
      ++turn_;
    }
  }

 private:
  void append(size_t run, Buffer<u32>& ids) {
    for (size_t i = runs_[run]; i < runs_[run + 1]; ++i) batch_.bounds[i + 1] += batch_.ids.size();
    batch_.ids.append(ids.data(), ids.size());
    ids.clear();
  }

  Batch& batch_;
  std::span<const size_t> runs_;
  std::mutex mutex_;
  size_t turn_ = 0;
  std::map<size_t, Buffer<u32>> waiting_;
  std::vector<Buffer<u32>> spares_;
};

}  // namespace

size_t expected_ids(std::span<const Source> sources) {
  size_t units = 0;
  for (const Source& source : sources) units += source.count;
  return std::min<size_t>(units, 1 << 27);
}

Batch join_encodings(std::span<const Source> sources, std::span<const size_t> runs, size_t threads,
                     const Call& call,
                     Callback<void(size_t, size_t, const Call&, Buffer<u32>&)> encode) {
  Batch batch;
  batch.bounds.fill(sources.size() + 1, 0);
  batch.ids.room(expected_ids(sources));
  Joiner joiner(batch, runs);
  share_runs(runs.size() - 1, threads, call, [&](size_t thread, size_t run, const Call& own) {
    joiner.write(run, [&](Buffer<u32>& ids) {
      for (size_t i = runs[run]; i < runs[run + 1]; ++i) {
        encode(thread, i, own, ids);
        batch.bounds[i + 1] = ids.size();
      }
    });
  });
  return batch;
}

Batch encode_batch(std::span<const Source> sources, std::span<const size_t> runs,
                   std::span<IdEncoder* const> encoders, const Call& call) {
  return join_encodings(sources, runs, encoders.size(), call,
                        [&](size_t thread, size_t i, const Call& own, Buffer<u32>& ids) {
                          encoders[thread]->encode(sources[i], own, ids);
                        });
}

u64 count_batch(std::span<const Source> sources, std::span<const size_t> runs,
                std::span<IdEncoder* const> encoders, const Call& call) {
  std::atomic<u64> total = 0;
  share_runs(runs.size() - 1, encoders.size(), call,
             [&](size_t thread, size_t run, const Call& own) {
               for (size_t i = runs[run]; i < runs[run + 1]; ++i) {
                 total += encoders[thread]->count(sources[i], own);
               }
             });
  return total;
}

}  // namespace tokenloom
