#include "streamlap/detail/staging/copy_routes.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <tuple>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/staging/narrowing.hpp"

namespace streamlap {
namespace {

using namespace std::chrono_literals;

// The driver sends less than this inside its command stream.
constexpr std::size_t least_staged = 48 * kibi;
// Long enough for threads to wake, which the first half of a stint leaves them time for.
constexpr Microseconds stint_length = 1ms;
constexpr double most_patience = 128;
// Threads that slow down by this much may have lost their cores, which the driver does not need.
constexpr double threads_slowed = 1.5;
// A kernel takes multiprocessors from other work, so it has to be clearly faster.
constexpr double kernel_handicap = 1.05;
// From here on a stint is one copy, and the engines do as well as a kernel.
constexpr std::size_t large_copy = 96 * mebi;
// No driver stages faster, so it gets no stint while another route does.
constexpr double drivers_best_us_per_byte = 1 / 25e3;

struct Choosers {
  std::mutex mutex;
  std::map<std::tuple<int, Direction, std::size_t, bool, Content>, RouteChooser> by_kind;
};

Choosers& choosers() {
  static Choosers all;
  return all;
}

std::size_t index_of(Route route) { return static_cast<std::size_t>(route); }

Content content_of(Direction direction, std::span<const StagedCopy> copies) {
  if (direction == Direction::down) return Content::plain;
  const HostArray& largest = std::ranges::max_element(copies, {}, [](const StagedCopy& copy) {
                               return copy.host.bytes();
                             })->host;
  return seems_narrow(largest.as<const std::byte>()) ? Content::narrow : Content::plain;
}

void copy_by(Route route, Direction direction, std::span<const StagedCopy> copies,
             std::size_t bytes, cudaStream_t stream) {
  if (route == Route::driver) {
    for (const StagedCopy& copy : copies) copy_plainly(direction, copy, stream);
    return synchronize_stream(stream);
  }
  const bool up = direction == Direction::up;
  StagedWork work({.uploads = up ? bytes : 0, .downloads = up ? 0 : bytes},
                  [stream] { is_idle(stream); });
  try {
    work.carry(direction, copies, route == Route::kernel ? Carrier::kernel : Carrier::engines,
               stream);
    work.close();
    work.wait();
  } catch (...) {
    work.close();
    cudaStreamSynchronize(stream);
    work.abandon();
    throw;
  }
}

}  // namespace

void RouteChooser::record(Route route, std::size_t bytes, Microseconds time) {
  if (route != route_) return;
  // A stint's first copies meet what the last route left: cold slots, or threads in their way.
  const bool counts =
      route == best_ ? clock_ > Microseconds::zero() : stint_ >= stint_length / 2 && calls_ != 0;
  clock_ += time;
  stint_ += time;
  ++calls_;
  if (!counts) return;
  timed_ += time;
  timed_bytes_ += bytes;
  if (stint_ >= stint_length) end_stint(timed_.count() / static_cast<double>(timed_bytes_), bytes);
}

void RouteChooser::end_stint(double us_per_byte, std::size_t bytes) {
  Record& own = records_.at(index_of(route_));
  Record& best = records_.at(index_of(best_));
  if (route_ == Route::kernel) us_per_byte *= kernel_handicap;
  // The best route's figure moves by a quarter, so that one delay does not unseat it.
  const bool smooths = route_ == best_ && own.us_per_byte != 0;
  own.us_per_byte += (us_per_byte - own.us_per_byte) * (smooths ? 0.25 : 1);
  if (route_ != best_) {
    const bool wins = own.us_per_byte < best.us_per_byte;
    Record& loser = wins ? best : own;
    const double lost = std::max(0.1, 1 - (best.us_per_byte / own.us_per_byte));
    // A narrow loss may be chance, and a wide one is not.
    loser.patience =
        wins ? 2 : std::clamp(4 * loser.patience, most_patience * lost * lost, most_patience);
    loser.due = clock_ + (loser.patience * (wins ? 1 : lost) * stint_);
    loser.lost_to = std::min(own.us_per_byte, best.us_per_byte);
    if (wins) best_ = route_;
  }
  route_ = best_;
  for (const Route route : {Route::driver, Route::kernel, Route::engines}) {
    const double to_beat = records_.at(index_of(best_)).us_per_byte;
    const bool hopeless =
        route == Route::driver
            ? content_ == Content::view || to_beat < drivers_best_us_per_byte
            : route == Route::kernel && content_ == Content::plain && bytes >= large_copy;
    const Record& other = records_.at(index_of(route));
    const bool is_due =
        other.due <= clock_ || (route == Route::driver && to_beat > threads_slowed * other.lost_to);
    if (route != best_ && !hopeless && is_due) route_ = route;
  }
  calls_ = timed_bytes_ = 0;
  stint_ = timed_ = {};
}

void forget_routes() {
  const std::scoped_lock lock(choosers().mutex);
  // In place, since a copy that is under way holds its chooser.
  for (auto& [kind, chooser] : choosers().by_kind) chooser = RouteChooser(std::get<Content>(kind));
}

void copy_plainly(Direction direction, const StagedCopy& copy, cudaStream_t stream) {
  std::byte* const host = copy.host.data();
  const bool up = direction == Direction::up;
  copy_in_parts(up ? copy.device : host, up ? host : copy.device, copy.host.bytes(), stream);
}

void copy_and_wait(Direction direction, std::span<const StagedCopy> copies, bool pageable,
                   cudaStream_t stream) {
  std::size_t bytes = 0;
  for (const StagedCopy& copy : copies) bytes += copy.host.bytes();
  const bool has_views = std::ranges::any_of(
      copies, [](const StagedCopy& copy) { return !copy.host.is_contiguous(); });
  const bool is_plain = !has_views && (!pageable || bytes < least_staged);
  // The host reads a pageable array at once. The wait is also no part of a route's time.
  const bool waits_first = !is_plain || (pageable && direction == Direction::up);
  if (waits_first && !is_idle(stream)) synchronize_stream(stream);
  if (is_plain) return copy_by(Route::driver, direction, copies, bytes, stream);

  const Content content = has_views ? Content::view : content_of(direction, copies);
  static std::chrono::steady_clock::time_point last_end;
  static std::size_t since_pause = 0;
  std::unique_lock lock(choosers().mutex);
  const auto start = std::chrono::steady_clock::now();
  since_pause = bytes + (start - last_end < awake_between_calls ? since_pause : 0);
  RouteChooser* chooser = nullptr;
  Route route = has_views ? Route::engines : Route::driver;
  if (since_pause >= worth_waking_threads) {
    const auto key =
        std::tuple(current_device(), direction, std::bit_width(bytes), copies.size() > 1, content);
    chooser = &choosers().by_kind.try_emplace(key, content).first->second;
    route = chooser->route();
  }
  lock.unlock();
  copy_by(route, direction, copies, bytes, stream);
  lock.lock();
  last_end = std::chrono::steady_clock::now();
  if (chooser != nullptr) chooser->record(route, bytes, last_end - start);
}

}  // namespace streamlap
