#include <set>

#include "bench/families.hpp"
#include "bench/pattern.hpp"
#include "streamlap/copy.hpp"
#include "streamlap/detail/bounds/bound.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/detail/plan/layout.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/detail/support/sampling.hpp"

namespace streamlap::bench {
namespace {

// Dozens of such copies fit into this time.
constexpr std::size_t short_copy = 32 * mebi;
constexpr double seconds_for_short_copies = 0.02;

struct Direction {
  const char* name;
  bool h2d;
  bool d2h;
};

// Both directions carry the same bytes, so that one pattern verifies either.
class LinkMeasurement : public Measurement {
 public:
  LinkMeasurement(Workbench& bench, Direction direction, Memory memory, std::size_t bytes)
      : direction_(direction), staged_(memory == Memory::staged), bytes_(bytes) {
    bench.release_cold_timer();
    require_device_memory(4 * bytes);
    const std::size_t room = aligned_size(bytes);
    const std::span<std::byte> pinned = bench.pinned_memory(2 * room);
    if (memory != Memory::pinned) {
      require_host_memory(2 * room);
      pageable_ = std::make_unique_for_overwrite<std::byte[]>(2 * room);
    }
    const std::span host(pageable_ ? pageable_.get() : pinned.data(), 2 * room);
    pattern_ = host.first(bytes);
    received_ = host.subspan(room, bytes);
    fill_with_pattern(pattern_);
    parallel_fill(received_, poison_byte);
    landing_ = DeviceBuffer<std::byte>(bytes);
    source_ = DeviceBuffer<std::byte>(bytes);
    copy_async(source_.data(), pattern_.data(), bytes, cudaMemcpyHostToDevice, upload_.get());
    upload_.synchronize();
    if (!bench.options().take_turns) {
      floor_ = std::make_unique<LinkFloor>(pinned.first(direction.h2d ? bytes : 0),
                                           pinned.subspan(room, direction.d2h ? bytes : 0), 0);
      bound_ = std::make_unique<Bound>(*floor_, Microseconds::zero());
      static_cast<void>(floor_->sample());
    }
    transfer();
    for (Microseconds spent{}; staged_ && spent < time_to_choose_a_route;)
      spent += host_time([&] { transfer(); });
  }

  void prepare(bool last) override {
    if (floor_) {
      bound_->sample();
      const NvtxRange range("floor");
      link_floor_.add(floor_->sample());
    }
    // These rows are copies in a series. `contended/after_idle` has those after a pause.
    if (staged_) transfer();
    if (last) {
      parallel_fill(received_, poison_byte);
      fill_async(landing_.data(), static_cast<int>(poison_byte), bytes_, upload_.get());
      upload_.synchronize();
    }
  }

  void prepare_for_time_only() override {}

  Microseconds iterate() override {
    const NvtxRange range("timed iteration");
    return host_time([&] { transfer(); });
  }

  Figures conclude(Microseconds mean) override {
    const NvtxRange range("verification");
    if (direction_.d2h) expect_pattern("download", received_);
    if (direction_.h2d) {
      parallel_fill(received_, poison_byte);
      copy_async(received_.data(), landing_.data(), bytes_, cudaMemcpyDeviceToHost,
                 download_.get());
      download_.synchronize();
      expect_pattern("upload", received_);
    }
    const std::size_t uploaded = direction_.h2d ? bytes_ : 0;
    const std::size_t downloaded = direction_.d2h ? bytes_ : 0;
    Figures figures{.bytes_h2d = static_cast<double>(uploaded),
                    .bytes_d2h = static_cast<double>(downloaded),
                    .verified = 1,
                    .bytes_per_second = per_second(uploaded + downloaded, mean)};
    if (!floor_) return figures;
    const Microseconds floor = link_floor_.take();
    figures.link_floor_us = floor.count();
    figures.set_floor(floor, mean);
    figures.set_bound(bound_->take(), mean);
    return figures;
  }

 private:
  void transfer() const {
    if (staged_ && direction_.h2d) return upload(landing_, pattern_, upload_.get());
    if (staged_) return download(received_, source_, download_.get());
    if (direction_.h2d)
      copy_async(landing_.data(), pattern_.data(), bytes_, cudaMemcpyHostToDevice, upload_.get());
    if (direction_.d2h)
      copy_async(received_.data(), source_.data(), bytes_, cudaMemcpyDeviceToHost, download_.get());
    if (direction_.h2d) upload_.synchronize();
    if (direction_.d2h) download_.synchronize();
  }

  Direction direction_;
  bool staged_;
  std::size_t bytes_;
  std::unique_ptr<std::byte[]> pageable_;
  std::span<std::byte> pattern_;
  std::span<std::byte> received_;
  DeviceBuffer<std::byte> landing_;
  DeviceBuffer<std::byte> source_;
  Stream upload_{"upload"};
  Stream download_{"download"};
  std::unique_ptr<LinkFloor> floor_;
  std::unique_ptr<Bound> bound_;
  RunningMean link_floor_;
};

}  // namespace

void add_link(Suite& suite) {
  std::set<std::size_t> sizes{256 * kibi, 4 * mebi, 32 * mebi};
  for (std::size_t bytes = 4 * kibi; bytes <= 256 * mebi;
       bytes *= suite.options().full_sweep ? 2 : 16)
    sizes.insert(bytes);
  for (const Direction direction : {Direction{"h2d", true, false}, Direction{"d2h", false, true},
                                    Direction{"duplex", true, true}}) {
    for (const Memory memory : {Memory::pinned, Memory::pageable, Memory::staged}) {
      // `upload` and `download` take turns on one device.
      if (memory == Memory::staged && direction.h2d && direction.d2h) continue;
      const std::string kind(name_of(memory));
      for (const std::size_t bytes : suite.sizes_or({sizes.begin(), sizes.end()})) {
        suite.add(
            {.id = {.family = "link",
                    .workload = direction.name,
                    .variant = kind,
                    .memory = kind,
                    .size = bytes},
             .set_up =
                 [=, bench = &suite.bench()] {
                   return std::make_unique<LinkMeasurement>(*bench, direction, memory, bytes);
                 },
             .default_seconds =
                 bytes <= short_copy ? std::optional(seconds_for_short_copies) : std::nullopt,
             .load = [=,
                      bench = &suite.bench()] { bench->pinned_memory(2 * aligned_size(bytes)); }});
      }
    }
  }
}

}  // namespace streamlap::bench
