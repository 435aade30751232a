// A series of frames through `Pipeline`, and through the loops that one would write instead.
#include <array>

#include <fmt/format.h>

#include "bench/families.hpp"
#include "bench/frames/series.hpp"
#include "kernels/noise.hpp"
#include "kernels/tone_map/tone_map.hpp"
#include "streamlap/detail/bounds/bound.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/detail/plan/layout.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/pipeline.hpp"

namespace streamlap::bench {
namespace {

constexpr std::size_t max_series_bytes = 8192 * mebi;
constexpr Microseconds warm_up = std::chrono::milliseconds(250);
constexpr double shade_tolerance = 1e-6;

Loop with_pipeline(std::size_t pixels) {
  Pipeline pipeline(pixels, In<float>("light"), Out<float>("shade"),
                    [](Launch at, Span<const float> light, Span<float> shade, float gain) {
                      kernels::tone_map(light.data(), shade.data(), light.size(), gain, at.stream);
                    });
  const auto tone_map = std::make_shared<decltype(pipeline)>(std::move(pipeline));
  return [tone_map](const Series& series) {
    for (std::size_t frame = 0; frame < frame_count; ++frame)
      tone_map->submit(series.light(frame), series.shade(frame), gain_of(frame));
    tone_map->wait();
    return describe(tone_map->report().chosen);
  };
}

// As fast as two buffers can be: the host waits only at the end, and a frame is on its way before
// the last one's download, which blocks on pageable memory.
Loop by_hand(std::size_t pixels) {
  struct Buffer {
    explicit Buffer(std::size_t size) : light(size), shade(size) {}
    DeviceBuffer<float> light;
    DeviceBuffer<float> shade;
    Stream stream{"double buffer"};
  };
  const auto buffers =
      std::make_shared<std::array<Buffer, 2>>(std::array{Buffer(pixels), Buffer(pixels)});
  return [buffers, bytes = pixels * sizeof(float)](const Series& series) {
    for (std::size_t frame = 0; frame <= frame_count; ++frame) {
      if (frame < frame_count) {
        const auto& [light, shade, stream] = buffers->at(frame % 2);
        copy_async(light.data(), series.light(frame).data(), bytes, cudaMemcpyHostToDevice,
                   stream.get());
        kernels::tone_map(light.data(), shade.data(), series.pixels, gain_of(frame), stream.get());
      }
      if (frame > 0) {
        const Buffer& last = buffers->at((frame - 1) % 2);
        copy_async(series.shade(frame - 1).data(), last.shade.data(), bytes, cudaMemcpyDeviceToHost,
                   last.stream.get());
      }
    }
    for (const Buffer& buffer : *buffers) buffer.stream.synchronize();
    return std::string();
  };
}

struct Variant {
  const char* name;
  Loop (*make_loop)(std::size_t pixels);
};

// The floor moves several frames in one copy, since a series also pays for no wait between them.
std::size_t floor_bytes(std::size_t pixels) { return input_count * pixels * sizeof(float); }

std::size_t series_values(std::size_t pixels) { return (input_count + frame_count) * pixels; }

// For the floor, and for the series if that is pinned.
std::span<std::byte> pin(Workbench& bench, Memory memory, std::size_t pixels) {
  const std::size_t bytes = series_values(pixels) * sizeof(float);
  if (bytes > max_series_bytes) {
    throw Unsupported(fmt::format("its frames would take {} of host memory, and the limit is {}",
                                  format_bytes(bytes), format_bytes(max_series_bytes)));
  }
  return bench.pinned_memory(
      std::max(2 * aligned_size(floor_bytes(pixels)), memory == Memory::pinned ? bytes : 0));
}

// An iteration is the whole series, and its time is that of one frame.
class FramesMeasurement : public Measurement {
 public:
  FramesMeasurement(Workbench& bench, Variant variant, Memory memory, std::size_t pixels) {
    bench.release_cold_timer();
    allocate(bench, memory, pixels);
    in_parallel(series_.inputs().size(), [&](std::size_t begin, std::size_t end) {
      for (std::size_t index = begin; index < end; ++index)
        series_.values[index] = static_cast<float>(5 + (4 * kernels::noise(0, index)));
    });
    poison();
    const NvtxRange range("warm-up");
    loop_ = variant.make_loop(pixels);
    // A pipeline tunes itself on the caller's frames.
    Microseconds spent{};
    do {
      spent += host_time([&] { label_ = loop_(series_); });
    } while (variant.make_loop == with_pipeline && spent < warm_up);
    bound_ = std::make_unique<Bound>(*floor_, Microseconds::zero());
    static_cast<void>(floor_->sample());
  }

