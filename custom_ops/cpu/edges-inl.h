// Makes chunks of Powers and of Hidden, and takes gradients back through them.
#if defined(TFPOINT_CPU_EDGES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TFPOINT_CPU_EDGES_INL_H_
#undef TFPOINT_CPU_EDGES_INL_H_
#else
#define TFPOINT_CPU_EDGES_INL_H_
#endif

#include "cpu/sparse-inl.h"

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
  const int64_t first_point = chunk.cloud * edges.points;
  if (chunk.slots.size() == 1) {  // Spares each edge the set-up of the inner loop.
    for (int64_t query = chunk.cloud * edges.queries + chunk.queries.begin; row < chunk.size();
         ++query) {
      visit(row++, first_point + edges.indices[query * edges.k + chunk.slots.begin], query);
    }
    return;
  }
  for (int64_t q = chunk.queries.begin; q < chunk.queries.end; ++q) {
    const int64_t query = chunk.cloud * edges.queries + q;
    for (int64_t slot = chunk.slots.begin; slot < chunk.slots.end; ++slot) {
      visit(row++, first_point + edges.indices[query * edges.k + slot], query);
    }
  }
}

// A chunk of powers, with a column of ones after them.
//
// Here and in PowersGradient, every store is of a whole vector. The rows are short, and storing
// part of one takes some processors ten times as long.
class PowerRows {
 public:
  PowerRows(const Powers& powers, int64_t most_rows)
      : values(most_rows, powers.terms() + 1), powers_(powers) {}

  void Make(Chunk chunk) {
    const Edges edges = powers_.edges;
    // The end of a row goes first, since what it spills is then overwritten.
    const int64_t whole = edges.width / kLanes * kLanes;
    if (whole < edges.width) MakePart(chunk, Part<false>{size_t(edges.width - whole)}, whole);
    for (int64_t c = 0; c < whole; c += kLanes) MakePart(chunk, Part<true>{kLanes}, c);
    for (int64_t i = 0; i < chunk.size(); ++i) values[i][powers_.terms()] = 1;
  }

  Tile values;

 private:
  template <class Part>
  HWY_INLINE void MakePart(Chunk chunk, Part part, int64_t c) {
    const Edges edges = powers_.edges;
    const int64_t width = edges.width, terms = powers_.terms(), stride = values.stride();
    float* rows = values[0] + c;
    ForEachEdge(edges, chunk, [=](int64_t row, int64_t point, int64_t query) HWY_ATTR {
      const Floats base = Relu(hn::Sub(part.Load(edges.table + point * width + c),
                                       part.Load(edges.centers + query * width + c)));
      Floats power = base;
      for (int64_t term = 0; term < terms; term += width, power = hn::Mul(power, base)) {
        hn::StoreU(power, kFloats, rows + row * stride + term);
      }
    });
  }

  const Powers powers_;
};

// Adds up the gradient of one cloud's edges, from those of its chunks of powers.
class PowersGradient {
 public:
  PowersGradient(const Powers& powers, EdgesGrad out)
      : powers_(powers),
        out_(out),
        stride_(RoundUp(powers.edges.width, kLanes)),
        table_(powers.edges.points * stride_),
        centers_(powers.edges.queries * stride_) {}

  void Add(Chunk chunk, const Tile& values, const Tile& values_grad) {
    const Edges edges = powers_.edges;
    const int64_t width = edges.width, terms = powers_.terms(), stride = stride_;
    const int64_t value_stride = values.stride(), grad_stride = values_grad.stride();
    const int64_t first_point = chunk.cloud * edges.points;
    const int64_t first_query = chunk.cloud * edges.queries;
    for (int64_t c = 0; c < width; c += kLanes) {
      const float *all_values = values[0] + c, *all_grads = values_grad[0] + c;
      float *table = table_.data() + c, *centers = centers_.data() + c;
      ForEachEdge(edges, chunk, [=](int64_t row, int64_t point, int64_t query) HWY_ATTR {
        const float* grad = all_grads + row * grad_stride;
        const Floats base = hn::Load(kFloats, all_values + row * value_stride);
        const Floats one = hn::Set(kFloats, 1);
        Floats sum = hn::Load(kFloats, grad), exponent = one, power = one;
        for (int64_t term = width; term < terms; term += width) {
          exponent = hn::Add(exponent, one);
          power = hn::Mul(power, base);
          sum = hn::MulAdd(hn::Mul(exponent, power), hn::LoadU(kFloats, grad + term), sum);
        }
        sum = hn::IfThenElseZero(hn::Gt(base, hn::Zero(kFloats)), sum);
        AddTo(sum, kFloats, table + (point - first_point) * stride);
        AddTo(hn::Neg(sum), kFloats, centers + (query - first_query) * stride);
      });
    }
  }

  // Writes the sums out, and starts afresh.
  void Finish(int64_t cloud) {
    Move(table_, powers_.edges.points, cloud, out_.table);
    Move(centers_, powers_.edges.queries, cloud, out_.centers);
  }

 private:
  void Move(Buffer<float>& sums, int64_t rows, int64_t cloud, float* target) const {
    const int64_t width = powers_.edges.width;
    for (int64_t i = 0; i < rows; ++i) {
      CopyRow(&sums[i * stride_], width, target + (cloud * rows + i) * width);
    }
    std::fill(sums.begin(), sums.end(), 0.0f);
  }

  const Powers powers_;
  const EdgesGrad out_;
  const int64_t stride_;
  Buffer<float> table_, centers_;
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
    MultiplySparse(powers_.values, chunk.size(), linear_, values);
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
        out_(out.linear),
        edges_grad_(hidden.powers, out.edges),
        transpose_(
            Tile::OfTranspose(hidden.linear.matrix, hidden.linear.inputs, hidden.linear.outputs)),
        linear_grad_(hidden.linear.inputs + 1, hidden.linear.outputs),
        powers_grad_(most_rows, hidden.linear.inputs) {}

  // Takes back the gradient of the chunk that was made last.
  void AddGradient(Chunk chunk, const Tile& values_grad) {
    AddSparseOuterProducts(powers_.values, values_grad, chunk.size(), linear_grad_);
    Multiply(values_grad, chunk.size(), transpose_, powers_grad_);
    edges_grad_.Add(chunk, powers_.values, powers_grad_);
  }

  void Finish(int64_t cloud) { edges_grad_.Finish(cloud); }

  void AddLinearGrad(const HiddenRowsWithGrad& other) { linear_grad_.Add(other.linear_grad_); }

  void WriteLinearGrad() const {
    const int64_t inputs = linear_grad_.rows() - 1;
    linear_grad_.Store({0, inputs}, out_.matrix);
    linear_grad_.Store({inputs, inputs + 1}, out_.bias);
  }

 private:
  const LinearGrad out_;
  PowersGradient edges_grad_;
  const Tile transpose_;
  Tile linear_grad_, powers_grad_;
};

}  // namespace tfpoint::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
