// Runs each CUDA thread as a fiber, in the least forgiving order that the GPU allows.
//
// A lane runs on until it must wait for its warp, and a warp until it must wait for its block, so
// a missing barrier gives a wrong result every time. SetReversed turns the order round, for races
// that point the other way. Threads that wait at different places stop the process.
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>

#include "cuda_runtime.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

enum class Wait { kWarp, kBlock, kGrid, kFinished };

using Registers = void* [5];

struct Fiber {
  static constexpr size_t kStackSize = 32 << 10;
  std::unique_ptr<char[]> stack;
  Registers registers;
  Wait wait;
  int line;
  uint64_t value;
};

std::deque<Fiber> fibers;
Fiber* running;
Registers scheduler;
const std::function<void()>* current_kernel;
uint64_t warp_values[32];
bool block_vote, reversed;

// swapcontext makes system calls, which would take most of the time.
[[gnu::noinline, gnu::no_sanitize_address]] void Jump(Registers to) { __builtin_longjmp(to, 1); }

[[gnu::noinline, gnu::no_sanitize_address]] void Switch(Registers from, Registers to) {
  void (*volatile jump)(Registers) = Jump;  // hides from AddressSanitizer that it does not return
  if (__builtin_setjmp(from) == 0) jump(to);
}

void Pause(Wait wait, uint64_t value, int line) {
  running->wait = wait, running->value = value, running->line = line;
  Switch(running->registers, scheduler);
}

void FiberMain() {
  while (true) {
    Pause(Wait::kFinished, 0, 0);
    (*current_kernel)();
  }
}

[[gnu::noinline, gnu::no_sanitize_address]] void AddFiber() {
  running = &fibers.emplace_back();
  running->stack.reset(new char[Fiber::kStackSize]);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {running->stack.get(), 0, Fiber::kStackSize};
  makecontext(&context, FiberMain, 0);
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

void Require(bool holds, const char* problem) {
  if (holds) return;
  std::fprintf(stderr, "CUDA emulator, block %u: %s\n", blockIdx.x, problem);
  std::abort();
}

unsigned InOrder(unsigned i, unsigned count) { return reversed ? count - 1 - i : i; }

bool SamePlace(const Fiber& a, const Fiber& b) { return a.wait == b.wait && a.line == b.line; }

// Runs a warp until it waits for more than itself. Its block's fibers start at `first`.
void RunWarp(unsigned first, unsigned warp) {
  Fiber* lanes[32];
  for (unsigned lane = 0; lane < 32; ++lane) lanes[lane] = &fibers[first + 32 * warp + lane];
  do {
    for (unsigned i = 0; i < 32; ++i) {
      running = lanes[InOrder(i, 32)];
      threadIdx.x = 32 * warp + InOrder(i, 32);
      Switch(scheduler, running->registers);
    }
    for (unsigned lane = 0; lane < 32; ++lane) {
      Require(SamePlace(*lanes[lane], *lanes[0]), "the lanes of a warp wait at different places");
      warp_values[lane] = lanes[lane]->value;
    }
  } while (lanes[0]->wait == Wait::kWarp);
}

// Runs a block until it finishes or waits for the grid.
Wait RunBlock(unsigned block, unsigned first) {
  blockIdx.x = block;
  const unsigned warps = blockDim.x / 32;
  do {
    for (unsigned i = 0; i < warps; ++i) RunWarp(first, InOrder(i, warps));
    block_vote = true;
    for (unsigned thread = first; thread < first + blockDim.x; ++thread) {
      Require(SamePlace(fibers[thread], fibers[first]),
              "the threads of a block wait at different places");
      block_vote &= fibers[thread].value;
    }
  } while (fibers[first].wait == Wait::kBlock);
  return fibers[first].wait;
}

}  // namespace

void RunGrid(unsigned blocks, unsigned threads, bool cooperative,
             const std::function<void()>& kernel) {
  gridDim = {blocks, 1, 1}, blockDim = {threads, 1, 1};
  current_kernel = &kernel;
  while (fibers.size() < (cooperative ? blocks : 1) * threads) AddFiber();
  unsigned waiting;
  do {
    waiting = 0;
    for (unsigned i = 0; i < blocks; ++i) {
      const unsigned block = InOrder(i, blocks);
      waiting += RunBlock(block, cooperative ? block * threads : 0) == Wait::kGrid;
      Require(cooperative || waiting == 0, "a barrier across the grid needs a cooperative launch");
    }
    Require(waiting == 0 || waiting == blocks, "some blocks missed a barrier across the grid");
  } while (waiting > 0);
}

const uint64_t* MeetWarp(unsigned lanes, uint64_t value, int line) {
  Require(lanes == ~0u, "only whole warps are supported");
  Pause(Wait::kWarp, value, line);
  return warp_values;
}

bool MeetBlock(bool vote, int line) {
  Pause(Wait::kBlock, vote, line);
  return block_vote;
}

void MeetGrid() { Pause(Wait::kGrid, 0, 0); }

extern "C" void SetReversed(bool value) { reversed = value; }

}  // namespace emulator
