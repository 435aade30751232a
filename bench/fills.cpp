// Copies of views and of narrow data from pageable memory, each against a pinned copy of as many
// bytes as the host's values have.
#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "bench/families.hpp"
#include "kernels/noise.hpp"
#include "streamlap/copy.hpp"
#include "streamlap/detail/bounds/link_floor.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/verify.hpp"

namespace streamlap::bench {
namespace {

// The shortest rows that are meant to go at full speed, in 32-bit values.
constexpr std::size_t row_values = 32;

// Each kind of data says what the device is to hold, and where and how the host holds that.
struct Contiguous {
  static constexpr std::size_t spread = 1;
  explicit Contiguous(std::size_t values) : count(values) {}

  [[nodiscard]] static std::size_t place(std::size_t index) { return index; }
  [[nodiscard]] static auto on_host(auto value) { return value; }
  [[nodiscard]] static std::uint32_t value(std::size_t index) {
    return static_cast<std::uint32_t>(kernels::noise_bits(0, index));
  }
  template <class T>
  [[nodiscard]] HostArray view(T* first) const {
    return std::span(first, count);
  }

  std::size_t count;
};

// Every other row.
struct Strided : Contiguous {
  static constexpr std::size_t spread = 2;
  using Contiguous::Contiguous;

  [[nodiscard]] static std::size_t place(std::size_t index) {
    return index + (index / row_values * row_values);
  }
  [[nodiscard]] HostArray view(std::uint32_t* first) const {
    return strided(first, {{count / row_values, 2 * row_values}, {row_values, 1}});
  }
};

// A matrix in Fortran order, about square.
struct Transposed : Contiguous {
  using Contiguous::Contiguous;

  [[nodiscard]] std::size_t place(std::size_t index) const {
    return (index % columns * rows) + (index / columns);
  }
  [[nodiscard]] HostArray view(std::uint32_t* first) const {
    return strided(first, {{rows, 1}, {columns, static_cast<std::ptrdiff_t>(rows)}});
  }

  std::size_t columns = std::gcd(count, std::size_t{1} << (std::bit_width(count) / 2));
  std::size_t rows = count / columns;
};

// All rows, shuffled.
struct Gathered : Contiguous {
  explicit Gathered(std::size_t values) : Contiguous(values), order(values / row_values) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(1));  // NOLINT(*-generator-seed): runs must compare
  }

  [[nodiscard]] std::size_t place(std::size_t index) const {
    return (order[index / row_values] * row_values) + (index % row_values);
  }
  [[nodiscard]] HostArray view(std::uint32_t* first) const {
    return gathered(std::span(first, count), row_values, order);
  }

  std::vector<std::int64_t> order;
};

// float32 on the host, and bfloat16 on the device.
struct Converted : Contiguous {
  using Contiguous::Contiguous;

  // Never NaN, whose bits are not kept.
  [[nodiscard]] static std::uint16_t value(std::size_t index) {
    return Contiguous::value(index) & 0xbfffU;
  }
  [[nodiscard]] static std::uint32_t on_host(std::uint16_t value) {
    return std::uint32_t{value} << 16U;
  }
  [[nodiscard]] HostArray view(std::uint32_t* first) const {
    return converted<__nv_bfloat16>(std::span(reinterpret_cast<float*>(first), count));
  }
};

struct TokenIds : Contiguous {
  using Contiguous::Contiguous;
  [[nodiscard]] static std::int64_t value(std::size_t index) {
    return Contiguous::value(index) % 50'257;
  }
};

struct FloatPixels : Contiguous {
  using Contiguous::Contiguous;
  [[nodiscard]] static std::uint32_t value(std::size_t index) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(Contiguous::value(index) % 256));
  }
};

// It takes as many whole rows as fit the size, and at least one.
template <class Data>
class FillMeasurement : public Measurement {
 public:
  FillMeasurement(Workbench& bench, bool up, std::size_t size)
      : up_(up), data_(std::max<std::size_t>(1, size / sizeof(OnHost) / row_values) * row_values) {
    const std::size_t bytes = data_.count * sizeof(OnHost);
    bench.release_cold_timer();
    require_device_memory(2 * bytes);
    require_host_memory(Data::spread * bytes);
    pinned_ = bench.pinned_memory(bytes).first(bytes);
    host_ = std::make_unique_for_overwrite<OnHost[]>(Data::spread * data_.count);
    view_ = data_.view(host_.get());
    device_ = DeviceBuffer<OnDevice>(data_.count);
    in_parallel(data_.count, [&](std::size_t begin, std::size_t end) {
      for (std::size_t index = begin; index < end; ++index) {
        host_[data_.place(index)] = Data::on_host(Data::value(index));
        if (!up) device_values()[index] = Data::value(index);
      }
    });
    if (!up) copy_and_synchronize(device_.data(), pinned_.data());
    if (!bench.options().take_turns)
      floor_.emplace(pinned_.first(up ? bytes : 0), pinned_.first(up ? 0 : bytes), 0);
    for (Microseconds spent{}; spent < time_to_choose_a_route;) spent += iterate();
  }

