#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "streamlap/arrays.hpp"
#include "streamlap/untyped_pipeline.hpp"

namespace streamlap {

// What a launch is told of its chunk: items [offset, offset + count) of `total`.
struct Launch {
  cudaStream_t stream = nullptr;  // the only one that it may use
  std::size_t offset = 0;
  std::size_t count = 0;
  std::size_t total = 0;
  std::byte* scratch = nullptr;  // as `PipelineOptions` asks, uninitialised
  bool mapped = false;           // the chunk is in host memory, across PCIe

  // How many items of a halo lie before the chunk's own.
  [[nodiscard]] std::size_t before(Halo halo) const { return std::min(halo.items, offset); }
};

// `make(StreamInfo)` returns what each stream needs its own of, such as a cuBLAS handle. It is
// never called during a capture, or beside a launch. The state is destroyed with the pipeline, or
// earlier if its stream is given up or a larger chunk comes.
template <class Make>
struct PerStream {
  explicit PerStream(Make function) : make(std::move(function)) {}
  Make make;
};

// As a run's first argument: the run follows the work that is on this stream now, in place of that
// on the default stream.
struct After {
  cudaStream_t stream = nullptr;
};

namespace detail {

template <class T>
concept ArrayPart = requires(T part) { part.array.role; };
template <class T>
concept StatePart = requires(T part) { part.make; };
template <class T>
concept OptionsPart = std::is_same_v<T, PipelineOptions>;

// Memory that a kernel could write. A library's handle points to an incomplete type or a class.
template <class T>
inline constexpr bool is_writable_view = false;
template <class T>
inline constexpr bool is_writable_view<T*> = std::is_arithmetic_v<T> && !std::is_const_v<T>;
template <class T, std::size_t size>
inline constexpr bool is_writable_view<cuda::std::span<T, size>> = !std::is_const_v<T>;

template <class Function>
struct ArgumentsOf;
template <class Result, class... Arguments>
struct ArgumentsOf<std::function<Result(Arguments...)>> {
  using Types = std::tuple<std::remove_cvref_t<Arguments>...>;
};

// By the launch's own types, or by the run's if the launch is generic.
template <class Launcher, class... Parameters>
std::optional<std::size_t> first_writable_parameter() {
  const auto among = []<class... Types>(std::type_identity<std::tuple<Types...>> /*types*/) {
    const std::array<bool, sizeof...(Types)> writable{is_writable_view<Types>...};
    const auto parameters = writable.end() - std::min(sizeof...(Parameters), sizeof...(Types));
    const auto found = std::find(parameters, writable.end(), true);
    return found == writable.end() ? std::nullopt : std::optional<std::size_t>(found - parameters);
  };
  if constexpr (requires(Launcher launch) { std::function(launch); }) {
    using Function = decltype(std::function(std::declval<Launcher>()));
    return among(std::type_identity<typename ArgumentsOf<Function>::Types>());
  } else {
    return among(std::type_identity<std::tuple<Parameters...>>());
  }
}

template <bool wanted, class Part>
auto only_if(Part& part) {
  if constexpr (wanted) {
    return std::tuple<Part>(std::move(part));
  } else {
    return std::tuple<>();
  }
}

// The parts of a pipeline, sorted.
template <class... Parts>
struct Definition {
  explicit Definition(Parts&... parts)
      : arrays(std::tuple_cat(only_if<ArrayPart<Parts>>(parts)...)),
        states(std::tuple_cat(only_if<StatePart<Parts>>(parts)...)),
        options(std::tuple_cat(only_if<OptionsPart<Parts>>(parts)...)),
        launches(std::tuple_cat(only_if<is_launch<Parts>>(parts)...)) {}

  template <class Part>
  static constexpr bool is_launch = !ArrayPart<Part> && !StatePart<Part> && !OptionsPart<Part>;
  template <bool wanted, class Part>
  using OnlyIf = std::conditional_t<wanted, std::tuple<Part>, std::tuple<>>;

  decltype(std::tuple_cat(std::declval<OnlyIf<ArrayPart<Parts>, Parts>>()...)) arrays;
  decltype(std::tuple_cat(std::declval<OnlyIf<StatePart<Parts>, Parts>>()...)) states;
  decltype(std::tuple_cat(std::declval<OnlyIf<OptionsPart<Parts>, Parts>>()...)) options;
  decltype(std::tuple_cat(std::declval<OnlyIf<is_launch<Parts>, Parts>>()...)) launches;

  static constexpr std::size_t array_count = std::tuple_size_v<decltype(arrays)>;
  static constexpr bool has_state = std::tuple_size_v<decltype(states)> == 1;
  static_assert(
      std::tuple_size_v<decltype(launches)> == 1 && std::tuple_size_v<decltype(states)> <= 1 &&
          std::tuple_size_v<decltype(options)> <= 1,
      "a pipeline takes arrays, one launch, and at most one PerStream and one PipelineOptions");

  template <std::size_t... index, class... Parameters>
  void launch(std::index_sequence<index...> /*arrays*/, const Chunk& chunk, cudaStream_t stream,
              const Parameters&... parameters) {
    const Launch at{stream, chunk.offset, chunk.count, chunk.total, chunk.scratch, chunk.mapped};
    auto views = std::make_tuple(std::get<index>(arrays).view(chunk, index)...);
    if constexpr (has_state) {
      using State = decltype(std::get<0>(states).make(StreamInfo{}));
      call(at, std::get<index>(views)..., *static_cast<State*>(chunk.state), parameters...);
    } else {
      call(at, std::get<index>(views)..., parameters...);
    }
  }

