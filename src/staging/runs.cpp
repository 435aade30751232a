#include "streamlap/detail/staging/runs.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "streamlap/detail/plan/view_layout.hpp"
#include "streamlap/detail/staging/vectorised.hpp"
#include "streamlap/units.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace streamlap {
namespace {

#ifdef __x86_64__
constexpr std::size_t stride = 128;

[[gnu::target("avx2")]] void stream_stride(std::byte* to, const std::byte* from) {
#pragma GCC unroll 4
  for (std::size_t part = 0; part < stride; part += sizeof(__m256i)) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + part),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + part)));
  }
}

// A core's prefetcher follows each page by itself, so four at once keep more lines in flight.
[[gnu::target("avx2")]] std::size_t stream_strides(std::byte* to, const std::byte* from,
                                                   std::size_t bytes) {
  constexpr std::size_t page = 4 * kibi;
  constexpr std::size_t block = 4 * page;
  std::size_t done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % stride);
  std::memcpy(to, from, done);
  for (; done + block <= bytes; done += block) {
    for (std::size_t first = done; first < done + page; first += stride) {
      for (std::size_t at = first; at < done + block; at += page) stream_stride(to + at, from + at);
    }
  }
  for (; done + stride <= bytes; done += stride) stream_stride(to + done, from + done);
  return done;
}
#endif

void streaming_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __x86_64__
  if (used_instruction_set != InstructionSet::baseline) done = stream_strides(to, from, bytes);
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

// No later store may announce non-temporal ones that are still on their way.
void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// A shorter run is mostly partial lines, for which non-temporal stores are slow.
constexpr std::size_t min_streamed_run = 1024;

template <bool reads>
class RunCopier {
 public:
  RunCopier(const HostArray& host, Stores stores) : first_(host.data()), stores_(stores) {
    if (const ViewLayout* layout = host.layout()) {
      indexed_ = layout->is_indexed() ? layout : nullptr;
      axes_ = layout->axes;
      run_ = layout->host_bytes;
      while (axes_.size() > (indexed_ != nullptr ? 1 : 0) &&
             std::cmp_equal(axes_.back().host, run_)) {
        run_ *= axes_.back().length;
        axes_ = axes_.first(axes_.size() - 1);
      }
    } else if (host.pitch() != 0) {
      rows_ = {SIZE_MAX, static_cast<std::ptrdiff_t>(host.pitch())};
      axes_ = {&rows_, 1};
      run_ = host.row_bytes();
    }
  }
  RunCopier(const RunCopier&) = delete;
  RunCopier& operator=(const RunCopier&) = delete;

  void copy(std::size_t offset, std::span<std::byte> dense) const {
    if (axes_.empty()) {
      copy_run(first_ + offset, dense.data(), dense.size());
    } else {
      copy_lines(offset, dense);
    }
    if (stores_ == Stores::streaming) finish_streaming();
  }

 private:
  // A line is the runs along the last axis.
  void copy_lines(std::size_t offset, std::span<std::byte> dense) const {
    const std::size_t line_length = axes_.back().length;
    while (!dense.empty()) {
      const std::size_t number = offset / run_;
      const std::size_t column = offset % run_;
      const std::size_t along = number % line_length;
      std::byte* const line = line_at(number / line_length);
      std::size_t bytes = std::min(dense.size() / run_, line_length - along) * run_;
      if (column != 0 || bytes == 0) {
        bytes = std::min(dense.size(), run_ - column);
        copy_run(line + distance(axes_.size() - 1, along) + column, dense.data(), bytes);
      } else {
        copy_line(line, along, dense.first(bytes));
      }
      offset += bytes;
      dense = dense.subspan(bytes);
    }
  }

  [[nodiscard]] std::ptrdiff_t distance(std::size_t axis, std::size_t along) const {
    const std::size_t place = axis == 0 && indexed_ != nullptr ? indexed_->row(along) : along;
    return static_cast<std::ptrdiff_t>(place) * axes_[axis].host;
  }

  [[nodiscard]] std::byte* line_at(std::size_t number) const {
    std::byte* line = first_;
    for (std::size_t axis = axes_.size() - 1; axis-- != 0; number /= axes_[axis].length)
      line += distance(axis, number % axes_[axis].length);
    return line;
  }

  void copy_line(std::byte* line, std::size_t along, std::span<std::byte> dense) const {
    switch (run_) {
      case 1: return copy_line_of<1>(line, along, dense);
      case 2: return copy_line_of<2>(line, along, dense);
      case 4: return copy_line_of<4>(line, along, dense);
      case 8: return copy_line_of<8>(line, along, dense);
      default: return copy_line_of<0>(line, along, dense);
    }
  }

  // With a known size, a run is one move.
  template <std::size_t known>
  void copy_line_of(std::byte* line, std::size_t along, std::span<std::byte> dense) const {
    const std::size_t run = known != 0 ? known : run_;
    const std::size_t count = dense.size() / run;
    const std::ptrdiff_t step = axes_.back().host;
    const auto copy_one = [&](std::byte* array, std::size_t number) {
      std::byte* const own = dense.data() + (number * run);
      if constexpr (known == 0) return copy_run(array, own, run);
      std::memcpy(reads ? own : array, reads ? array : own, known);
    };
    const ViewLayout* const indexed = axes_.size() == 1 ? indexed_ : nullptr;
    const auto at = [&](std::size_t number) {
      const std::size_t place = indexed != nullptr ? indexed->row(along + number) : along + number;
      return line + (static_cast<std::ptrdiff_t>(place) * step);
    };
    // The processor's prefetcher follows these by itself.
    if (indexed == nullptr && std::abs(step) <= std::ptrdiff_t{cache_line}) {
      std::byte* array = at(0);
#pragma GCC unroll 4
      for (std::size_t number = 0; number < count; ++number, array += step) copy_one(array, number);
      return;
    }
    const std::size_t lead = std::clamp<std::size_t>(look_ahead_bytes / run, 1, 32);
    const std::size_t fetched = !reads && is_streamed(run) ? 0 : std::min(run, tile_bytes);
    for (std::size_t number = 0; number < count + lead; ++number) {
      if (number < count && fetched != 0) {
        const std::byte* const later = at(number);
        prefetch_lines(later, fetched + (reinterpret_cast<std::uintptr_t>(later) % cache_line));
      }
      if (number >= lead) copy_one(at(number - lead), number - lead);
    }
  }

  [[nodiscard]] bool is_streamed(std::size_t bytes) const {
    return stores_ == Stores::streaming && bytes >= min_streamed_run;
  }

  void copy_run(std::byte* array, std::byte* own, std::size_t bytes) const {
    if (is_streamed(bytes)) return streaming_copy(reads ? own : array, reads ? array : own, bytes);
    // The C library's string moves write whole lines without reading them first, which counts since
    // the GPU has taken a slot's lines from this core.
    std::memcpy(reads ? own : array, reads ? array : own, bytes);
  }

  std::byte* first_;
  Stores stores_;
  std::size_t run_ = 0;                     // contiguous bytes
  std::span<const ViewLayout::Step> axes_;  // outside a run
  ViewLayout::Step rows_;
  const ViewLayout* indexed_ = nullptr;
};

}  // namespace

void read_runs(const HostArray& host, std::size_t offset, std::span<std::byte> to, Stores stores) {
  RunCopier<true>(host, stores).copy(offset, to);
}

void write_runs(const HostArray& host, std::size_t offset, std::span<std::byte> from) {
  RunCopier<false>(host, Stores::streaming).copy(offset, from);
}

}  // namespace streamlap
