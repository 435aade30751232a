#include "streamlap/detail/staging/runs.hpp"

#include <algorithm>
#include <array>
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
  std::size_t done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % cache_line);
  if (done != 0) std::memcpy(to, from, done);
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
  const std::size_t lines = (bytes - done) / cache_line * cache_line;
  store_lines(to + done, from + done, lines, Stores::streaming);
  done += lines;
  if (done != bytes) std::memcpy(to + done, from + done, bytes - done);
}

// Most lines of a shorter run are partial, and non-temporal stores are slow for those.
constexpr std::size_t min_long_run = kibi;

// Where a host array's contiguous runs are.
class Runs {
 public:
  explicit Runs(const HostArray& host) : first_(host.data()) {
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
  Runs(const Runs&) = delete;
  Runs& operator=(const Runs&) = delete;

  [[nodiscard]] bool are_short() const { return !axes_.empty() && run_ < min_long_run; }

  [[nodiscard]] bool are_whole_lines() const {
    std::size_t bits = reinterpret_cast<std::uintptr_t>(first_) | run_;
    for (const ViewLayout::Step& axis : axes_) bits |= axis.host;
    return bits % cache_line == 0;
  }

  // Calls `use(offset, bytes)` for batches that cover these bytes, with the next one's short runs
  // on their way to the cache. A tight loop of prefetches keeps the most page walks going.
  void in_batches(std::size_t offset, std::size_t bytes, bool prefetches, auto use) const {
    if (!are_short()) return use(offset, bytes);
    // The processor's prefetcher follows these by itself.
    prefetches &= is_last_indexed() || std::abs(axes_.back().host) > std::ptrdiff_t{cache_line};
    const std::size_t end = offset + bytes;
    for (std::size_t fetched = offset; offset < end; offset += run_batch) {
      const std::size_t wanted = std::min(end, offset + run_batch + look_ahead_bytes);
      if (prefetches) {
        for_each(fetched, wanted - fetched, [](std::byte* run, std::size_t, auto size) {
          const std::size_t skew = reinterpret_cast<std::uintptr_t>(run) % cache_line;
          prefetch_lines(run - skew, size + skew);
        });
      }
      fetched = wanted;
      use(offset, std::min(run_batch, end - offset));
    }
  }

  // Calls `use(run, bytes before it, its size)`. A common size is a constant, so that a copy is one
  // move.
  void for_each(std::size_t offset, std::size_t bytes, auto use) const {
    if (axes_.empty()) return use(first_ + offset, 0, bytes);
    // A line is the runs along the last axis.
    const std::size_t line_length = axes_.back().length;
    for (std::size_t done = 0; done < bytes;) {
      const std::size_t number = (offset + done) / run_;
      const std::size_t column = (offset + done) % run_;
      const std::size_t along = number % line_length;
      std::byte* const line = line_at(number / line_length);
      const std::size_t count = std::min((bytes - done) / run_, line_length - along);
      if (column != 0 || count == 0) {
        const std::size_t part = std::min(bytes - done, run_ - column);
        use(line + distance(axes_.size() - 1, along) + column, done, part);
        done += part;
        continue;
      }
      const auto with = [&](auto size) { along_line(line, along, count, done, size, use); };
      switch (run_) {
        case 1: with(std::integral_constant<std::size_t, 1>()); break;
        case 2: with(std::integral_constant<std::size_t, 2>()); break;
        case 4: with(std::integral_constant<std::size_t, 4>()); break;
        case 8: with(std::integral_constant<std::size_t, 8>()); break;
        default: with(run_);
      }
      done += count * run_;
    }
  }

  static constexpr std::size_t run_batch = 2 * kibi;

 private:
  [[nodiscard]] bool is_last_indexed() const { return indexed_ != nullptr && axes_.size() == 1; }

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

  void along_line(std::byte* line, std::size_t along, std::size_t count, std::size_t done,
                  auto size, auto use) const {
    const std::ptrdiff_t step = axes_.back().host;
    if (is_last_indexed()) {
      for (std::size_t run = 0; run < count; ++run)
        use(line + distance(0, along + run), done + (run * size), size);
      return;
    }
    line += static_cast<std::ptrdiff_t>(along) * step;
#pragma GCC unroll 4
    for (std::size_t run = 0; run < count; ++run, line += step)
      use(line, done + (run * size), size);
  }

  std::byte* first_;
  std::size_t run_ = 0;                     // its bytes
  std::span<const ViewLayout::Step> axes_;  // outside a run
  ViewLayout::Step rows_;
  const ViewLayout* indexed_ = nullptr;
};

}  // namespace

bool has_short_runs(const HostArray& host) { return Runs(host).are_short(); }

void read_runs(const HostArray& host, std::size_t offset, std::span<std::byte> to, Stores stores) {
  const Runs runs(host);
  const bool streams = stores == Stores::streaming;
  // Short runs are put together here, and leave as whole lines.
  alignas(cache_line) std::array<std::byte, Runs::run_batch> batch;  // NOLINT(*-member-init)
  runs.in_batches(offset, to.size(), true, [&](std::size_t first, std::size_t bytes) {
    std::byte* const slot = to.data() + (first - offset);
    if (streams && !runs.are_short()) {
      return runs.for_each(first, bytes, [slot](std::byte* run, std::size_t before, auto size) {
        streaming_copy(slot + before, run, size);
      });
    }
    // For long runs, the C library's string moves write whole lines without reading them first.
    std::byte* const dense = streams ? batch.data() : slot;
    runs.for_each(first, bytes, [dense](std::byte* run, std::size_t before, auto size) {
      std::memcpy(dense + before, run, size);
    });
    if (streams) streaming_copy(slot, dense, bytes);
  });
  if (streams) finish_streaming();
}

void write_runs(const HostArray& host, std::size_t offset, std::span<std::byte> from) {
  const Runs runs(host);
  const bool streams = !runs.are_short() || runs.are_whole_lines();
  runs.in_batches(offset, from.size(), !streams, [&](std::size_t first, std::size_t bytes) {
    const std::byte* const slot = from.data() + (first - offset);
    if (streams) {
      return runs.for_each(first, bytes, [slot](std::byte* run, std::size_t before, auto size) {
        streaming_copy(run, slot + before, size);
      });
    }
    runs.for_each(first, bytes, [slot](std::byte* run, std::size_t before, auto size) {
      std::memcpy(run, slot + before, size);
    });
  });
  finish_streaming();
}

}  // namespace streamlap
