#include "runtime/state/compactor.hpp"

#include <iterator>

namespace weir {
namespace {

SavedPart compact_chain(const CheckpointStore& store, const StepRef& step, const SavedPart& original,
                        std::uint64_t file) {
  std::unique_ptr<Operator> kernel = make_operator(step);
  {
    std::vector<std::string> saves = store.read_file(original);
    kernel->restore(std::vector<std::string_view>(saves.begin(), saves.end()), KeyRange{});
  }
  SavedPart compacted{.file = file};
  compacted.recent.push_back(kernel->save(SaveMode::whole).bytes);
  store.flush(compacted);
  return compacted;
}

}  // namespace

void Compactor::collect(Checkpoint& checkpoint) {
  if (!compacted_.valid() || compacted_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return;
  std::future<SavedPart> done = std::move(compacted_);
  // If no part has that file any more, a whole save has replaced it and the outcome doesn't matter.
  for (auto& [name, step] : checkpoint.steps) {
    for (SavedPart& part : step.parts) {
      if (part.file != original_.file) continue;
      SavedPart compacted = done.get();
      std::vector<std::string> since = store_.read_file(part, original_.file_bytes);
      part.recent.insert(part.recent.begin(), std::make_move_iterator(since.begin()),
                         std::make_move_iterator(since.end()));
      part.file = compacted.file;
      part.file_bytes = compacted.file_bytes;
      return;
    }
  }
}

void Compactor::start(const Checkpoint& checkpoint, const PlanPtr& plan) {
  if (compacted_.valid()) return;
  for (std::size_t index = 0; index < plan->steps.size(); ++index) {
    const SavedStep& step = checkpoint.steps.at(plan->steps[index].name);
    if (!step.signature.holds_state || step.small()) continue;
    for (const SavedPart& part : step.parts) {
      if (part.file == 0 || !part.overgrown()) continue;
      original_ = {.file = part.file, .file_bytes = part.file_bytes};
      compacted_ = std::async(std::launch::async, compact_chain, std::cref(store_), StepRef{plan, index},
                              original_, store_.reserve_file());
      return;
    }
  }
}

}  // namespace weir
