// The loop that an expert would write for frames in pageable memory. All cores copy one frame into
// a pinned slot and an earlier result out of another, and then one thread launches. It shares no
// threads and no copy routine with the library that it is the rival of.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <optional>
#include <thread>
#include <vector>

#include <fmt/format.h>

#include "bench/frames/series.hpp"
#include "kernels/tone_map/tone_map.hpp"
#include "streamlap/cuda.hpp"
#include "streamlap/detail/support/cores.hpp"
#include "streamlap/detail/support/sampling.hpp"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace streamlap::bench {
namespace {

constexpr std::size_t slot_count = 4;
constexpr std::size_t max_threads = 16;
constexpr std::size_t min_pixels_per_thread = 8 * kibi;
constexpr std::size_t pixels_per_cache_line = 16;

// Non-temporal stores do not first read the line that they overwrite.
void copy_past_cache(float* to, const float* from, std::size_t count) {
  std::size_t done = 0;
#ifdef __SSE2__
  for (; done < count && reinterpret_cast<std::uintptr_t>(to + done) % sizeof(__m128) != 0; ++done)
    to[done] = from[done];
  for (; done + 4 <= count; done += 4) _mm_stream_ps(to + done, _mm_loadu_ps(from + done));
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, (count - done) * sizeof(float));
}

// Spins from one frame to the next, since waking takes as long as a frame, and sleeps after a
// series.
void wait_for_value(const std::atomic<std::size_t>& counter, std::size_t wanted) {
  const auto sleep_from = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  for (std::size_t seen = counter; seen != wanted; seen = counter) {
    if (std::chrono::steady_clock::now() > sleep_from) counter.wait(seen);
#ifdef __SSE2__
    _mm_pause();
#endif
  }
}

// Calls a job once on each of its threads, of which the caller's is number 0.
class ThreadTeam {
 public:
  using Job = std::function<void(std::size_t)>;

  explicit ThreadTeam(std::size_t size) {
    try {
      for (std::size_t number = 1; number < size; ++number)
        threads_.emplace_back([this, number] { serve(number); });
    } catch (...) {
      start(nullptr);
      throw;
    }
  }
  ~ThreadTeam() { start(nullptr); }
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;

  [[nodiscard]] std::size_t size() const { return threads_.size() + 1; }

  void run(const Job& job) {
    start(&job);
    job(0);
    wait_for_value(busy_, 0);
  }

 private:
  // Without a job, the threads end.
  void start(const Job* job) {
    job_ = job;
    busy_ = threads_.size();
    ++round_;
    round_.notify_all();
  }

  void serve(std::size_t number) {
    for (std::size_t round = 1;; ++round) {
      wait_for_value(round_, round);
      if (job_ == nullptr) return;
      (*job_)(number);
      if (--busy_ == 0) busy_.notify_one();
    }
  }

  alignas(64) std::atomic<std::size_t> busy_ = 0;
  alignas(64) std::atomic<std::size_t> round_ = 0;
  const Job* job_ = nullptr;
  std::vector<std::jthread> threads_;
};

struct Design {
  bool mapped;            // the kernel works on the pinned slots, without copy engines
  bool fills_past_cache;  // else the GPU may find the slot in the CPU's cache
};

class AllCores {
 public:
  explicit AllCores(std::size_t pixels)
      : team_(std::clamp<std::size_t>(pixels / min_pixels_per_thread, 1,
                                      std::min(max_threads, usable_cores()))) {
    while (slots_.size() < slot_count) slots_.emplace_back(pixels);
  }

  std::string run(const Series& series) {
    if (!design_) design_ = fastest_design(series);
    const Design design = *design_;
    run(series, design);
    return fmt::format("{} threads, {}, {} stores", team_.size(),
                       design.mapped ? "mapped slots" : "copy engines",
                       design.fills_past_cache ? "non-temporal" : "cached");
  }

 private:
  struct Slot {
    explicit Slot(std::size_t pixels)
        : pinned_light(pixels), pinned_shade(pixels), light(pixels), shade(pixels) {}
    PinnedBuffer<float> pinned_light;
    PinnedBuffer<float> pinned_shade;
    DeviceBuffer<float> light;
    DeviceBuffer<float> shade;
    Stream stream{"all cores"};
  };

  // Which wins depends on the host and the frame's size. Each is timed twice, so that neither the
  // first series nor a stray delay decides.
  Design fastest_design(const Series& series) {
    constexpr auto designs =
        std::to_array<Design>({{true, false}, {true, true}, {false, false}, {false, true}});
    Design fastest = designs.front();
    Microseconds best = Microseconds::max();
    for (std::size_t trial = 0; trial < 2 * designs.size(); ++trial) {
      const Design design = designs.at(trial % designs.size());
      if (const auto time = host_time([&] { run(series, design, frame_count / 4); }); time < best) {
        best = time;
        fastest = design;
      }
    }
    return fastest;
  }

  void run(const Series& series, Design design, std::size_t frames = frame_count) {
    constexpr std::size_t lag = slot_count - 1;
    std::size_t frame = 0;
    const ThreadTeam::Job copy_share = [&](std::size_t thread) {
      const std::size_t begin = share_start(series.pixels, thread);
      const std::size_t count = share_start(series.pixels, thread + 1) - begin;
      if (frame < frames) {
        float* to = slot_of(frame).pinned_light.data() + begin;
        const float* from = series.light(frame).data() + begin;
        if (design.fills_past_cache) {
          copy_past_cache(to, from, count);
        } else {
          std::memcpy(to, from, count * sizeof(float));
        }
      }
      if (frame >= lag) {
        copy_past_cache(series.shade(frame - lag).data() + begin,
                        slot_of(frame - lag).pinned_shade.data() + begin, count);
      }
    };
    for (; frame < frames + lag; ++frame) {
      if (frame >= lag) slot_of(frame - lag).stream.synchronize();
      team_.run(copy_share);
      if (frame < frames) launch(slot_of(frame), gain_of(frame), design);
    }
  }

  static void launch(const Slot& slot, float gain, Design design) {
    const std::size_t pixels = slot.light.size();
    const std::size_t bytes = pixels * sizeof(float);
    cudaStream_t stream = slot.stream.get();
    if (design.mapped) {
      return kernels::tone_map(slot.pinned_light.data(), slot.pinned_shade.data(), pixels, gain,
                               stream);
    }
    copy_async(slot.light.data(), slot.pinned_light.data(), bytes, cudaMemcpyHostToDevice, stream);
    kernels::tone_map(slot.light.data(), slot.shade.data(), pixels, gain, stream);
    copy_async(slot.pinned_shade.data(), slot.shade.data(), bytes, cudaMemcpyDeviceToHost, stream);
  }

  [[nodiscard]] std::size_t share_start(std::size_t pixels, std::size_t thread) const {
    if (thread == team_.size()) return pixels;
    return pixels * thread / team_.size() / pixels_per_cache_line * pixels_per_cache_line;
  }

  [[nodiscard]] const Slot& slot_of(std::size_t frame) const { return slots_[frame % slot_count]; }

  ThreadTeam team_;
  std::vector<Slot> slots_;
  std::optional<Design> design_;
};

}  // namespace

Loop on_all_cores(std::size_t pixels) {
  return [loop = std::make_shared<AllCores>(pixels)](const Series& series) {
    return loop->run(series);
  };
}

}  // namespace streamlap::bench
