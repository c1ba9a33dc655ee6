// Lets a long call be stopped, by polling after every few milliseconds of work.
#pragma once

#include <functional>

#include "core/basics.h"

namespace tokenloom {

class Pacer {
 public:
  // `poll` throws to stop the call. It may be empty, and must last until the call ends.
  void start(const std::function<void()>& poll) { poll_ = &poll; }

  void spend(size_t bytes) {
    unpolled_ += bytes;
    if (unpolled_ < kPollBytes) return;
    unpolled_ = 0;
    if (poll_ && *poll_) (*poll_)();
  }

 private:
  static constexpr size_t kPollBytes = 1 << 20;

  const std::function<void()>* poll_ = nullptr;
  size_t unpolled_ = 0;
};

}  // namespace tokenloom
