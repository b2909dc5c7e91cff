// A clang plugin that tells what the register allocator's channels leave out. It changes no decision.
//
// Before clang asks a question, one line goes to that problem's notes:
//   eviction   the default's column, then for each candidate a ';' and the names of its opcodes
//   priority   the default priority
// After allocation, each function's score and name go to the scores.

#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/LiveRegMatrix.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/RegAllocEvictionAdvisor.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"
#include "llvm/CodeGen/RegisterClassInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/Module.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

#include <map>

namespace llvm {
// libLLVM exports these, but their header is not installed. The storage is more than the real class needs.
class RegAllocScore {
  double Storage[32];

public:
  double getScore() const;
};
RegAllocScore calculateRegAllocScore(const MachineFunction &, const MachineBlockFrequencyInfo &);
} // namespace llvm

using namespace llvm;

namespace {
constexpr unsigned Registers = 32; // The column after them is the live range that asks.
constexpr unsigned MostOpcodes = 64;

cl::opt<std::string> EvictionNotes("trimtab-eviction-notes"), PriorityNotes("trimtab-priority-notes");
cl::opt<std::string> Scores("trimtab-scores");
cl::opt<bool> WithOpcodes("trimtab-opcodes");

template <cl::opt<std::string> &Path> void writeLine(const std::string &Line) {
  static std::error_code Error;
  static raw_fd_ostream File(Path, Error);
  File << Line << '\n';
  File.flush();
}

class Eviction : public RegAllocEvictionAdvisor {
  std::unique_ptr<RegAllocEvictionAdvisor> Asking, Default;

public:
  Eviction(const MachineFunction &MF, const RAGreedy &RA, std::unique_ptr<RegAllocEvictionAdvisor> Inner)
      : RegAllocEvictionAdvisor(MF, RA), Asking(std::move(Inner)), Default(new DefaultEvictionAdvisor(MF, RA)) {}

  bool canEvictHintInterference(const LiveInterval &Range, MCRegister Reg,
                                const SmallVirtRegSet &Fixed) const override {
    return Asking->canEvictHintInterference(Range, Reg, Fixed);
  }

  MCRegister tryFindEvictionCandidate(const LiveInterval &Range, const AllocationOrder &Order, uint8_t CostLimit,
                                      const SmallVirtRegSet &Fixed) const override {
    MCRegister Chosen = Default->tryFindEvictionCandidate(Range, Order, CostLimit, Fixed);
    SmallVector<MCPhysReg> Columns = columns(Range);
    auto Found = find(Columns, Chosen.id());
    std::string Line = std::to_string(Found == Columns.end() ? Registers : Found - Columns.begin());
    if (WithOpcodes) {
      for (unsigned Column = 0; Column < Registers; ++Column)
        Line += ';' + (Column < Columns.size() ? opcodes(interfering(Range, Columns[Column])) : "");
      Line += ';' + opcodes({&Range});
    }
    writeLine<EvictionNotes>(Line);
    return Asking->tryFindEvictionCandidate(Range, Order, CostLimit, Fixed);
  }

private:
  // AllocationOrder is private to LLVM, so the same order is made here: the hints, then the rest of the class.
  SmallVector<MCPhysReg> columns(const LiveInterval &Range) const {
    ArrayRef<MCPhysReg> OfClass = RegClassInfo.getOrder(MRI->getRegClass(Range.reg()));
    SmallVector<MCPhysReg> Result;
    if (!TRI->getRegAllocationHints(Range.reg(), OfClass, Result, MF, VRM, Matrix))
      for (MCPhysReg Reg : OfClass)
        if (!is_contained(Result, Reg))
          Result.push_back(Reg);
    Result.truncate(std::min<size_t>(Result.size(), Registers));
    return Result;
  }

  SmallVector<const LiveInterval *> interfering(const LiveInterval &Range, MCRegister Reg) const {
    SmallVector<const LiveInterval *> Result;
    for (auto Unit : TRI->regunits(Reg)) {
      // A query of our own, since LLVM's are cached and what they have collected steers later decisions.
      LiveIntervalUnion::Query Query(Range, Matrix->getLiveUnions()[static_cast<unsigned>(Unit)]);
      append_range(Result, Query.interferingVRegs(MostOpcodes));
    }
    return Result;
  }

