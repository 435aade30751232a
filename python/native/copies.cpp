#include "copies.hpp"

#include <algorithm>
#include <memory>

#include <nanobind/stl/unique_ptr.h>
#include <unistd.h>

#include "streamlap/copy.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "views.hpp"

namespace streamlap::python {
namespace {

// Each has an address on the device.
using PythonCopies = std::vector<std::tuple<std::uintptr_t, PythonView>>;

std::vector<Copy> copies_of(const PythonCopies& described, bool is_upload) {
  std::vector<Copy> copies;
  copies.reserve(described.size());
  for (const auto& [address, view] : described) {
    const HostArray host = host_array_of(view);
    const HostArray device = std::span(pointer_from<std::byte*>(address), host.bytes());
    copies.push_back(is_upload ? Copy{device, host} : Copy{host, device});
  }
  return copies;
}

template <bool is_upload>
void copy_all(const PythonCopies& described, int device, std::uintptr_t stream) {
  const DeviceScope scope(device);
  const std::vector<Copy> copies = copies_of(described, is_upload);
  auto* const after = pointer_from<cudaStream_t>(stream);
  is_upload ? upload(copies, after) : download(copies, after);
}

// An upload that the caller need not wait for. Finding out where its ends are, and waiting, take
// longer than a small copy's call.
void send(const PythonCopies& described, int device, std::uintptr_t stream) {
  constexpr std::size_t small = 64 * kibi;
  const DeviceScope scope(device);
  const std::vector<Copy> copies = copies_of(described, true);
  auto* const after = pointer_from<cudaStream_t>(stream);
  const auto is_small = [](const Copy& copy) {
    return copy.from.is_contiguous() && copy.from.bytes() <= small;
  };
  if (!std::ranges::all_of(copies, is_small)) return upload(copies, after);
  for (const auto& [to, from] : copies) copy_in_parts(to.data(), from.data(), from.bytes(), after);
}

class PendingUpload {
 public:
  // `kept` owns the memory at both ends.
  explicit PendingUpload(nb::object kept) : kept_(std::move(kept)) {}
  PendingUpload(const PendingUpload&) = delete;
  PendingUpload& operator=(const PendingUpload&) = delete;

  ~PendingUpload() {
    // The child of a fork has neither the threads nor the CUDA context that would be waited for.
    if (frame_ && getpid() != process_) std::ignore = frame_.release();
    if (!frame_) return;
    const nb::gil_scoped_release released;
    try {
      wait();
    } catch (...) {  // NOLINT(*-empty-catch): nobody wants this batch
    }
  }

  // A failure is kept for `wait`. False if there is nothing to wait for.
  bool start(auto&& enqueue) {
    try {
      frame_ = enqueue();
      if (frame_) process_ = getpid();
    } catch (...) {
      error_ = std::current_exception();
    }
    return frame_ || error_;
  }

  void wait() {
    if (error_) std::rethrow_exception(error_);
    if (const std::unique_ptr<Frame> frame = std::move(frame_)) frame->wait();
  }

 private:
  nb::object kept_;
  std::unique_ptr<Frame> frame_;
  std::exception_ptr error_;
  pid_t process_ = 0;
};

class UploadStream {
 public:
  explicit UploadStream(int device) : device_(device) {}

  std::unique_ptr<PendingUpload> start(const PythonCopies& described, std::uintptr_t after,
                                       nb::object kept) {
    auto pending = std::make_unique<PendingUpload>(std::move(kept));
    const bool is_pending = without_gil([&] {
      return pending->start([&] {
        const DeviceScope scope(device_);
        return enqueue(copies_of(described, true), pointer_from<cudaStream_t>(after));
      });
    });
    return is_pending ? std::move(pending) : nullptr;
  }

 private:
  std::unique_ptr<Frame> enqueue(const std::vector<Copy>& copies, cudaStream_t after) {
    // Less is copied in about the time that a second stream's events and signals take.
    constexpr std::size_t worth_a_stream = 256 * kibi;
    std::size_t bytes = 0;
    for (const Copy& copy : copies) bytes += copy.to.bytes();
    if (bytes < worth_a_stream && is_idle(after)) {
      upload(copies, after);
      return nullptr;
    }
    if (!stream_) stream_.emplace("streamlap prefetch");
    return std::make_unique<Frame>(upload_beside(copies, after, stream_->get()));
  }

  int device_;
  std::optional<Stream> stream_;
};

}  // namespace

void bind_copies(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> waits;
  module.def("upload", copy_all<true>, waits);
  module.def("send", send, waits);
  module.def("download", copy_all<false>, waits);
  nb::class_<PendingUpload>(module, "PendingUpload").def("wait", &PendingUpload::wait, waits);
  nb::class_<UploadStream>(module, "UploadStream")
      .def(nb::init<int>())
      .def("start", &UploadStream::start);
}

}  // namespace streamlap::python
