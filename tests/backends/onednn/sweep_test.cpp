// Seeded attributes and edge shapes: what oneDNN accepts, it runs as ONNX Runtime does.
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "backends/onednn/comparison.hpp"
#include "stepgraph/testing/dice.hpp"

namespace onednn_sweep_test {

using namespace onednn_support;
using Ints = std::vector<std::int64_t>;
using std::to_string;

std::string list(const Ints& values) {
  std::string text;
  for (const std::int64_t value : values) text += (text.empty() ? "" : ",") + to_string(value);
  return text;
}

/// One operation, made up. Its inputs have unknown dimensions, so only the kernels give shapes.
class Trial {
 public:
  explicit Trial(std::uint64_t seed) : dice_(seed), opset_(dice_.pick(std::array{13, 18, 21})) {
    constexpr std::array makers{&Trial::pool,        &Trial::pool,  &Trial::convolution,
                                &Trial::convolution, &Trial::mean,  &Trial::concat,
                                &Trial::slice,       &Trial::split, &Trial::reshape,
                                &Trial::arithmetic,  &Trial::rows,  &Trial::resize};
    body_ = (this->*makers[seed % makers.size()])();
  }

  std::string text() const { return graph(inputs_, body_, constants_); }
  int opset() const { return opset_; }
  const Shapes& shapes() const { return shapes_; }

 private:
  Ints ints(std::size_t count, int least, int most) {
    Ints values(count);
    for (std::int64_t& value : values) value = dice_.between(least, most);
    return values;
  }
  Ints extents(std::size_t rank) {
    Ints dims(rank);
    for (std::int64_t& size : dims) size = dice_.pick(std::array{0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 17});
    return dims;
  }
  Ints any_shape() { return extents(1 + dice_.below(4)); }
  std::int64_t axis_in(const Ints& dims) {
    const auto rank = static_cast<int>(dims.size());
    return dice_.between(-rank, rank - 1);
  }
  static std::int64_t& at(Ints& dims, std::int64_t axis) {
    return *((axis < 0 ? dims.end() : dims.begin()) + axis);
  }
  std::string flag(const std::string& name) { return name + "=" + to_string(dice_.below(2)); }

  void declare(const std::string& name, const std::string& dims) {
    inputs_ += (inputs_.empty() ? "float[" : ", float[") + dims + "] " + name;
  }
  void input(const std::string& name, const Ints& dims) {
    std::string unknown = "?";
    for (std::size_t axis = 1; axis < dims.size(); ++axis) unknown += ",?";
    declare(name, unknown);
    shapes_.emplace_back(dims);
  }
  void constant(const std::string& name, const Ints& values, const std::string& type = "int64") {
    constants_ += (constants_.empty() ? "" : ", ") + type + "[" + to_string(values.size()) + "] " +
                  name + " = {" + list(values) + "}";
  }

  /// Declares an image, and gives the strides and pads of a window over it.
  std::string window(std::int64_t channels, const Ints& kernel, int least_stride = 1) {
    Ints dims = ints(kernel.size(), 1, 9);
    dims.insert(dims.begin(), {dice_.one_in(12) ? 0 : dice_.between(1, 2), channels});
    input("x", dims);
    std::string text = "strides=[" +
                       list(ints(kernel.size(), least_stride, dice_.between(least_stride, 5))) +
                       "], ";
    if (dice_.one_in(3)) {
      return text + "auto_pad=\"" + dice_.pick(std::array{"SAME_UPPER", "SAME_LOWER", "VALID"}) +
             "\"";
    }
    Ints pads = ints(2 * kernel.size(), 0, dice_.one_in(3) ? 0 : 3);
    for (std::size_t i = 0; i < pads.size(); ++i) pads[i] %= kernel[i % kernel.size()];
    return text + "pads=[" + list(pads) + "]";
  }

