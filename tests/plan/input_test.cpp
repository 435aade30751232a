#include <gmock/gmock.h>

#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"
#include "tests/model/ideal_machine.hpp"

namespace streamlap {
namespace {

void expect_refusal(auto parse, const std::string& text, const std::string& words) {
  EXPECT_THAT([&] { parse(text); },
              ::testing::ThrowsMessage<UsageError>(::testing::HasSubstr(words)))
      << text;
}

TEST(Units, AreRead) {
  EXPECT_EQ(parse_count("4096"), 4096U);
  EXPECT_EQ(parse_count("3Gi"), 3 * gibi);
  EXPECT_EQ(parse_bytes("1.5 GB"), 1'500'000'000U);
  EXPECT_EQ(parse_bytes("512MiB"), 512 * mebi);
  EXPECT_EQ(parse_bytes("0"), 0U);
  EXPECT_DOUBLE_EQ(parse_duration("0.3ms").count(), 300);
}

TEST(Units, BadOnesNameTheirFault) {
  expect_refusal(parse_bytes, "512", "has no unit");
  expect_refusal(parse_bytes, "-1MiB", "is negative");
  expect_refusal(parse_bytes, "1e30B", "too large");
  expect_refusal(parse_duration, "3 fortnights", "unknown unit");
  expect_refusal(parse_duration, "nanms", "not a number");
  expect_refusal(parse_count, "0", "whole number");
  expect_refusal(parse_count, "1.5", "whole number");
}

TEST(Units, AreWrittenShort) {
  EXPECT_EQ(format_count(64 * mebi), "64Mi");
  EXPECT_EQ(format_count(4097), "4097");
  EXPECT_EQ(format_bytes(3 * gibi / 2), "1.5 GiB");
  EXPECT_EQ(format_duration(Microseconds(12345)), "12.35 ms");
}

TEST(Profile, SurvivesARoundTripAndAWindowsEditor) {
  const std::string json = to_json(testing::machine_with_overheads());
  EXPECT_EQ(to_json(parse_profile(json)), json);
  EXPECT_EQ(to_json(parse_profile("\xEF\xBB\xBF" + json + "\r\n")), json);
}

TEST(Profile, KeysThatAFileLacksAreZeroAndTheRestAreKept) {
  MachineProfile profile = testing::machine_with_overheads();
  EXPECT_EQ(to_json(profile).find("switch_us"), std::string::npos);
  EXPECT_EQ(parse_profile(to_json(profile)).switch_us, 0);
  profile.switch_us = 0.5;
  EXPECT_EQ(parse_profile(to_json(profile)).switch_us, 0.5);
}

TEST(Profile, ABrokenOneNamesItsFault) {
  const std::string json = to_json(testing::ideal_machine());
  const auto with = [&](const std::string& from, const std::string& to) {
    return std::string(json).replace(json.find(from), from.size(), to);
  };
  expect_refusal(parse_profile, json.substr(0, json.size() / 2), "JSON");
  expect_refusal(parse_profile, "[]", "'schema' is missing");
  expect_refusal(parse_profile, with("\"schema\": 1", "\"schema\": 2"), "schema 2");
  expect_refusal(parse_profile, with("\"h2d_gbps\": 1.0", "\"h2d_gbps\": 0"), "'h2d_gbps' is 0");
  expect_refusal(parse_profile, with("\"copy_us\": 0.0", R"("copy_us": "2")"),
                 "'copy_us' is not a number");
  expect_refusal(read_profile, "/no/such/profile.json", "No such file");
}

}  // namespace
}  // namespace streamlap
