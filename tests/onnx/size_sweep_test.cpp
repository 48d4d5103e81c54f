// Grows random graphs of shape arithmetic, and compares what the importer claims of every value
// with plain ONNX Runtime, on seeded sizes. STEPGRAPH_SWEEP_DRAWS sets how many graphs.
#include <array>
#include <cstdlib>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "stepgraph/compile/compile.hpp"
#include "support/catch.hpp"
#include "support/plain_runtime.hpp"

namespace size_sweep_test {

namespace sg = stepgraph;
using support::Tensors;

// Each defines @, from names that start with @. $x is a tensor, $n a list of one integer, $a an
// axis, $k a constant list of one, $p a positive one, and $(a|b) a choice.
constexpr auto numbers = std::to_array<std::string_view>({
    "@s = Shape($x) @ = Gather(@s, $a)",
    "@s = Shape($x) @ = Gather(@s, $a)",
    "@s = Shape($x) @ = Reduce$(Prod|Sum|Max|Min)(@s)",
    "@s = Size($x) @ = Unsqueeze(@s, k0)",
    "@ = $(Add|Sub|Mul|Min|Max)($n, $n)",
    "@ = $(Add|Sub|Mul|Min|Max)($n, $k)",
    "@ = $(Neg|Abs|Sign)($n)",
    "@ = $(Div|Mod|Mod<fmod = 1>)($n, $p)",
    "@d = Max($n, k1) @ = $(Div|Mod)($n, @d)",
    "@c = $(Equal|Less|LessOrEqual|Greater|GreaterOrEqual)($n, $n) @ = Where(@c, $n, $n)",
    "@c = Less($n, $k) @b = Cast<to = 9>($n) @e = $(And|Or)(@c, @b) @f = Not(@e) @ = Cast<to = "
    "7>(@f)",
    "@c = Cast<to = $(1|6|11)>($n) @e = $(Add|Mul)(@c, @c) @ = Cast<to = 7>(@e)",
    "@c = Cast<to = 1>($n) @d = Cast<to = 1>($p) @q = Div(@c, @d) @r = $(Floor|Ceil|Identity)(@q) "
    "@ = Cast<to = 7>(@r)",
    "@c = Concat<axis = 0>($n, $n, $n, $n) @t = Concat<axis = 0>(k2, m1) @r = Reshape(@c, @t) "
    "@f = Slice(@r, m1, least, $a, m1) @u = Transpose(@f) @l = Reshape(@u, m1) @ = Gather(@l, $k)",
    "@c = Concat<axis = 0>($n, $n) @u, @ = Split<num_outputs = 2>(@c)",
});
constexpr auto tensors = std::to_array<std::string_view>({
    "@ = Slice($x, $n, $n, $a)",
    "@ = Slice($x, $(k0|$n|$k), $(most|least|$n|$k), $a, $(k1|k2|m1|m2))",
    "@t = Concat<axis = 0>($(|$n, )$n, $(m1|$n|k0)) @ = Reshape$(||<allowzero = 1>)($x, @t)",
    "@t = Concat<axis = 0>(m1, $n) @ = Reshape($x, @t)",
    "@x = Neg($x) @s = Shape<end = 1>(@x) @t = Concat<axis = 0>($(@s|$n), m1) @a = Add(@x, $x) "
    "@r = Reshape(@a, @t) @ = Add(@r, $(@x|$x))",
    "@t = Shape($x) @ = $(Reshape|Expand)($x, @t)",
    "@t = Concat<axis = 0>($n, $n) @ = $(Expand($x, @t)|Tile($x, @t)|ConstantOfShape(@t))",
    "@b = Squeeze($n) @e = Squeeze($n) @d = Squeeze($(k1|k1|k2|m1|m2)) @r = Range(@b, @e, @d) "
    "@f = Cast<to = 1>(@r) @ = Unsqueeze(@f, $a)",
    "@ = $(Add|Max|MatMul)($x, $x)",
    // ONNX Runtime's Einsum crashes on an empty input.
    "@t = Concat<axis = 0>(k1, k1, k0, k0) @p = Pad($x, @t) @q = Pad($x, @t) "
    "@ = Einsum<equation = \"$(ij,ij->ij|ij,jk|...i,...i->...i|ij,kj->ikj)\">(@p, @q)",
    "@ = Concat<axis = $(0|1|-1)>($x, $x)",
    "@ = $(Transpose|Flatten<axis = $(0|1|-1)>)($x)",
    "@ = ReduceSum($x, $a)",
    "@t = Concat<axis = 0>($n, $(k0|$n)) @ = Pad($x, @t, \"\", $a)",
    "@u, $(@, @v|@v, @) = Split<axis = $(0|-1), num_outputs = 3>($x)",
    // Its Split crashes on a negative size.
    "@c = Concat<axis = 0>($n, $n) @t = Abs(@c) @u, @ = Split<axis = $(0|-1)>($x, @t)",
    "@c = Less($n, $n) @ = If(@c) <then_branch = t () => (float[] @p) { "
    "@t = Concat<axis = 0>($n, m1) @p = Reshape($x, @t) }, "
    "else_branch = e () => (float[] @q) { @q = Neg($x) }>",
    "@m = Squeeze($n) @ = Loop(@m, \"\", $x) <body = b (int64 @i, bool @c, float[] @v) => "
    "(bool @d, float[] @w) { @d = Identity(@c) "
    "@w = $(Slice(@v, k1, most, $a)|Add(@v, $x)|Transpose(@v)|Concat<axis = 0>(@v, $x)) }>",
    "@ = Scan<num_scan_inputs = 1, body = b (float[] @r) => (float[] @w) { @w = Neg(@r) }>($x)",
});

class Draw {
 public:
  explicit Draw(unsigned seed) : random_(seed) {
    const Tensors inputs = seeded_inputs(1);
    for (int tries = 0; tries < 40 && outputs_.size() < 10; ++tries) {
      const bool is_number = numbers_.empty() || pick(2) == 0;
      const std::string name = "v" + std::to_string(tries);
      const std::size_t before = nodes_.size();
      std::string_view source =
          is_number ? numbers[pick(numbers.size())] : tensors[pick(tensors.size())];
      nodes_ += expand(source, name) + "\n";
      outputs_.push_back(name);
      const auto results = support::run_plain(model(false), inputs);
      if (results && results->back().shape().elements() < 200) {
        (is_number ? numbers_ : tensors_).push_back(name);
      } else {
        nodes_.resize(before);
        outputs_.pop_back();
      }
    }
  }