  void prepare(bool last) override {
    if (last) poison();
    bound_->sample();
    const NvtxRange range("floor");
    link_floor_.add(floor_->sample() / input_count);
  }

  void prepare_for_time_only() override {}

  Microseconds iterate() override {
    const NvtxRange range("timed iteration");
    return host_time([&] { label_ = loop_(series_); }) / frame_count;
  }

  Figures conclude(Microseconds mean) override {
    const NvtxRange range("verification");
    for (std::size_t frame = 0; frame < frame_count; ++frame) {
      const auto shade = [light = series_.light(frame), gain = gain_of(frame)](std::size_t pixel) {
        return kernels::shade_of(light[pixel], gain);
      };
      expect_values(fmt::format("frame {}", frame), series_.shade(frame), shade, shade_tolerance);
    }
    const std::size_t bytes = series_.pixels * sizeof(float);
    const Microseconds floor = link_floor_.take();
    Figures figures{.bytes_h2d = static_cast<double>(bytes),
                    .bytes_d2h = static_cast<double>(bytes),
                    .link_floor_us = floor.count(),
                    .verified = 1,
                    .bytes_per_second = per_second(2 * bytes, mean),
                    .items_per_second = per_second(series_.pixels, mean),
                    .label = label_};
    figures.set_floor(floor, mean);
    figures.set_bound(bound_->take() / input_count, mean);
    return figures;
  }

 private:
  void allocate(Workbench& bench, Memory memory, std::size_t pixels) {
    const std::span<std::byte> pinned = pin(bench, memory, pixels);
    const std::size_t each_way = floor_bytes(pixels);
    floor_ = std::make_unique<LinkFloor>(pinned.first(each_way),
                                         pinned.subspan(aligned_size(each_way), each_way), 0);
    const std::size_t values = series_values(pixels);
    const bool is_pinned = memory == Memory::pinned;
    if (!is_pinned) {
      require_host_memory(values * sizeof(float));
      pageable_ = std::make_unique_for_overwrite<float[]>(values);
    }
    series_ = {{is_pinned ? reinterpret_cast<float*>(pinned.data()) : pageable_.get(), values},
               pixels};
  }

  void poison() const { parallel_fill(std::as_writable_bytes(series_.outputs()), poison_byte); }

  std::unique_ptr<float[]> pageable_;
  Series series_;
  Loop loop_;
  std::string label_;
  std::unique_ptr<LinkFloor> floor_;
  std::unique_ptr<Bound> bound_;
  RunningMean link_floor_;
};

}  // namespace

void add_frames(Suite& suite) {
  for (const std::size_t pixels : suite.sizes_or({512UL * 512, 1920UL * 1080})) {
    for (const Memory memory : {Memory::pinned, Memory::pageable}) {
      for (const Variant variant : {Variant{"pipeline", with_pipeline}, Variant{"by_hand", by_hand},
                                    Variant{"all_cores", on_all_cores}}) {
        if (variant.make_loop == on_all_cores && memory == Memory::pinned) continue;
        // Large frames from pageable memory take over half a second a series by hand.
        const bool is_slow =
            variant.make_loop == by_hand && memory == Memory::pageable && pixels > mebi;
        suite.add({.id = {.family = "frames",
                          .workload = "tone_map",
                          .variant = variant.name,
                          .memory = std::string(name_of(memory)),
                          .size = pixels},
                   .set_up =
                       [=, bench = &suite.bench()] {
                         return std::make_unique<FramesMeasurement>(*bench, variant, memory,
                                                                    pixels);
                       },
                   .iterations = is_slow ? 2 : 8,
                   .load = [=, bench = &suite.bench()] { pin(*bench, memory, pixels); }});
      }
    }
  }
}

}  // namespace streamlap::bench
