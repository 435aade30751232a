#include "streamlap/copy.hpp"

#include <span>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/execute/placement.hpp"
#include "streamlap/detail/pipeline/frames.hpp"
#include "streamlap/detail/staging/copy_routes.hpp"

namespace streamlap {
namespace {

Place host_end(const HostArray& device, const HostArray& host, bool up) {
  if (device.bytes() != host.bytes()) {
    throw std::invalid_argument(fmt::format("the device array has {} bytes, and the host array {}",
                                            device.bytes(), host.bytes()));
  }
  if (!device.is_contiguous()) throw std::invalid_argument("the device array is not contiguous");
  if (const std::string fault = view_fault(host, up, !up); !fault.empty())
    throw std::invalid_argument("the host array " + fault);
  if (const ViewLayout* layout = host.layout();
      layout != nullptr && layout->converts() &&
      reinterpret_cast<std::uintptr_t>(device.data()) % layout->slot_bytes != 0) {
    throw std::invalid_argument(
        fmt::format("the device array is not aligned for {}", name_of(layout->slot_type)));
  }
  if (!(up ? device : host).writable()) throw std::invalid_argument("the destination is const");
  if (device.bytes() == 0) return Place::pinned;
  if (locate(device, "on the device") < Place::device) {
    throw std::invalid_argument("the device array is not on the current device");
  }
  const Place place = locate(host, "on the host");
  if (place == Place::device) throw std::invalid_argument("the host array is on a device");
  return host.is_contiguous() ? place : Place::pageable;
}

// Enqueues the copies of memory that CUDA knows, once all are found to be sound, and returns the
// rest.
std::vector<StagedCopy> pageable_rest(Direction direction, std::span<const Copy> copies,
                                      cudaStream_t stream) {
  const bool up = direction == Direction::up;
  std::vector<StagedCopy> pageable;
  std::vector<StagedCopy> known;
  for (const auto& [to, from] : copies) {
    const HostArray& device = up ? to : from;
    const HostArray& host = up ? from : to;
    (host_end(device, host, up) == Place::pageable ? pageable : known)
        .push_back({host, device.data()});
    if (const ViewLayout* layout = host.layout();
        !up && layout != nullptr && layout->is_indexed()) {
      // Earlier work may still be writing the indices.
      synchronize_stream(stream);
      require_distinct_rows(*layout);
    }
  }
  forget_old_error();
  for (const StagedCopy& copy : known) copy_plainly(direction, copy, stream);
  return pageable;
}

void copy_now(Direction direction, std::span<const Copy> copies, cudaStream_t stream) {
  const DeviceScope scope(current_device());
  const std::vector<StagedCopy> pageable = pageable_rest(direction, copies, stream);
  copy_and_wait(direction, pageable, !pageable.empty(), stream);
}

// The copy engines carry it, since its caller has other work for the GPU.
class PendingCopy : public PendingWork {
 public:
  // The host arrays are ready once the earlier work on `after` is done.
  PendingCopy(Direction direction, std::span<const StagedCopy> pageable, cudaStream_t after,
              cudaStream_t stream) {
    std::size_t bytes = 0;
    for (const StagedCopy& copy : pageable) bytes += copy.host.bytes();
    const bool up = direction == Direction::up;
    try {
      if (bytes != 0) {
        staged_.emplace(StagedWork::Needs{.uploads = up ? bytes : 0, .downloads = up ? 0 : bytes},
                        [this, stream] { recorded_ ? is_done() : is_idle(stream); });
        if (up && !is_idle(after)) staged_->follow(after);
        staged_->carry(direction, pageable, Carrier::engines, stream);
        staged_->close();
        staged_->precede(stream);
      }
      end_.record(stream);
      recorded_ = true;
    } catch (...) {
      cudaStreamSynchronize(stream);
      if (staged_) staged_->abandon();
      throw;
    }
  }

  Counts finish() override try {
    if (staged_) staged_->wait();
    end_.synchronize();
    return {};
  } catch (...) {
    cudaEventSynchronize(end_.get());
    if (staged_) staged_->abandon();
    throw;
  }

  [[nodiscard]] bool is_done() const override { return has_completed(end_.get()); }
  [[nodiscard]] bool ends_on_host() const override { return false; }
  void precede(cudaStream_t stream) override { stream_wait(stream, end_); }

 private:
  Event end_;
  bool recorded_ = false;
  std::optional<StagedWork> staged_;
};

Frame copy_later(Direction direction, std::span<const Copy> copies, cudaStream_t after,
                 cudaStream_t stream) {
  const DeviceScope scope(current_device());
  if (after != stream && !is_idle(after)) {
    const Event ready;
    ready.record(after);
    stream_wait(stream, ready);
  }
  return Frame(std::make_shared<FrameState>(std::make_unique<PendingCopy>(
      direction, pageable_rest(direction, copies, stream), after, stream)));
}

}  // namespace

void upload(const HostArray& device, const HostArray& host, cudaStream_t stream) {
  copy_now(Direction::up, std::array{Copy{device, host}}, stream);
}
void download(const HostArray& host, const HostArray& device, cudaStream_t stream) {
  copy_now(Direction::down, std::array{Copy{host, device}}, stream);
}
void upload(const std::vector<Copy>& copies, cudaStream_t stream) {
  copy_now(Direction::up, copies, stream);
}
void download(const std::vector<Copy>& copies, cudaStream_t stream) {
  copy_now(Direction::down, copies, stream);
}

Frame upload_async(const std::vector<Copy>& copies, cudaStream_t stream) {
  return copy_later(Direction::up, copies, stream, stream);
}
Frame download_async(const std::vector<Copy>& copies, cudaStream_t stream) {
  return copy_later(Direction::down, copies, stream, stream);
}
Frame upload_beside(const std::vector<Copy>& copies, cudaStream_t after, cudaStream_t stream) {
  return copy_later(Direction::up, copies, after, stream);
}

void set_staging_threads(std::size_t threads) { limit_staging_threads(threads); }

}  // namespace streamlap
