#include "ops/signature.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>

namespace tfpoint {
namespace {

// Kernels count along an axis in int32, and step past its end by whole blocks.
constexpr int64_t kLongestAxis = INT32_MAX - (1 << 20);

// There may be no clouds (B) and no queries (Q); every other named axis needs an element.
int64_t Shortest(const std::string& axis) { return axis == "B" || axis == "Q" ? 0 : 1; }

bool Merge(int64_t& known, int64_t size) {
  if (known == kUnknown) known = size;
  return size == kUnknown || size == known;
}

std::string Bracketed(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return "[" + text + "]";
}

}  // namespace

int64_t Axes::operator[](const std::string& axis) const {
  if (std::isdigit(axis[0])) return std::stoll(axis);
  const auto found = sizes_.find(axis);
  return found == sizes_.end() ? kUnknown : found->second;
}

void Axes::Bind(const std::string& axis, int64_t size) {
  if (size < Shortest(axis) || size > kLongestAxis) {
    throw std::invalid_argument(axis + " must be from " + std::to_string(Shortest(axis)) + " to " +
                                std::to_string(kLongestAxis) + "; received " +
                                std::to_string(size) + ".");
  }
  sizes_[axis] = size;
}

void Axes::Bind(const Port& port, const Shape& shape) {
  const Axes before = *this;
  if (Matches(port, shape)) return;
  std::vector<std::string> received;
  for (int64_t size : shape) received.push_back(size == kUnknown ? "None" : std::to_string(size));
  throw std::invalid_argument(port.name + " must have shape " + before.Expectation(port) +
                              "; received " + Bracketed(received) + ".");
}

bool Axes::Matches(const Port& port, const Shape& shape) {
  const bool open = std::count(port.axes.begin(), port.axes.end(), "...") > 0;
  const size_t fixed = port.axes.size() - open;
  if (open ? shape.size() < fixed : shape.size() != fixed) return false;
  auto size = shape.begin();
  for (const std::string& axis : port.axes) {
    if (axis == "...") {
      if (!ellipsis_) ellipsis_ = Shape(shape.size() - fixed, kUnknown);
      if (ellipsis_->size() != shape.size() - fixed) return false;
      for (int64_t& known : *ellipsis_) {
        if (!Merge(known, *size++)) return false;
      }
      continue;
    }
    int64_t known = (*this)[axis];
    if (!Merge(known, *size++)) return false;
    if (known != kUnknown) Bind(axis, known);
  }
  return true;
}

std::string Axes::Expectation(const Port& port) const {
  std::vector<std::string> axes = port.axes;
  for (std::string& axis : axes) {
    if (!std::isdigit(axis[0]) && sizes_.count(axis)) axis += "=" + std::to_string(sizes_.at(axis));
  }
  return Bracketed(axes);
}

std::optional<Shape> Axes::Resolve(const Port& port) const {
  Shape shape;
  for (const std::string& axis : port.axes) {
    if (axis != "...") {
      shape.push_back((*this)[axis]);
    } else if (ellipsis_) {
      shape.insert(shape.end(), ellipsis_->begin(), ellipsis_->end());
    } else {
      return std::nullopt;
    }
  }
  return shape;
}

}  // namespace tfpoint
