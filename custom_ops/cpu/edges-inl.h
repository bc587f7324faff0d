// Makes chunks of Powers and of Hidden, and takes gradients back through them.
#if defined(TFPOINT_CPU_EDGES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_EDGES_INL_H_
#undef TFPOINT_CPU_EDGES_INL_H_
#else
#define TFPOINT_CPU_EDGES_INL_H_
#endif

#include "cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tfpoint::cpu::HWY_NAMESPACE {

constexpr int64_t kChunkEdges = 16 * kTileRows;

// Some neighbours of some queries in one cloud.
struct Chunk {
  int64_t cloud;
  Span queries, slots;
  int64_t size() const { return queries.size() * slots.size(); }
};

// Cuts a cloud into chunks that hold all of their queries' neighbours.
inline Blocks WholeQueries(const Edges& edges) {
  return {edges.queries, CeilDiv(kChunkEdges, edges.k)};
}

inline int64_t MostEdges(const Edges& edges) { return WholeQueries(edges).size * edges.k; }

// Cuts all clouds into tasks of a few such chunks.
class Stretches {
 public:
  explicit Stretches(const Edges& edges)
      : edges_(edges), chunks_(WholeQueries(edges)), stretches_{chunks_.count(), 16} {}

  int64_t count() const { return edges_.batch * stretches_.count(); }

  template <class Visit>
  HWY_INLINE void ForEachChunk(int64_t task, const Visit& visit) const {
    const Span span = stretches_[task % stretches_.count()];
    for (int64_t i = span.begin; i < span.end; ++i) {
      visit(Chunk{task / stretches_.count(), chunks_[i], {0, edges_.k}});
    }
  }

 private:
  const Edges edges_;
  const Blocks chunks_, stretches_;
};

// Calls visit(row of the chunk, point, query). Points and queries count through all clouds.
template <class Visit>
HWY_INLINE void ForEachEdge(const Edges edges, const Chunk chunk, const Visit visit) {
  int64_t row = 0;
  for (int64_t q = chunk.queries.begin; q < chunk.queries.end; ++q) {
    const int64_t query = chunk.cloud * edges.queries + q;
    for (int64_t slot = chunk.slots.begin; slot < chunk.slots.end; ++slot) {
      visit(row++, chunk.cloud * edges.points + edges.indices[query * edges.k + slot], query);
    }
  }
}

inline void ClearGradient(const Edges& edges, int64_t cloud, EdgesGrad grad) {
  const int64_t table = edges.points * edges.width, centers = edges.queries * edges.width;
  std::fill_n(grad.table + cloud * table, table, 0.0f);
  std::fill_n(grad.centers + cloud * centers, centers, 0.0f);
}

// A chunk of powers, with a column of ones after them.
class PowerRows {
 public:
  PowerRows(const Powers& powers, int64_t most_rows)
      : values(most_rows, powers.terms() + 1), powers_(powers) {
    for (int64_t i = 0; i < most_rows; ++i) values[i][powers.terms()] = 1;
  }

  void Make(Chunk chunk) {
    const Edges edges = powers_.edges;
    const int64_t width = edges.width, terms = powers_.terms(), stride = values.stride();
    float* rows = values[0];
    ForEachEdge(edges, chunk, [=](int64_t row, int64_t point, int64_t query) HWY_ATTR {
      ForEachPart(width, [=](auto part, int64_t c) HWY_ATTR {
        const Floats base = Relu(hn::Sub(part.Load(edges.table + point * width + c),
                                         part.Load(edges.centers + query * width + c)));
        Floats power = base;
        for (int64_t term = c; term < terms; term += width, power = hn::Mul(power, base)) {
          part.Store(power, rows + row * stride + term);
        }
      });
    });
  }

  // Takes back the gradient of the chunk that was made last.
  void AddGradient(Chunk chunk, const Tile& values_grad, EdgesGrad out) const {
    const int64_t width = powers_.edges.width, degree = powers_.degree;
    ForEachEdge(powers_.edges, chunk, [&](int64_t row, int64_t point, int64_t query) HWY_ATTR {
      const float *value = values[row], *grad = values_grad[row];
      ForEachPart(width, [=](auto part, int64_t c) HWY_ATTR {
        Floats sum = part.Load(grad + c);
        for (int64_t m = 1; m < degree; ++m) {
          const Floats slope =
              hn::Mul(hn::Set(kFloats, m + 1.0f), part.Load(value + (m - 1) * width + c));
          sum = hn::MulAdd(slope, part.Load(grad + m * width + c), sum);
        }
        sum = hn::IfThenElseZero(hn::Gt(part.Load(value + c), hn::Zero(kFloats)), sum);
        part.Add(sum, out.table + point * width + c);
        part.Add(hn::Neg(sum), out.centers + query * width + c);
      });
    });
  }

  Tile values;

 private:
  const Powers powers_;
};

// A chunk of Hidden before its ReLU, which its user applies in a pass that it makes anyway.
class HiddenRows {
 public:
  HiddenRows(const Hidden& hidden, int64_t most_rows)
      : values(most_rows, hidden.linear.outputs + 1),
        powers_(hidden.powers, most_rows),
        linear_(Tile::Of(hidden.linear)) {}

  void Make(Chunk chunk) {
    powers_.Make(chunk);
    Multiply(powers_.values, chunk.size(), linear_, values);
  }

  Tile values;

 protected:
  PowerRows powers_;

 private:
  const Tile linear_;
};

class HiddenRowsWithGrad : public HiddenRows {
 public:
  HiddenRowsWithGrad(const Hidden& hidden, int64_t most_rows, HiddenGrad out)
      : HiddenRows(hidden, most_rows),
        out_(out),
        transpose_(
            Tile::OfTranspose(hidden.linear.matrix, hidden.linear.inputs, hidden.linear.outputs)),
        linear_grad_(hidden.linear.inputs + 1, hidden.linear.outputs),
        powers_grad_(most_rows, hidden.linear.inputs) {}

  // Takes back the gradient of the chunk that was made last.
  void AddGradient(Chunk chunk, const Tile& values_grad) {
    AddOuterProducts(powers_.values, values_grad, chunk.size(), linear_grad_);
    Multiply(values_grad, chunk.size(), transpose_, powers_grad_);
    powers_.AddGradient(chunk, powers_grad_, out_.edges);
  }

  void AddLinearGrad(const HiddenRowsWithGrad& other) { linear_grad_.Add(other.linear_grad_); }

  void WriteLinearGrad() const {
    const int64_t inputs = linear_grad_.rows() - 1;
    linear_grad_.Store({0, inputs}, out_.linear.matrix);
    linear_grad_.Store({inputs, inputs + 1}, out_.linear.bias);
  }

 private:
  const HiddenGrad out_;
  const Tile transpose_;
  Tile linear_grad_, powers_grad_;
};

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
