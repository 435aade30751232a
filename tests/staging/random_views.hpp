#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "streamlap/view.hpp"

namespace streamlap::testing {

// Any view of an array: permuted, reversed, with gaps, and with or without indices.
struct RandomView {
  RandomView(std::mt19937& random, std::size_t value_bytes, std::size_t about_values) {
    view.value_bytes = value_bytes;
    view.axes.resize(1 + (random() % 4));
    std::vector<std::size_t> order(view.axes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2 == 0) std::ranges::shuffle(order, random);
    std::size_t reach = value_bytes;
    for (const std::size_t axis : order) {
      const std::size_t length = axis == order.back()
                                     ? std::max<std::size_t>(1, about_values)
                                     : 1 + (random() % (random() % 3 == 0 ? 70 : 5));
      about_values /= length;
      if (random() % 5 == 0) reach *= 2;
      const bool reversed = random() % 5 == 0;
      view.axes[axis] = {length, static_cast<std::ptrdiff_t>(reversed ? -reach : reach)};
      if (reversed) first += reach * (length - 1);
      reach = (reach * length) + (random() % 4 == 0 ? value_bytes : 0);
    }
    first += random() % 64;
    memory.resize(reach + 64);
    view.first = &memory[first];
    if (random() % 3 == 0) pick_rows(random);
  }

  // Of each value in `memory`, in C order. This is the plain loop that staging is set against.
  [[nodiscard]] std::vector<std::size_t> places() const {
    std::vector<std::size_t> found{first};
    for (const Axis& axis : view.axes) {
      std::vector<std::int64_t> along(axis.length);
      std::iota(along.begin(), along.end(), 0);
      if (&axis == view.axes.data() && !indices.empty()) along = indices;
      std::vector<std::size_t> finer;
      for (const std::size_t place : found) {
        for (const std::int64_t index : along)
          finer.push_back(place + ((index + (index < 0 ? axis.length : 0)) * axis.stride));
      }
      found = std::move(finer);
    }
    return found;
  }

  std::vector<std::byte> memory;
  std::size_t first = 0;
  std::vector<std::int64_t> indices;
  std::vector<std::int32_t> short_indices;
  HostView view;

 private:
  void pick_rows(std::mt19937& random) {
    const auto rows = static_cast<std::int64_t>(view.axes.front().length);
    indices.resize(rows);
    std::iota(indices.begin(), indices.end(), -static_cast<std::int64_t>(random() % rows));
    std::ranges::shuffle(indices, random);
    indices.resize(rows - (random() % rows / 2));
    short_indices.assign(indices.begin(), indices.end());
    view.indices = random() % 2 == 0
                       ? Indices{indices.data(), indices.size(), ValueType::int64}
                       : Indices{short_indices.data(), indices.size(), ValueType::int32};
  }
};

}  // namespace streamlap::testing