  std::string text(bool named) const {
    std::string all = named ? "g (float[a,b] x, float[a,c] y, float[b,4] z) => ("
                            : "g (float[?,?] x, float[?,?] y, float[?,4] z) => (";
    for (const std::string& name : outputs_) all += name + (name == outputs_.back() ? "" : ", ");
    return all + R"() <float[3,4] w = {1,2,3,4,5,6,7,8,9,10,11,12},
      int64[1] k0 = {0}, int64[1] k1 = {1}, int64[1] k2 = {2}, int64[1] k3 = {3}, int64[1] m1 = {-1},
      int64[1] m2 = {-2}, int64[1] most = {9223372036854775807},
      int64[1] least = {-9223372036854775807}> {
)" + nodes_ +
           "}";
  }
  /// ONNX Runtime would take dimensions of one name to be equal.
  onnx::ModelProto model(bool named) const { return support::onnx_proto(text(named)); }

  /// Each dimension is from `least` to 4. Those of one name mostly agree.
  Tensors seeded_inputs(std::size_t least) {
    const auto size = [&] { return least + pick(5 - least); };
    const std::size_t a = size();
    const std::size_t b = size();
    Tensors inputs;
    for (const sg::Shape& shape : {sg::Shape{a, b}, sg::Shape{pick(4) == 0 ? size() : a, size()},
                                   sg::Shape{pick(4) == 0 ? size() : b, 4}}) {
      const std::vector<float> ones(shape.elements(), 1);
      inputs.push_back(
          sg::onnx::TensorValue::copy(sg::ElementType::f32, shape, std::as_bytes(std::span(ones)))
              .value());
    }
    return inputs;
  }

 private:
  std::size_t pick(std::size_t choices) { return random_() % choices; }
  std::string one_of(const std::vector<std::string>& names) { return names[pick(names.size())]; }

  /// Takes `source` up to the end of the choice that it is in.
  std::string expand(std::string_view& source, const std::string& name) {
    std::string result;
    for (int depth = 0; !source.empty(); source.remove_prefix(1)) {
      const char next = source[0];
      depth += next == '(' ? 1 : next == ')' ? -1 : 0;
      if (depth < 0 || next == '|') break;
      if (next == '$') source.remove_prefix(1);
      result += next == '$' ? operand(source, name) : next == '@' ? name : std::string(1, next);
    }
    return result;
  }

