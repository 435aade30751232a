#pragma once

#include <string>

#include <nvtx3/nvToolsExt.h>

namespace streamlap {

// A range on the calling thread, in the domain "streamlap". It uses the C interface, since
// toolkits have nvtx3.hpp only from 12.9.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name) {
    nvtxEventAttributes_t attributes{};
    attributes.version = NVTX_VERSION;
    attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
    attributes.message.ascii = name;
    nvtxDomainRangePushEx(domain(), &attributes);
  }
  explicit NvtxRange(const std::string& name) : NvtxRange(name.c_str()) {}
  ~NvtxRange() { nvtxDomainRangePop(domain()); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;

  // Without a profiler, NVTX makes no domain. A name is then not worth formatting.
  static bool is_heard() { return domain() != nullptr; }

 private:
  static nvtxDomainHandle_t domain() {
    static auto* const handle = nvtxDomainCreateA("streamlap");
    return handle;
  }
};

}  // namespace streamlap