  std::string opcodes(ArrayRef<const LiveInterval *> Ranges) const {
    std::map<SlotIndex, unsigned> InOrder;
    for (const LiveInterval *Range : Ranges)
      for (const MachineInstr &Instruction : MRI->reg_nodbg_instructions(Range->reg()))
        InOrder[LIS->getInstructionIndex(Instruction)] = Instruction.getOpcode();
    std::string Names;
    unsigned Count = 0;
    for (auto &Entry : InOrder)
      if (Count++ < MostOpcodes)
        Names += (Names.empty() ? "" : " ") + MF.getSubtarget().getInstrInfo()->getName(Entry.second).str();
    return Names;
  }
};

class Priority : public RegAllocPriorityAdvisor {
  std::unique_ptr<RegAllocPriorityAdvisor> Asking, Default;

public:
  Priority(const MachineFunction &MF, const RAGreedy &RA, SlotIndexes &Slots,
           std::unique_ptr<RegAllocPriorityAdvisor> Inner)
      : RegAllocPriorityAdvisor(MF, RA, &Slots), Asking(std::move(Inner)),
        Default(new DefaultPriorityAdvisor(MF, RA, &Slots)) {}

  unsigned getPriority(const LiveInterval &Range) const override {
    writeLine<PriorityNotes>(std::to_string(Default->getPriority(Range)));
    return Asking->getPriority(Range);
  }
};

struct EvictionProvider : RegAllocEvictionAdvisorProvider {
  RegAllocEvictionAdvisorProvider &Inner;

  EvictionProvider(RegAllocEvictionAdvisorProvider &Inner, LLVMContext &Context)
      : RegAllocEvictionAdvisorProvider(Inner.getAdvisorMode(), Context), Inner(Inner) {}

  std::unique_ptr<RegAllocEvictionAdvisor> getAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                                                      MachineBlockFrequencyInfo *Blocks,
                                                      MachineLoopInfo *Loops) override {
    return std::make_unique<Eviction>(MF, RA, Inner.getAdvisor(MF, RA, Blocks, Loops));
  }
};

struct PriorityProvider : RegAllocPriorityAdvisorProvider {
  RegAllocPriorityAdvisorProvider &Inner;

  PriorityProvider(RegAllocPriorityAdvisorProvider &Inner, LLVMContext &)
      : RegAllocPriorityAdvisorProvider(Inner.getAdvisorMode()), Inner(Inner) {}

  std::unique_ptr<RegAllocPriorityAdvisor> getAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                                                      SlotIndexes &Slots) override {
    return std::make_unique<Priority>(MF, RA, Slots, Inner.getAdvisor(MF, RA, Slots));
  }
};

// Stands in for the analysis that hands out advisors, and wraps each one that the real analysis makes.
template <class Analysis, class Wrapping> struct Wrapper : Analysis {
  std::unique_ptr<Analysis> Real;

  explicit Wrapper(Analysis *Real) : Analysis(Real->getAdvisorMode()), Real(Real) {}

  void getAnalysisUsage(AnalysisUsage &Usage) const override { static_cast<Pass &>(*Real).getAnalysisUsage(Usage); }

  bool doInitialization(Module &M) override {
    bool Changed = static_cast<Pass &>(*Real).doInitialization(M);
    this->Provider = std::make_unique<Wrapping>(Real->getProvider(), M.getContext());
    return Changed;
  }

  static void install() {
    auto *Info = const_cast<PassInfo *>(PassRegistry::getPassRegistry()->getPassInfo(&Analysis::ID));
    Info->setNormalCtor([]() -> Pass * { return new Wrapper(static_cast<Analysis *>(callDefaultCtor<Analysis>())); });
  }
};

struct Scoring : MachineFunctionPass {
  static inline char ID;

  Scoring() : MachineFunctionPass(ID) {}

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    Usage.addRequired<MachineBlockFrequencyInfoWrapperPass>();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    auto &Blocks = getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI();
    writeLine<Scores>(std::to_string(calculateRegAllocScore(MF, Blocks).getScore()) + ' ' + MF.getName().str());
    return false;
  }
};
RegisterPass<Scoring> ScoringPass("trimtab-scoring", "Write each function's allocation score");

RegisterTargetPassConfigCallback Install([](TargetMachine &, PassManagerBase &, TargetPassConfig *Config) {
  if (!EvictionNotes.empty())
    Wrapper<RegAllocEvictionAdvisorAnalysisLegacy, EvictionProvider>::install();
  if (!PriorityNotes.empty())
    Wrapper<RegAllocPriorityAdvisorAnalysisLegacy, PriorityProvider>::install();
  if (!Scores.empty())
    Config->insertPass(&VirtRegRewriterID, &Scoring::ID);
});
} // namespace