  std::string operand(std::string_view& source, const std::string& name) {
    if (source[0] == 'x') return one_of(tensors_);
    if (source[0] == 'a') return one_of({"k0", "k1", "m1"});
    if (source[0] == 'p') return one_of({"k1", "k2", "k3"});
    if (source[0] == 'n' && !numbers_.empty() && pick(5) != 0) return one_of(numbers_);
    if (source[0] != '(') return one_of({"k0", "k1", "k2", "k3", "m1", "m2"});
    std::vector<std::string> choices;
    while (source[0] != ')') {
      source.remove_prefix(1);
      choices.push_back(expand(source, name));
    }
    return one_of(choices);
  }

  std::mt19937 random_;
  std::string nodes_;
  std::vector<std::string> outputs_;
  std::vector<std::string> numbers_;
  std::vector<std::string> tensors_{"x", "y", "z", "w"};
};

/// Empty if all is well.
std::string false_claim(sg::Graph graph, const Tensors& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const sg::Operand output = graph.outputs()[i];
    const std::string name(graph.output_name(i));
    if (!output.type().allows(expected[i].shape()))
      return name + " is " + to_string(expected[i].shape()) + ", not " + to_string(output.type());
    if (output.is_constant() && !std::ranges::equal(output.values(), expected[i].values()))
      return name + " was folded to another value";
  }
  return {};
}

std::string fault_of_run(sg::Execution& execution, sg::Graph graph, const Tensors& inputs,
                         const Tensors& expected) try {
  Tensors actual = support::run_once(execution, graph, inputs);
  // Of reals, only the shapes count: a Concat with an empty input of other extents leaves a gap.
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (actual[i].element_type() == sg::ElementType::f32 &&
        actual[i].shape() == expected[i].shape())
      actual[i] = expected[i];
  }
  return support::difference(actual, expected);
} catch (const std::exception& failure) {
  return failure.what();
}

TEST_CASE("sizes and bounds that the importer follows hold for every input that runs") {
  const sg::onnxruntime::Device runtime({.threads = 1});
  const char* const asked = std::getenv("STEPGRAPH_SWEEP_DRAWS");  // NOLINT(concurrency-mt-unsafe)
  const auto draws = static_cast<unsigned>(asked != nullptr ? std::stoul(asked) : 60);
  const sg::Dimension bound = sg::dynamic.up_to(4);
  unsigned compared = 0;
  unsigned outputs = 0;
  unsigned planned = 0;
  for (unsigned seed = 0, faults = 0; seed < draws && faults < 5; ++seed) {
    Draw draw(seed);
    INFO("seed " << seed << ", " << draw.text(true));
    const auto open = support::load_proto(draw.model(true)).value();
    const auto bounded =
        support::load_proto(draw.model(true),
                            {.dimensions = {{"a", bound}, {"b", bound}, {"c", bound}}})
            .value();
    for (const sg::Operand output : bounded.graph().outputs()) {
      ++outputs;
      planned += output.type().max_bytes() ? 1U : 0U;
    }
    const auto plan = sg::compile(bounded, sg::Devices<sg::onnx::Op>{runtime, runtime},
                                  {.schedule = {.placement = sg::Placement::random, .seed = seed},
                                   .fallback = false})
                          .value();
    sg::Execution execution = plan.make_execution();
    std::string fault;
    for (std::size_t trial = 0; trial < 12 && fault.empty(); ++trial) {
      const Tensors inputs = draw.seeded_inputs(trial % 3 == 0 ? 1 : 0);
      const auto expected = support::run_plain(draw.model(false), inputs);
      if (!expected) continue;
      ++compared;
      fault = false_claim(open.graph(), *expected) + false_claim(bounded.graph(), *expected);
      if (fault.empty()) fault = fault_of_run(execution, plan.graph(), inputs, *expected);
      for (const auto& input : inputs) fault += fault.empty() ? "" : " " + to_string(input.shape());
    }
    faults += fault.empty() ? 0U : 1U;
    INFO(fault);
    CHECK(fault.empty());
  }
  CHECK(compared >= 4 * draws);
  CHECK(planned * 10 >= outputs * 9);
}

}  // namespace size_sweep_test
