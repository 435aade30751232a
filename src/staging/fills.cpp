#include "streamlap/detail/staging/fills.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>

#include "streamlap/detail/plan/values.hpp"
#include "streamlap/detail/plan/view_layout.hpp"
#include "streamlap/detail/staging/conversions.hpp"
#include "streamlap/detail/staging/runs.hpp"
#include "streamlap/detail/staging/vectorised.hpp"
#include "streamlap/units.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace streamlap {
namespace {

// Values pass through this much of the first-level cache between their runs and their conversion.
constexpr std::size_t batch_bytes = 16 * kibi;

// `walked` values come before these.
void convert_or_throw(const ViewLayout& layout, std::size_t walked, std::size_t count, bool upload,
                      std::byte* host, std::byte* slot, Stores stores) {
  const ValueType to = upload ? layout.slot_type : layout.host_type;
  const ValueType from = upload ? layout.host_type : layout.slot_type;
  const std::byte* source = upload ? host : slot;
  const std::optional<std::size_t> misfit = convert_values(to, upload ? slot : host, from, source,
                                                           count, upload ? stores : Stores::cached);
  if (!misfit) return;
  const std::string value = with_type(from, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>)
      return std::to_string(load<T>(source + (*misfit * sizeof(T))));
    return std::string();
  });
  throw std::range_error(fmt::format("the value {} at {} does not fit {}", value,
                                     layout.place_of(walked + *misfit), name_of(to)));
}

void convert_view(const HostArray& host, std::size_t offset, std::span<std::byte> staged,
                  bool upload, Stores stores) {
  const ViewLayout& layout = *host.layout();
  const std::size_t size = layout.host_bytes;
  const std::size_t first = offset / layout.slot_bytes;
  const std::size_t values = staged.size() / layout.slot_bytes;
  if (upload && layout.is_dense()) {
    return convert_or_throw(layout, first, values, true, host.data() + (first * size),
                            staged.data(), stores);
  }
  alignas(cache_line) std::array<std::byte, batch_bytes> batch;  // NOLINT(*-member-init)
  for (std::size_t done = 0; done < values; done += batch_bytes / size) {
    const std::size_t count = std::min(values - done, batch_bytes / size);
    const std::span own(batch.data(), count * size);
    if (upload) read_runs(host, (first + done) * size, own, Stores::cached);
    convert_or_throw(layout, first + done, count, upload, own.data(),
                     &staged[done * layout.slot_bytes], stores);
    if (!upload) write_runs(host, (first + done) * size, own);
  }
}

bool converts(const HostArray& host) {
  return host.layout() != nullptr && host.layout()->converts();
}

void fill_by(Stores stores, const HostArray& host, std::size_t offset,
             std::span<std::byte> staged) {
  if (converts(host)) return convert_view(host, host.skipped() + offset, staged, true, stores);
  read_runs(host, host.skipped() + offset, staged, stores);
}

bool reading_may_throw(const HostArray& host) {
  const ViewLayout* layout = host.layout();
  return layout != nullptr &&
         (layout->is_indexed() || may_not_fit(layout->host_type, layout->slot_type));
}

}  // namespace

void fill_cached(const HostArray& host, std::size_t offset, std::span<std::byte> staged) {
  fill_by(Stores::cached, host, offset, staged);
}

void fill_streaming(const HostArray& host, std::size_t offset, std::span<std::byte> staged) {
  fill_by(Stores::streaming, host, offset, staged);
}

void fill_demoted(const HostArray& host, std::size_t offset, std::span<std::byte> staged) {
  // Only a long string move overwrites a slot's lines without fetching them.
  if (converts(host) || has_short_runs(host)) return fill_streaming(host, offset, staged);
  fill_cached(host, offset, staged);
  demote(staged);
}

void drain_streaming(const HostArray& host, std::size_t offset, std::span<std::byte> staged) {
  if (converts(host))
    return convert_view(host, host.skipped() + offset, staged, false, Stores::streaming);
  write_runs(host, host.skipped() + offset, staged);
}

void require_readable(const HostArray& host) {
  if (!reading_may_throw(host)) return;
  std::vector<std::byte> unused(std::min(host.bytes(), batch_bytes));
  for (std::size_t done = 0; done < host.bytes(); done += unused.size())
    fill_cached(host, done, std::span(unused).first(std::min(unused.size(), host.bytes() - done)));
}

#ifdef __x86_64__
[[gnu::target("cldemote")]] void demote(std::span<std::byte> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += cache_line) _cldemote(&bytes[at]);
}
#else
void demote(std::span<std::byte> /*bytes*/) {}
#endif

}  // namespace streamlap
