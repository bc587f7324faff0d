// An op's shapes, written once for shape inference, for checking inputs and for allocating outputs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tfpoint {

using Shape = std::vector<int64_t>;
constexpr int64_t kUnknown = -1;

// An input or output. Each axis is a number, a name, or "..." for any number of axes.
// An input that is a list of none or one tensor is optional.
struct Port {
  std::string name;
  std::vector<std::string> axes;
};

struct Signature {
  std::vector<Port> inputs, outputs;
  // Integer attributes and scalar int32 inputs whose values are axis lengths.
  std::vector<std::string> size_attributes = {}, size_inputs = {};
};

// What the names in a signature stand for, in one call.
class Axes {
 public:
  // These throw std::invalid_argument if a size disagrees with an earlier one or is out of bounds.
  void Bind(const Port& port, const Shape& shape);
  void Bind(const std::string& axis, int64_t size);

  int64_t operator[](const std::string& axis) const;
  std::optional<Shape> Resolve(const Port& port) const;

 private:
  bool Matches(const Port& port, const Shape& shape);
  std::string Expectation(const Port& port) const;

  std::map<std::string, int64_t> sizes_;
  std::optional<Shape> ellipsis_;
};

}  // namespace tfpoint
