#include <iostream>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "streamlap/detail/model/advice.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"
#include "streamlap_version.hpp"

namespace {

using namespace streamlap;

std::string verdict(const Advice& advice) {
  if (advice.spec.schedule != Schedule::serial) {
    return fmt::format("Use {}: predicted to be {:.2f} times as fast as one stream.",
                       describe(advice.spec), advice.serial / advice.predicted);
  }
  if (advice.limit == "launch" || advice.limit == "serial") {
    return "Streams cannot help: the work is so short that more calls would cost more than they "
           "hide.";
  }
  const char* stage = advice.limit == "h2d" ? "upload" : "download";
  return fmt::format("Streams cannot help: the {} takes the time, and leaves too little to hide.",
                     advice.limit == "kernel" ? "kernel" : stage);
}

void print_text(const Advice& advice, const MachineProfile& profile) {
  fmt::print("{}\n", verdict(advice));
  if (advice.mapped) {
    fmt::print("If the kernel touches each byte once, try zero_copy: predicted {}.\n",
               format_duration(*advice.mapped));
  }
  fmt::print(
      "\nPrediction for {}, from pinned memory:\n  schedule      {}\n  streams       {}\n"
      "  chunks        {}\n  predicted_us  {:.1f}\n  serial_us     {:.1f}\n  limit         {}\n",
      profile.gpu, name_of(advice.spec.schedule), advice.spec.streams, advice.spec.chunks,
      advice.predicted.count(), advice.serial.count(), advice.limit);
}

void print_json(const Advice& advice) {
  const nlohmann::ordered_json json{{"schedule", name_of(advice.spec.schedule)},
                                    {"streams", advice.spec.streams},
                                    {"chunks", advice.spec.chunks},
                                    {"predicted_us", advice.predicted.count()},
                                    {"serial_us", advice.serial.count()},
                                    {"limit", advice.limit},
                                    {"advice", verdict(advice)}};
  fmt::print("{}\n", json.dump(2));
}

template <class T>
void add_quantity(CLI::App& app, const std::string& flag, T& value, auto parse, const char* help) {
  const auto store = [&value, flag, parse](const std::string& text) {
    try {
      value = parse(text);
    } catch (const UsageError& error) {
      throw CLI::ValidationError(flag, error.what());
    }
  };
  app.add_option_function<std::string>(flag, store, help)->required();
}

int run(int argc, char** argv) {
  CLI::App app("Predicts the best schedule for a pipeline from a machine profile. Needs no GPU.",
               "streamlap-advise");
  app.set_version_flag("--version", fmt::format("streamlap {}", streamlap_version));
  std::string profile_file;
  std::string format = "text";
  Traffic traffic;
  app.add_option("--profile", profile_file, "Written by streamlap-bench --calibrate")->required();
  add_quantity(app, "--up", traffic.bytes_up, parse_bytes, "Bytes to the GPU, such as 512MiB");
  add_quantity(app, "--down", traffic.bytes_down, parse_bytes, "Bytes back, such as 256MiB");
  add_quantity(app, "--kernel", traffic.kernel, parse_duration,
               "Time on resident data, such as 0.3ms");
  app.add_option("--format", format, "Output format")->check(CLI::IsMember({"text", "json"}));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  }

  const MachineProfile profile = read_profile(profile_file);
  const Advice advice = advise(traffic, profile);
  if (format == "json") {
    print_json(advice);
  } else {
    print_text(advice, profile);
  }
  return exit_fine;
}

}  // namespace

int main(int argc, char** argv) try {
  return run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "streamlap-advise: " << error.what() << '\n';
  return exit_usage;
}
