// Encoders outlive calls, so that their caches stay warm. The GIL guards the pool, so a fork can
// find no lock held: it only loses the encoders that other threads were using.
#pragma once

#include <memory>
#include <vector>

#include "encode/pipeline.h"

namespace tokenloom {

template <class Encoder>
class Pool {
 public:
  class Lease {
   public:
    Lease(Pool& pool, std::unique_ptr<Encoder> encoder)
        : pool_(pool), encoder_(std::move(encoder)) {}
    Lease(Lease&&) = default;
    ~Lease() {
      if (encoder_) pool_.idle_.push_back(std::move(encoder_));
    }
    Encoder& operator*() const { return *encoder_; }
    Encoder* operator->() const { return encoder_.get(); }

   private:
    Pool& pool_;
    std::unique_ptr<Encoder> encoder_;
  };

  Pool(const Pipeline& pipeline, size_t cache_limit)
      : pipeline_(pipeline), cache_limit_(cache_limit) {}

  Lease take() {
    if (idle_.empty()) return {*this, std::make_unique<Encoder>(pipeline_, cache_limit_)};
    Lease lease(*this, std::move(idle_.back()));
    idle_.pop_back();
    return lease;
  }

  size_t cache_bytes() const {
    size_t total = 0;
    for (const auto& encoder : idle_) total += encoder->cache().bytes_used();
    return total;
  }

 private:
  const Pipeline& pipeline_;
  size_t cache_limit_;
  std::vector<std::unique_ptr<Encoder>> idle_;
};

}  // namespace tokenloom