  std::string pool() {
    const Ints kernel = ints(1 + dice_.below(3), 1, 4);
    std::string text =
        dice_.one_in(3) ? "y = MaxPool<" : "y = AveragePool<" + flag("count_include_pad") + ", ";
    text += flag("ceil_mode") + ", kernel_shape=[" + list(kernel) + "], ";
    return text + window(dice_.between(1, 19), kernel) + ">(x)";
  }

  std::string convolution() {
    const bool transposed = dice_.one_in(3);
    const Ints kernel = ints(1 + dice_.below(3), 1, 3);
    const int groups = dice_.pick(std::array{1, 1, 2, 8});
    const Ints sizes = ints(2, 1, dice_.one_in(3) ? 1 : 9);
    std::string text = transposed ? "y = ConvTranspose<" : "y = Conv<";
    const bool extended = transposed && dice_.one_in(3);  // By less than the stride.
    text += window(groups * sizes[transposed ? 0 : 1], kernel, extended ? 2 : 1) +
            ", group=" + to_string(groups);
    declare("W", list({groups * sizes[0], sizes[1]}) + "," + list(kernel));
    declare("B", to_string(groups * sizes[transposed ? 1 : 0]));
    if (dice_.one_in(3)) text += ", dilations=[" + list(ints(kernel.size(), 1, 3)) + "]";
    if (extended) text += ", output_padding=[" + list(ints(kernel.size(), 0, 1)) + "]";
    return text + ">(x, W, B)";
  }

  std::string mean() {
    const Ints dims = any_shape();
    input("x", dims);
    if (dims.size() > 2 && dice_.one_in(4)) return "y = GlobalAveragePool(x)";
    std::string text = "y = ReduceMean<" + flag("keepdims");
    if (opset_ >= 18) text += ", " + flag("noop_with_empty_axes");
    if (dice_.one_in(4)) return text + ">(x)";
    const Ints axes{axis_in(dims), axis_in(dims)};
    constant("axes", axes);
    return text + (opset_ >= 18 ? ">(x, axes)" : ", axes=[" + list(axes) + "]>(x)");
  }

  std::string concat() {
    Ints dims = any_shape();
    const std::int64_t axis = axis_in(dims);
    for (const char* name : {"a", "b", "c"}) {
      at(dims, axis) = dice_.between(0, 3);
      Ints other = extents(dims.size());
      at(other, axis) = 0;
      input(name, shapes_.size() == 1 && dice_.one_in(2) ? other : dims);
    }
    return "y = Concat<axis=" + to_string(axis) + ">(a, b, c)";
  }

  std::string slice() {
    const Ints dims = any_shape();
    input("x", dims);
    constexpr std::array<std::int64_t, 9> places{0, 1, 2, 5, -1, -3, -99, INT64_MAX, -INT64_MAX};
    std::array<Ints, 4> lists;
    for (std::int64_t axis = -1; axis >= -std::ssize(dims); axis -= dice_.between(1, 3)) {
      lists[0].push_back(dice_.one_in(2) ? 0 : dice_.pick(places));
      lists[1].push_back(dice_.one_in(4) ? dice_.pick(places) : INT64_MAX);
      lists[2].push_back(axis);
      lists[3].push_back(dice_.pick(std::array{1, 2, 2, 3, 99}));
    }
    constant("starts", lists[0]);
    constant("ends", lists[1]);
    constant("axes", lists[2]);
    constant("steps", lists[3]);
    return "y = Slice(x, starts, ends, axes, steps)";
  }

  std::string split() {
    Ints dims = any_shape();
    const std::int64_t axis = axis_in(dims);
    const std::string text =
        std::string(dice_.one_in(2) ? "a, b, y" : "a, y, b") + " = Split<axis=" + to_string(axis);
    const bool even = dice_.one_in(2);
    const Ints lengths = ints(3, 0, 3);
    at(dims, axis) = lengths[0] + lengths[1] + lengths[2];
    input("x", dims);
    constant("lengths", lengths);
    if (!even) return text + ">(x, lengths)";
    return text + (opset_ >= 18 ? ", num_outputs=3>(x)" : ">(x)");
  }

