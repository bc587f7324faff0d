// The jobs that run on the CPU. Indices must be in range; a kernel may throw std::bad_alloc.
#pragma once

#include "cpu/threads.h"
#include "jobs.h"

namespace tfpoint::cpu {

void Run(const FarthestPointSample&, const Threads&);
void Run(const Knn&, const Threads&);
void Run(const BallQuery&, const Threads&);
void Run(const OctantSearch&, const Threads&);
void Run(const Gather&, const Threads&);
void Run(const GatherGrad&, const Threads&);
void Run(const InverseDistanceWeights&, const Threads&);
void Run(const TopKPool&, const Threads&);
void Run(const TopKPoolGrad&, const Threads&);
void Run(const HashOrder&, const Threads&);
void Run(const Dense&, const Threads&);
void Run(const DenseGrad&, const Threads&);
void Run(const Moments&, const Threads&);
void Run(const MomentsGrad&, const Threads&);
void Run(const ScaleShiftRelu&, const Threads&);
void Run(const ScaleShiftReluGrad&, const Threads&);
void Run(const OctantMoments&, const Threads&);
void Run(const OctantMomentsGrad&, const Threads&);
void Run(const OctantDense&, const Threads&);
void Run(const OctantDenseGrad&, const Threads&);
void Run(const EdgeMoments&, const Threads&);
void Run(const EdgeMomentsGrad&, const Threads&);
void Run(const PowerCovariance&, const Threads&);
void Run(const PowerCovarianceGrad&, const Threads&);
void Run(const ModulatedDense&, const Threads&);
void Run(const ModulatedDenseGrad&, const Threads&);
void Run(const DenseMax&, const Threads&);
void Run(const DenseMaxGrad&, const Threads&);

}  // namespace tfpoint::cpu