  void prepare(bool last) override {
    if (floor_) {
      const NvtxRange range("floor");
      link_floor_.add(floor_->sample());
    }
    if (!last) return;
    if (up_) {
      fill_async(device_.data(), static_cast<int>(poison_byte), view_.bytes(), stream_.get());
      stream_.synchronize();
    } else {
      parallel_fill(std::as_writable_bytes(std::span(host_.get(), Data::spread * data_.count)),
                    poison_byte);
    }
  }

  void prepare_for_time_only() override {}

  Microseconds iterate() override {
    const NvtxRange range("timed iteration");
    return host_time([&] {
      up_ ? upload(device_, view_, stream_.get()) : download(view_, device_, stream_.get());
    });
  }

  Figures conclude(Microseconds mean) override {
    const NvtxRange range("verification");
    if (up_) {
      copy_and_synchronize(pinned_.data(), device_.data());
      expect_values("upload", device_values(),
                    [](std::size_t index) { return Data::value(index); });
    } else {
      const std::span found(reinterpret_cast<OnHost*>(pinned_.data()), data_.count);
      in_parallel(data_.count, [&](std::size_t begin, std::size_t end) {
        for (std::size_t index = begin; index < end; ++index)
          found[index] = host_[data_.place(index)];
      });
      expect_values("download", found,
                    [](std::size_t index) { return Data::on_host(Data::value(index)); });
    }
    const auto bytes = static_cast<double>(pinned_.size());
    Figures figures{.bytes_h2d = up_ ? bytes : 0,
                    .bytes_d2h = up_ ? 0 : bytes,
                    .verified = 1,
                    .bytes_per_second = per_second(pinned_.size(), mean)};
    if (!floor_) return figures;
    const Microseconds floor = link_floor_.take();
    figures.link_floor_us = floor.count();
    figures.set_floor(floor, mean);
    return figures;
  }

 private:
  using OnDevice = decltype(Data::value(0));
  using OnHost = decltype(Data::on_host(OnDevice{}));

  [[nodiscard]] std::span<OnDevice> device_values() const {
    return {reinterpret_cast<OnDevice*>(pinned_.data()), data_.count};
  }
  void copy_and_synchronize(void* to, const void* from) const {
    copy_async(to, from, view_.bytes(), cudaMemcpyDefault, stream_.get());
    stream_.synchronize();
  }

  bool up_;
  Data data_;
  std::span<std::byte> pinned_;  // for the floor, and to see what the device holds
  std::unique_ptr<OnHost[]> host_;
  HostArray view_;
  DeviceBuffer<OnDevice> device_;
  Stream stream_{"transfer"};
  std::optional<LinkFloor> floor_;
  RunningMean link_floor_;
};

template <class Data>
void add_fill(Suite& suite, const char* name, bool up, bool on_request = false) {
  const std::vector<std::size_t> sizes = suite.options().full_sweep
                                             ? std::vector{mebi, 4 * mebi, 32 * mebi, 256 * mebi}
                                             : std::vector{256 * mebi};
  for (const std::size_t bytes : suite.sizes_or(sizes)) {
    suite.add(
        {.id = {.family = "link", .workload = up ? "h2d" : "d2h", .variant = name, .size = bytes},
         .set_up =
             [=, bench = &suite.bench()] {
               return std::make_unique<FillMeasurement<Data>>(*bench, up, bytes);
             },
         .on_request = on_request,
         .load = [=, bench = &suite.bench()] { bench->pinned_memory(bytes); }});
  }
}

}  // namespace

void add_fills(Suite& suite) {
  for (const bool up : {true, false}) {
    add_fill<Strided>(suite, "strided", up);
    add_fill<Transposed>(suite, "transposed", up, !up);
    add_fill<Gathered>(suite, "gathered", up);
    add_fill<Converted>(suite, "converted", up);
    if (!up) continue;
    add_fill<TokenIds>(suite, "narrowed", up);
    add_fill<FloatPixels>(suite, "narrowed_pixels", up);
  }
}

}  // namespace streamlap::bench
