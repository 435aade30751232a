// The ring's protocol, with a few lines in place of the GPU.
#include "streamlap/detail/staging/ring.hpp"

#include <cstring>
#include <deque>
#include <random>
#include <thread>

#include <gmock/gmock.h>

#include "streamlap/detail/staging/threads.hpp"

namespace streamlap {
namespace {

using RingBytes = std::vector<std::byte>;

// Sends an array up and another down through one small ring, in slots of random lengths.
class RingTraffic {
 public:
  explicit RingTraffic(unsigned seed, HostCopy fill = fill_cached) : random_(seed), fill_(fill) {
    for (RingBytes* source : {&host_in_, &device_out_})
      std::ranges::generate(*source, [&] { return static_cast<std::byte>(random_()); });
  }

  void add_a_slot() {
    if (added_ == length || !ring.has_room(40)) return;
    const bool up = random_() % 2 == 0;
    const std::size_t bytes = std::min<std::size_t>(length - added_, 1 + (random_() % 3000));
    Part part{.host = up ? host_in_ : host_out_,
              .offset = added_,
              .bytes = bytes,
              .skew = random_() % array_alignment,
              .fill = up ? fill_ : nullptr,
              .drain = up ? nullptr : drain_streaming};
    SlotSignals& signals = ring.add({&part, 1}, 256U << (random_() % 4), 4096U << (random_() % 3));
    signals.order.to = up ? &device_in_[added_] : part.staged;
    signals.order.from = up ? part.staged : &device_out_[added_];
    signals.order.bytes = bytes;
    std::copy_n(up ? &host_in_[added_] : &device_out_[added_], bytes,
                &(up ? wanted_up_ : wanted_down_)[added_]);
    added_ += bytes;
    waiting_.push_back(&signals);
    ring.publish();
  }

  // Any slot that is ready, as several streams or blocks would.
  void carry_a_slot() {
    if (waiting_.empty()) return;
    const auto chosen = waiting_.begin() + static_cast<std::ptrdiff_t>(random_() % waiting_.size());
    const SlotOrder& order = (*chosen)->order;
    if (std::atomic_ref(*const_cast<std::uint64_t*>(order.ready)) < order.ready_value) return;
    std::memcpy(order.to, order.from, order.bytes);
    std::atomic_ref((*chosen)->done) = order.done_value;
    waiting_.erase(chosen);
  }

  void step(bool works) {
    const auto choice = random_() % 8;
    if (choice < 2) return add_a_slot();
    if (choice < 5) return carry_a_slot();
    if (works) ring.work();
  }

  [[nodiscard]] bool has_ended() const { return added_ == length && ring.idle(); }
  [[nodiscard]] bool is_right() const {
    return device_in_ == wanted_up_ && host_out_ == wanted_down_;
  }

 private:
  static constexpr std::size_t length = 150'000;
  std::mt19937 random_;
  HostCopy fill_;
  RingBytes host_in_{length}, device_in_{length}, device_out_{length}, host_out_{length};
  RingBytes wanted_up_{length}, wanted_down_{length};
  std::size_t added_ = 0;
  std::deque<SlotSignals*> waiting_;
  RingBytes memory_{std::size_t{16'384}};
  std::vector<SlotSignals> signals_{9 + (random_() % 30)};

 public:
  Ring ring{memory_, signals_};
};

TEST(Ring, CarriesEveryByteInAnyOrder) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    RingTraffic traffic(seed);
    for (int step = 0; !traffic.has_ended(); ++step) {
      ASSERT_LT(step, 1'000'000) << "seed " << seed << " is stuck";
      traffic.step(true);
    }
    ASSERT_TRUE(traffic.is_right()) << "seed " << seed;
  }
}

TEST(Ring, IsServedByItsThreadsWithoutTheCaller) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    RingTraffic traffic(seed);
    const std::array<std::atomic<Ring*>, 1> rings{&traffic.ring};
    StagingThreads threads(rings, {});
    const std::jthread second([&](const std::stop_token& stop) {
      while (seed % 2 == 0 && !stop.stop_requested()) {
        if (!traffic.ring.work()) std::this_thread::yield();
      }
    });
    for (std::uint64_t seen = 0; !traffic.has_ended(); std::this_thread::yield()) {
      for (int step = 0; step < 50; ++step) traffic.step(false);
      if (std::exchange(seen, traffic.ring.added()) != traffic.ring.added()) threads.wake(4);
    }
    ASSERT_TRUE(traffic.is_right()) << "seed " << seed;
  }
}

TEST(Ring, AFillThatThrowsHoldsNothingUpAndIsToldOnce) {
  RingTraffic traffic(1, [](const HostArray&, std::size_t, std::span<std::byte>) {
    throw std::runtime_error("planted");
  });
  while (!traffic.has_ended()) traffic.step(true);
  const SlotRange all{0, traffic.ring.added()};
  EXPECT_THAT([&] { std::rethrow_exception(traffic.ring.take_failure(all)); },
              ::testing::ThrowsMessage<std::runtime_error>("planted"));
  EXPECT_EQ(traffic.ring.take_failure(all), nullptr);
}

TEST(Ring, ReleasesSlotsThatTheGpuNeverGotTo) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    RingTraffic traffic(seed);
    for (int step = 0; step < 200; ++step) traffic.step(true);
    traffic.ring.abandon({0, traffic.ring.added()});
    while (traffic.ring.work()) {
    }
    ASSERT_TRUE(traffic.ring.idle()) << "seed " << seed;
  }
}

TEST(StagingThreads, KeepToTheLimitAndTheCores) {
  limit_staging_threads(1);
  EXPECT_EQ(staging_threads(), 1U);
  limit_staging_threads(10'000);
  EXPECT_EQ(staging_threads(), usable_cores());
  limit_staging_threads(0);
}

}  // namespace
}  // namespace streamlap
