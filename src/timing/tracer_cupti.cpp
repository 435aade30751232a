#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

#include <cupti.h>
#include <cxxabi.h>
#include <fmt/format.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/timing/tracer.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

#if CUPTI_API_VERSION >= 130000
using KernelRecord = CUpti_ActivityKernel10;
#else
using KernelRecord = CUpti_ActivityKernel9;
#endif

constexpr std::size_t buffer_bytes = mebi;
// `KERNEL` records would serialise the kernels.
constexpr std::array recorded_kinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                    CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET};

// CUPTI's callbacks take no context of ours, and may come from its own thread.
struct Collected {
  std::mutex mutex;
  Trace activities;
  std::size_t dropped = 0;
};

Collected& collected() {
  static Collected instance;
  return instance;
}

void check_cupti(CUptiResult status) {
  if (status == CUPTI_SUCCESS) return;
  const char* text = "unknown";
  cuptiGetResultString(status, &text);
  const bool taken = status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  throw TracingUnavailable(
      fmt::format("{} ({})", taken ? "a profiler holds CUPTI" : "CUPTI failed", text));
}

std::string demangled(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

Activity common_part(ActivityKind kind, const auto& record, std::string name) {
  return {kind, record.start, record.end, record.deviceId, record.streamId, std::move(name)};
}

Activity activity_of(const KernelRecord& record) {
  Activity activity = common_part(ActivityKind::kernel, record, demangled(record.name));
  activity.resources = {record.registersPerThread, record.blockX * record.blockY * record.blockZ,
                        record.staticSharedMemory, record.dynamicSharedMemory};
  return activity;
}

Activity activity_of(const CUpti_ActivityMemcpy6& record) {
  const auto host = [](std::uint8_t kind) {
    return kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ? "Pageable" : "Pinned";
  };
  Activity activity =
      common_part(ActivityKind::device_copy, record, "Memcpy DtoD (Device -> Device)");
  if (record.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD) {
    activity.kind = ActivityKind::h2d;
    activity.name = fmt::format("Memcpy HtoD ({} -> Device)", host(record.srcKind));
  } else if (record.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH) {
    activity.kind = ActivityKind::d2h;
    activity.name = fmt::format("Memcpy DtoH (Device -> {})", host(record.dstKind));
  }
  activity.bytes = record.bytes;
  return activity;
}

Activity activity_of(const CUpti_ActivityMemset4& record) {
  Activity activity = common_part(ActivityKind::memset, record, "Memset (Device)");
  activity.bytes = record.bytes;
  return activity;
}

void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
  *buffer = new std::uint8_t[buffer_bytes];
  *size = buffer_bytes;
  *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext context, std::uint32_t stream, std::uint8_t* buffer,
                          std::size_t /*size*/, std::size_t filled) {
  const std::unique_ptr<std::uint8_t[]> owner(buffer);
  const std::scoped_lock lock(collected().mutex);
  Trace& activities = collected().activities;
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      activities.push_back(activity_of(*reinterpret_cast<const KernelRecord*>(record)));
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      activities.push_back(activity_of(*reinterpret_cast<const CUpti_ActivityMemcpy6*>(record)));
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      activities.push_back(activity_of(*reinterpret_cast<const CUpti_ActivityMemset4*>(record)));
    }
  }
  std::size_t dropped = 0;
  if (cuptiActivityGetNumDroppedRecords(context, stream, &dropped) == CUPTI_SUCCESS) {
    collected().dropped += dropped;
  }
}

std::uint64_t CUPTIAPI wall_clock_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Merely disabled, CUPTI goes on slowing every launch, so it is detached after each use. That frees
// every client's handles, so it is used only as its one subscriber. PyTorch's profiler stays
// subscribed once it has run, and would crash at exit.
class Attachment {
 public:
  Attachment() {
    const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
    check_cupti(cuptiSubscribe(&subscriber_, ignore, nullptr));
  }
  ~Attachment() {
    cudaDeviceSynchronize();
    for (const CUpti_ActivityKind kind : recorded_kinds) cuptiActivityDisable(kind);
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    cuptiUnsubscribe(subscriber_);
    cuptiFinalize();
    // The detachment completes in the next CUDA call, which should not be a timed one.
    cudaDeviceSynchronize();
    collected().activities.clear();
    collected().dropped = 0;
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;

 private:
  CUpti_SubscriberHandle subscriber_ = nullptr;
};

Trace trace_once(const std::function<void()>& work) {
  work();
  synchronize_device();
  check_cupti(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  const std::scoped_lock lock(collected().mutex);
  Trace trace = std::exchange(collected().activities, {});
  const auto lost =
      collected().dropped + std::ranges::count_if(trace, [](const Activity& activity) {
        return activity.start_ns == 0 || activity.end_ns < activity.start_ns;
      });
  if (lost != 0) throw TracingUnavailable(fmt::format("CUPTI lost {} records", lost));
  if (trace.empty()) throw TracingUnavailable("CUPTI recorded nothing");
  std::ranges::sort(trace, {}, &Activity::start_ns);
  return trace;
}

}  // namespace

std::vector<Trace> trace_passes(std::size_t passes, const std::function<void()>& work) {
  synchronize_device();
  const Attachment attachment;
  // CUPTI's default clock, in case an earlier client left one that counts processor cycles.
  check_cupti(cuptiActivityRegisterTimestampCallback(wall_clock_ns));
  check_cupti(cuptiActivityRegisterCallbacks(lend_buffer, take_buffer));
  for (const CUpti_ActivityKind kind : recorded_kinds) check_cupti(cuptiActivityEnable(kind));
  trace_once(work);
  std::vector<Trace> traces;
  while (traces.size() < passes) traces.push_back(trace_once(work));
  return traces;
}

}  // namespace streamlap