  std::string reshape() {
    const Ints dims = any_shape();
    input("x", dims);
    const std::string axis = to_string(axis_in(dims));
    constant("axes", {axis_in(dims)});
    constant("rows", {0, -1});
    constant("wide", extents(1));
    constant("pads", ints(2 * dims.size(), 0, 2));
    return "t = Transpose(x)  y = " +
           dice_.pick(std::vector<std::string>{
               "Squeeze(t)", "Squeeze(t, axes)", "Unsqueeze(t, axes)",
               "Flatten<axis=" + axis + ">(t)", "Reshape(t, rows)", "Expand(t, wide)",
               "Pad(t, pads)", "Gather<axis=" + axis + ">(t, axes)"});
  }

  std::string arithmetic() {
    const std::string type = dice_.pick(std::array{"MatMul", "MatMul", "Add", "Sub", "Max"});
    Ints a = any_shape();
    Ints b(a.begin() + dice_.between(0, static_cast<int>(a.size()) - 1), a.end());
    for (Ints* dims : {&a, &b}) {
      for (std::int64_t& size : *dims) size = dice_.one_in(4) ? 1 : size;
    }
    // ONNX Runtime leaves the product with an empty vector unwritten.
    if (a.back() == 0 && b.size() == 1) b.push_back(1);
    if (type == "MatMul") at(b, b.size() > 1 ? -2 : 0) = a.back();
    input("a", a);
    input("b", b);
    constant("three", {3}, "float");
    return "c = " + type + "(a, b)  d = Div(c, three)  y = Relu(d)";
  }

  std::string rows() {
    const Ints dims = any_shape();
    input("x", dims);
    opset_ = dice_.one_in(2) ? 11 : opset_;
    const std::string type = dice_.one_in(2) ? "Softmax" : "LogSoftmax";
    return "y = " + type + "<axis=" + to_string(axis_in(dims)) + ">(x)";
  }

  std::string resize() {
    input("x", extents(4));
    constant("scales", {1, 1, dice_.between(1, 7), dice_.between(1, 3)}, "float");
    const std::string mode = dice_.pick(std::array{
        R"(mode="linear")", R"(mode="linear", coordinate_transformation_mode="pytorch_half_pixel")",
        R"(nearest_mode="round_prefer_ceil")", R"(mode="nearest")",
        R"(coordinate_transformation_mode="asymmetric", nearest_mode="floor")"});
    return "y = Resize<" + mode + ">(x, , scales)";
  }

  sg::testing::Dice dice_;
  int opset_;
  std::string inputs_;
  std::string constants_;
  std::string body_;
  Shapes shapes_;
};

TEST_CASE("oneDNN agrees with ONNX Runtime on seeded attributes and edge shapes") {
  constexpr std::uint64_t trials = 1200;
  const sg::onednn::Device device({.threads = 1});
  std::uint64_t compared = 0;
  for (std::uint64_t seed = 0; seed < trials; ++seed) {
    const Trial trial(seed);
    std::string shapes;
    for (const sg::Shape& shape : trial.shapes()) shapes += " " + sg::to_string(shape);
    INFO("seed " << seed << ", opset " << trial.opset() << ": " << trial.text() << " on" << shapes);
    const Model model = model_of(trial.text(), trial.opset());
    const auto plan = sg::compile(model, sg::DeviceSet{device}, {.fallback = false});
    if (!plan && plan.error().code() == sg::ErrorCode::unsupported) continue;
    Results expected;
    try {
      expected = expected_of(model, trial.shapes());
    } catch (const sg::BadResultAccess&) {
      continue;  // The dice gave attributes that do not fit the shapes.
    }
    auto execution = plan.value().make_execution();
    Results actual;
    CHECK_NOTHROW(actual = results_of(model, execution, trial.shapes()));
    if (!actual.empty()) check_close(actual, expected);
    ++compared;
  }
  CHECK(compared > trials * 2 / 3);
}

}  // namespace onednn_sweep_test