  template <class... Arguments>
  void call(Arguments&... arguments) {
    static_assert(
        std::is_invocable_v<decltype(std::get<0>(launches)), Arguments&...>,
        "the launch must take a Launch, a view of each array, the stream's state if there is "
        "one, and then the run's parameters");
    std::get<0>(launches)(arguments...);
  }
};

}  // namespace detail

// Runs a launch on arrays in any memory, in chunks, with copies and kernels overlapped.
//
//   Pipeline scale(most_items, In<float>("x"), Out<float>("y"),
//                  [](Launch at, Span<const float> x, Span<float> y, float gain) { ... });
//   scale.run(x, y, 2.0F);
//
// The parts are the arrays (see arrays.hpp), the launch, and optionally a `PerStream` and
// `PipelineOptions`. A run takes the arrays in their order, at any length up to `most_items`, and
// then its parameters, which are copied.
//
// The launch enqueues one chunk's work. The thread that calls `run` or `submit` calls it, once for
// each chunk. The output check also calls it on a few items, with outputs of its own. A chunk's own
// first item is aligned to 16 bytes in every array.
//
// One thread at a time may use a pipeline. It stays in the CUDA context that was current at its
// first use. Wrong arrays throw `std::invalid_argument` at once, and other errors belong to their
// run.
template <class... Parts>
class Pipeline {
 public:
  explicit Pipeline(std::size_t most_items, Parts... parts)
      : definition_(std::make_shared<Definition>(parts...)),
        untyped_(most_items, declarations(ArrayIndices()), options(), state_maker()) {}

  // Waits for earlier frames, and returns when the results are in the arrays. After an exception,
  // too, nothing is left touching them.
  template <class... Arguments>
  Counts run(Arguments&&... arguments) {
    return untyped_.run(job(std::forward<Arguments>(arguments)...));
  }

  // Returns at once, unless `frames_in_flight` are. A frame that uses what an earlier one writes,
  // or writes what it reads, waits for that one.
  // If that one has failed, and its error has not been thrown yet, this one fails with it.
  template <class... Arguments>
  Frame submit(Arguments&&... arguments) {
    return untyped_.submit(job(std::forward<Arguments>(arguments)...));
  }

  // Waits for all frames, and throws the first error that no `Frame::wait` has thrown. The
  // destructor waits too, and can only warn.
  void wait() { untyped_.wait(); }

  // How far tuning has come, for runs like the latest.
  [[nodiscard]] const TuneReport& report() const { return untyped_.report(); }

  // The same definition at one length, for an `Executor` or the benchmark suite.
  template <class... Parameters>
  [[nodiscard]] FunctionWorkload workload(std::size_t items, Parameters... parameters) const {
    Shape shape = untyped_.longest_shape();
    shape.items = items;
    return {std::move(shape), launch_with(std::move(parameters)...), state_maker()};
  }

 private:
  using Definition = detail::Definition<Parts...>;
  using ArrayIndices = std::make_index_sequence<Definition::array_count>;

  template <std::size_t... index>
  std::vector<Array> declarations(std::index_sequence<index...> /*arrays*/) const {
    return {std::get<index>(definition_->arrays).array...};
  }

  PipelineOptions options() const {
    return std::make_from_tuple<PipelineOptions>(definition_->options);
  }

  StateMaker state_maker() const {
    if constexpr (Definition::has_state) {
      return [definition = definition_](const StreamInfo& info) {
        // Made in place, so that it need not be movable.
        return std::shared_ptr<void>(new auto(std::get<0>(definition->states).make(info)));
      };
    } else {
      return {};
    }
  }

  template <class... Parameters>
  ChunkLaunch launch_with(Parameters... parameters) const {
    return [definition = definition_, ... parameters = std::move(parameters)](const Chunk& chunk,
                                                                              cudaStream_t stream) {
      definition->launch(ArrayIndices(), chunk, stream, parameters...);
    };
  }

  template <class First, class... Rest>
  Job job(First&& first, Rest&&... rest) const {
    if constexpr (std::is_same_v<std::remove_cvref_t<First>, After>) {
      Job made = job(std::forward<Rest>(rest)...);
      made.after = first.stream;
      return made;
    } else {
      constexpr std::size_t given = 1 + sizeof...(Rest);
      static_assert(given >= Definition::array_count, "a run takes every array of the pipeline");
      return job_from(
          std::forward_as_tuple(std::forward<First>(first), std::forward<Rest>(rest)...),
          ArrayIndices(),
          std::make_index_sequence<given - std::min(given, Definition::array_count)>());
    }
  }

  template <class Arguments, std::size_t... array, std::size_t... parameter>
  Job job_from(Arguments arguments, std::index_sequence<array...> /*arrays*/,
               std::index_sequence<parameter...> /*parameters*/) const {
    // NOLINTNEXTLINE(*-use-after-move): each element is taken once, as the reference that it is
    return {{std::get<array>(definition_->arrays).bind(std::get<array>(std::move(arguments)))...},
            launch_with(std::get<Definition::array_count + parameter>(arguments)...),
            std::nullopt,
            sizeof...(parameter) != 0,
            detail::first_writable_parameter<
                std::tuple_element_t<0, decltype(definition_->launches)>,
                std::decay_t<
                    std::tuple_element_t<Definition::array_count + parameter, Arguments>>...>()};
  }

  std::shared_ptr<Definition> definition_;
  UntypedPipeline untyped_;
};

}  // namespace streamlap
